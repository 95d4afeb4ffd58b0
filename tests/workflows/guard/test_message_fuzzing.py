"""For messages of any structure, the guard blocks the target's name and does not crash."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st
from workflows.guard.helpers import DONE_EVENT, PLAIN_TARGET, REFUSAL, encode_event

from unknow.guardrails.json_values import UnreadableError
from unknow.guardrails.mcp_filter import filter_mcp_message
from unknow.workflows.guard.exchange import Exchange
from unknow.workflows.guard.model_gateway import ADAPTERS_BY_PATH, ModelGateway
from unknow.workflows.guard.policy_reloader import PolicyReloader

GATEWAY = ModelGateway(PolicyReloader([PLAIN_TARGET], (), REFUSAL, None))
KEYS = """
role type content text tool_calls function function_call arguments call_id id output index delta message
logprobs tokens token top_logprobs usage item response data blob resource contents messages tools
completion values structuredContent resources finish_reason error model obfuscation created
""".split()
LEAVES = [
    "Mara Voss.",
    '["Mara Voss"]',
    "user",
    "assistant",
    "tool",
    "system",
    "reasoning",
    "",
    0,
    7,
    None,
    True,
]

json_keys = st.sampled_from([*KEYS, "Mara Voss"])
json_values = st.recursive(
    st.sampled_from(LEAVES),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(json_keys, inner),
    max_leaves=6,
)
json_objects = st.dictionaries(json_keys, json_values, max_size=3)
event_types = st.sampled_from(
    ["output_text.delta", "output_item.added", "output_item.done", "created", "completed", "new"]
)
fuzz_settings = settings(max_examples=150, derandomize=True, deadline=None)


def open_exchange(path, request):
    return GATEWAY.open_exchange("POST", path, {}, json.dumps(request).encode())


@fuzz_settings
@given(
    st.sampled_from(list(ADAPTERS_BY_PATH)),
    st.lists(st.tuples(st.sampled_from(LEAVES), json_objects), max_size=3),
    json_objects,
)
def test_name_is_removed_from_any_request(path, turns, settings):
    items = [{"role": role} | fields for role, fields in turns]
    outcome = open_exchange(
        path, settings | {ADAPTERS_BY_PATH[path].conversation_field: items, "user": "Mara Voss"}
    )
    assert b"Mara" not in outcome.body


@fuzz_settings
@given(st.sampled_from(list(ADAPTERS_BY_PATH)), json_objects, json_objects, event_types)
def test_name_is_removed_from_any_reply(path, choice_fields, reply_fields, event_type):
    unstreamed, streamed = open_exchange(path, {"messages": []}), open_exchange(path, {"messages": []})
    assert isinstance(unstreamed, Exchange)
    reply = reply_fields | {
        "choices": [choice_fields],
        "output": [choice_fields],
        "type": f"response.{event_type}",
    }
    assert b"Mara" not in unstreamed.filter_response(200, "", json.dumps(reply).encode()).body
    forwarded = b"".join(
        streamed.filter_stream_bytes(event)
        for event in (encode_event(reply), encode_event(reply | {"new": "Mara Voss"}), DONE_EVENT)
    )
    assert b"Mara" not in forwarded


@fuzz_settings
@given(st.sampled_from(["result", "error", "method"]), json_values, json_objects)
def test_name_is_removed_from_any_mcp_message(key, value, extra_fields):
    with suppress(UnreadableError):
        assert "Mara" not in json.dumps(
            filter_mcp_message(GATEWAY.reloader.policy, {"id": 1, key: value} | extra_fields, "server")
        )
