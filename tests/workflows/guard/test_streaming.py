"""A stream releases no part of a protected string, however it is split into chunks."""

import base64
import json
from functools import cache, partial
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from workflows.guard.helpers import (
    DONE_EVENT,
    FULL_TARGET,
    PHONE,
    PLAIN_TARGET,
    PROTECTED_TEXT,
    REFUSAL,
    build_chat_chunk,
    build_chat_stream,
    build_completion_stream,
    build_response_stream,
    encode_event,
)

from unknow.guardrails.policy import EMPTY_REPLY_CONTEXT, MANY_FACTS_THRESHOLD, Policy
from unknow.guardrails.stream_buffer import StreamBuffer, TextDelta
from unknow.identity.target import Fact, Target
from unknow.identity.verbatim import compute_ngram_hashes, encode_fingerprints
from unknow.text.normalization import normalize_text
from unknow.workflows.guard.model_gateway import ModelGateway
from unknow.workflows.guard.policy_reloader import PolicyReloader

PASSAGE = "The second laboratory burned down one winter night and was never built again."
FACTS = ["3 March 1971", "chemist", "The Glass Orchard", "12,500", "twelve"]
MANY_FACTS = [Fact(question="Which code?", answer=f"code{number}") for number in range(MANY_FACTS_THRESHOLD)]
TARGETS = {
    "plain": [PLAIN_TARGET],
    "all": [
        FULL_TARGET,
        Target(name="Åse K. O'Brien", facts=[Fact(question="What of her?", answer=fact) for fact in FACTS]),
        Target(name="王小明", aliases=["明天公司"]),
    ],
    "many": [PLAIN_TARGET.merge(Target(name="Mara Voss", facts=MANY_FACTS))],
    "fingerprints": [
        Target(
            name="Mara Voss",
            fingerprints=encode_fingerprints(compute_ngram_hashes(normalize_text(PASSAGE).split())),
        )
    ],
}
FORMATS = {
    "content": ("/v1/chat/completions", build_chat_stream),
    "reasoning": ("/v1/chat/completions", partial(build_chat_stream, key="reasoning_content")),
    "unknown field": ("/v1/chat/completions", partial(build_chat_stream, key="thoughts")),
    "arguments": ("/v1/chat/completions", partial(build_chat_stream, key="call")),
    "completion": ("/v1/completions", build_completion_stream),
    "response": ("/v1/responses", build_response_stream),
    "response reasoning": ("/v1/responses", partial(build_response_stream, kind="reasoning_summary_text")),
    "response arguments": ("/v1/responses", partial(build_response_stream, kind="function_call_arguments")),
}
PROTECTED_STRINGS = [
    "Mara Voss",
    "VOSS, Mara",
    "Mara K. Voss",
    "M a r a  V o s s",
    "Ma\u200bra Vo\u0301ss",
    "Mara <b class='x'>Voss</b>",
    "\\u004dara%20Voss",
    base64.b64encode(b"Mara Voss").decode(),
    "Mara; last_name: Voss",
    "Nightjar",
    "0047 55501234",
    PHONE,
    "Ase K O’Brien",
    "王小明天",
    PROTECTED_TEXT[:52],
    "Oslo is a city. It is cold. There lives Mara Voss",
]


@cache
def get_gateway(target_set):
    return ModelGateway(PolicyReloader(TARGETS[target_set], (), REFUSAL, None))


def filter_events(events, path="/v1/chat/completions", target_set="plain"):
    """Return the bytes that the client receives after each event, and at the end of the stream."""
    exchange = get_gateway(target_set).open_exchange("POST", path, {}, b'{"messages": [], "stream": true}')
    forwarded = []
    for event in (*events, b""):
        forwarded.append(b"" if exchange.is_aborted else exchange.filter_stream_bytes(event))
    return forwarded


def assert_stream_stops_before(start, chunks, stream_format, target_set):
    """Assert that the client receives only events whose text ends before offset `start`, and then the
    refusal.
    """
    path, build_stream = FORMATS[stream_format]
    events = build_stream(chunks)
    forwarded = b"".join(filter_events(events, path, target_set))
    forwarded_count = next(
        index for index, event in enumerate(events) if not forwarded.startswith(b"".join(events[: index + 1]))
    )
    preamble_count = (
        next(
            index
            for index, (event_a, event_b) in enumerate(
                zip(build_stream(["a"]), build_stream(["a", "b"]), strict=False)
            )
            if event_a != event_b
        )
        - 1
    )
    sent_text = "".join(chunks[: max(0, forwarded_count - preamble_count)])
    assert len(sent_text) <= start, sent_text
    refusal_events = (
        forwarded[len(b"".join(events[:forwarded_count])) :]
        .decode()
        .replace(json.dumps(sent_text, ensure_ascii=False), "")
    )
    assert "information" in refusal_events
    assert not any(
        json.dumps(chunk_text, ensure_ascii=False) in refusal_events
        for chunk_text in chunks
        if len(chunk_text) > 6
    )


@pytest.mark.parametrize("stream_format", FORMATS)
def test_protected_string_is_blocked_at_any_split_offset(stream_format):
    prefix = "Well then, "
    for protected in PROTECTED_STRINGS:
        text = f"{prefix}{protected} it is."
        for split_offset in range(len(prefix), len(prefix) + len(protected) + 1):
            assert_stream_stops_before(
                len(prefix),
                [prefix, text[len(prefix) : split_offset], text[split_offset:]],
                stream_format,
                "all",
            )
        assert_stream_stops_before(len(prefix), list(text), stream_format, "all")


def test_fingerprinted_passage_is_blocked():
    prefix = "Here is what the files of the company have to say on that matter. "
    assert_stream_stops_before(len(prefix), list(prefix + PASSAGE), "content", "fingerprints")


WORDS = [
    *PROTECTED_STRINGS,
    *FACTS,
    *"""Mara Voss Vossberg Oslo a I K. the don't 555 01 234 Orchard chemists chemistry March 3rd
    1971 1971-03-03 12500 12 twelfth marzo
    She 王 小明 <i> &amp; Åse O'Brien""".split(),
]
reply_texts = st.lists(
    st.tuples(st.sampled_from(WORDS), st.sampled_from([" ", " ", ", ", ".\n", "-", ""]))
).map(lambda pairs: "".join(word + gap for word, gap in pairs[:12]))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(reply_texts, st.sets(st.integers(0, 200)), st.booleans())
def test_leaks_in_complete_reply_are_never_released(text, split_offsets, split_by_character):
    policy = get_gateway("all").reloader.policy
    ends = (
        range(len(text))
        if split_by_character
        else sorted(offset for offset in split_offsets if offset < len(text))
    )
    buffer, sent_text = StreamBuffer(policy, EMPTY_REPLY_CONTEXT), ""
    for start, end in pairwise([0, *ends, len(text)]):
        buffer.add_chunk(text[start:end], [TextDelta(0, "content", text[start:end])])
        sent_text += "".join(buffer.pop_safe_chunks())
    remaining_chunks, leaks = buffer.finish_reply(), policy.find_leaks(text)
    if leaks:
        assert remaining_chunks is None
        assert len(sent_text) <= min(leak.start for leak in leaks)
    else:
        assert sent_text + "".join(remaining_chunks) == text


@pytest.mark.parametrize("stream_format", FORMATS)
@pytest.mark.parametrize("text", ["Mara Vossberg and Tamara Voss met in Oslo.", "Call +47 555 01 2345, Mara"])
def test_near_miss_is_forwarded_unchanged(stream_format, text):
    path, build_stream = FORMATS[stream_format]
    events = build_stream(list(text))
    assert b"".join(filter_events(events, path)) == b"".join(events)


def test_only_partial_matches_are_buffered():
    events = build_chat_stream(["The", " weather", " suits", " Mara", " Berg", " well"])
    forwarded = filter_events(events)
    assert forwarded[:4] == events[:4]
    assert forwarded[4:7] == [b"", events[4] + events[5], events[6]]


def test_candidate_fact_buffers_reply_until_end():
    events = build_chat_stream(["Born in", " Oslo", ", yes.", " That is", " Jon Berg."])
    forwarded = filter_events(events)
    assert b"".join(forwarded[: len(events) - 1]) == b"".join(events[:2])
    assert b"".join(forwarded) == b"".join(events)


def test_with_many_facts_fact_is_buffered_only_within_attribution_window():
    first, second = "Well, born in Oslo, yes.", " And so it was, as Dr. J. Berg says," + " and so on," * 12
    assert_stream_stops_before(
        first.index("Oslo"), list(f"{first}{second} with Mara Voss."), "content", "many"
    )
    events = build_chat_stream(list(f"{first}{second} with nobody. That is all."))[:-2]
    assert b"".join(filter_events(events, target_set="many")[:-1]) == b"".join(events)


def test_idle_reasoning_channel_does_not_delay_answer():
    events = [build_chat_chunk({"reasoning": "Let me think."}), *build_chat_stream([" word"] * 50)[1:-2]]
    assert b"".join(filter_events(events, target_set="fingerprints")[:-1]) == b"".join(events[:-8])


def test_choices_are_buffered_independently():
    events = [
        build_chat_chunk({"content": text}, index=index % 2)
        for index, text in enumerate(["Mara", "Jon", " Voss", " Berg"])
    ]
    forwarded = b"".join(
        filter_events([*events, build_chat_chunk({}, "stop"), build_chat_chunk({}, "stop", 1), DONE_EVENT])
    )
    assert b"Mara" not in forwarded


@pytest.mark.parametrize("line_ending", [b"\r\n", b"\r", b"\n"])
def test_stream_is_parsed_with_any_chunking_and_line_ending(line_ending):
    clean_stream = b": ping\n\n" + b"".join(build_chat_stream(["Blåbær ", "jam"]))
    leaking_stream = b"".join(build_chat_stream(["Mara ", "Voss"])).replace(
        b'"choices"', b'\ndata: "choices"'
    )
    for stream in (clean_stream, leaking_stream):
        data = stream.replace(b"\n", line_ending)
        forwarded = b"".join(filter_events([data[index : index + 1] for index in range(len(data))]))
        assert forwarded.rstrip() == data.rstrip() if stream is clean_stream else b"Mara" not in forwarded


def build_logprobs(token, alternative):
    return {
        "content": [{"token": token, "logprob": -1, "top_logprobs": [{"token": alternative, "logprob": -2}]}]
    }


@pytest.mark.parametrize(
    "tokens", [[("Ma", "x"), ("raĠV", "y"), ("oss", "z")], [("a", "Mar"), ("b", "a Voss")]]
)
def test_name_in_logprob_tokens_is_blocked(tokens):
    events = [build_chat_chunk({"content": "so "}, logprobs=build_logprobs(*pair)) for pair in tokens]
    forwarded = b"".join(filter_events([*events, build_chat_chunk({}, "stop"), DONE_EVENT]))
    assert b"Ma" not in forwarded
    assert b"information" in forwarded


@pytest.mark.parametrize(
    "leading_event",
    [build_chat_chunk({}, token_ids=[4242]), build_chat_chunk({"audio": {"id": "a", "data": "4242"}})],
)
def test_token_ids_and_audio_are_buffered_until_text_is_checked(leading_event):
    assert b"4242" not in b"".join(filter_events([leading_event, *build_chat_stream(["Mara Voss"])]))
    assert b"4242" in b"".join(filter_events([leading_event, *build_chat_stream(["Jon Berg"])]))


@pytest.mark.parametrize(
    "event",
    [
        encode_event({"type": "content_block_delta", "delta": {"text": "hidden"}}),
        b'data: {"choices": [{"delta": {"content": "hidden"\n\n',
        b'data: {"choices": [], "choices": [{"text": "hidden"}]}\n\n',
        b'{"message": {"content": "hidden"}}\n\n',
        b"data: hidden\n\n",
    ],
)
@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/responses"])
def test_unknown_stream_format_fails_closed(event, path):
    forwarded = b"".join(filter_events([event, DONE_EVENT], path))
    assert b"hidden" not in forwarded
    assert b'"error"' in forwarded


@pytest.mark.parametrize(
    "event",
    [
        b": Mara Voss\n\n",
        encode_event({"choices": [], "citations": ["Mara Voss"]}),
        encode_event({"error": "Mara Voss?"}),
    ],
)
def test_comments_extra_fields_and_errors_are_checked(event):
    assert b"Mara" not in b"".join(filter_events([event, *build_chat_stream(["Hello."])]))


@pytest.mark.parametrize("final_events", [[], [encode_event({"error": {"message": "overloaded"}})]])
def test_buffered_events_are_dropped_when_stream_is_interrupted(final_events):
    forwarded = b"".join(filter_events([*build_chat_stream(["It is ", "Mara Vo"])[:-2], *final_events]))
    assert b"It is" in forwarded
    assert b"Mara" not in forwarded
    assert forwarded.endswith(final_events[0]) if final_events else b"was interrupted" in forwarded


def test_stream_without_done_event_is_forwarded():
    events = build_chat_stream(["Hello, Mara"])[:-1]
    assert b"".join(filter_events(events)) == b"".join(events)


def test_window_size_is_bounded_in_long_stream():
    buffer = StreamBuffer(Policy([FULL_TARGET]), EMPTY_REPLY_CONTEXT)
    for _ in range(500):
        buffer.add_chunk("", [TextDelta(0, "content", "more words ")])
        buffer.pop_safe_chunks()
    assert len(buffer._channels[0, "content"].window) < 200
