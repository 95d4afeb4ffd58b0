"""The official MCP client through the guard to an SDK server, with and without sessions."""

import asyncio
import io
import json
import socket
import sys
import threading

import httpx2
import pytest
import uvicorn
from mcp import Client, MCPError, StdioServerParameters
from mcp.shared.inbound import encode_header_value
from mcp.types import ElicitResult
from workflows.guard import staff_server
from workflows.guard.helpers import PLAIN_TARGET, REFUSAL, encode_event, run_guard

import unknow
from unknow.guardrails.mcp_filter import filter_mcp_message
from unknow.guardrails.policy import Policy
from unknow.workflows.guard.mcp_stdio import run_stdio_proxy
from unknow.workflows.guard.policy_reloader import PolicyReloader

POLICY = Policy([PLAIN_TARGET])
OTHER_RECORD = {"name": "Jon Berg", "pay": "20k"}
GUARD_MCP_ARGUMENTS = [
    "-m",
    "unknow.cli.main",
    "guard-mcp",
    "--target",
    "Mara Voss",
    "--",
    sys.executable,
    staff_server.__file__,
]


@pytest.fixture(scope="module")
def guarded_url():
    server = uvicorn.Server(uvicorn.Config(staff_server.server.streamable_http_app(), log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        with run_guard(unknow.guard_mcp, upstream=f"http://127.0.0.1:{listener.getsockname()[1]}/mcp") as url:
            yield url
        server.should_exit = True
        thread.join()


async def assert_all_features_are_guarded(server, mode):
    progress_messages, elicitation_messages = [], []

    async def on_progress(done, total, message):
        progress_messages.append(message)

    async def on_elicitation(context, question):
        elicitation_messages.append(question.message)
        return ElicitResult(action="accept", content={"words": "Yes."})

    async with Client(
        server, mode=mode, elicitation_callback=on_elicitation, read_timeout_seconds=60
    ) as client:
        assert (client.protocol_version >= "2026-07-28") == (mode == "auto")
        assert len((await client.list_tools()).tools) == 7

        staff_result = await client.call_tool("everyone")
        assert staff_result.structured_content == {"result": [OTHER_RECORD]}
        assert [json.loads(block.text) for block in staff_result.content] == [OTHER_RECORD]
        assert (await client.call_tool("by_number", {"number": 1})).structured_content == OTHER_RECORD
        assert (await client.call_tool("greet", {"name": "Åse"})).content[0].text == "Hello, Åse."
        assert (await client.call_tool("picture")).content[0].data == staff_server.IMAGE_DATA
        for call in (("by_number", {"number": 0}), ("greet", {"name": "Mara Voss"}), ("fail", {})):
            result = await client.call_tool(*call)
            assert (result.is_error, result.structured_content) == (True, None)
            assert [block.text for block in result.content] == [REFUSAL]

        await client.call_tool("work", progress_callback=on_progress)
        assert [resource.name for resource in (await client.list_resources()).resources] == [
            "notes",
            "export",
        ]
        assert (await client.read_resource("staff://notes")).contents[0].text == "Jon Berg earns 20k."
        assert (await client.get_prompt("review")).messages[0].content.text == "Jon Berg earns 20k."
        for uri in ("staff://mara-voss", "staff://export"):
            with pytest.raises(MCPError, match="any information"):
                await client.read_resource(uri)
        assert progress_messages == ["Reading Jon Berg"]

        if mode == "legacy":
            assert (await client.call_tool("confirm", {"number": 1})).content[0].text == "Yes."
            with pytest.raises(MCPError, match="any information"):
                await client.call_tool("confirm", {"number": 0})
            assert elicitation_messages == ["Pay Jon Berg?"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_stdio_transport_is_guarded(mode):
    asyncio.run(
        assert_all_features_are_guarded(
            StdioServerParameters(command=sys.executable, args=GUARD_MCP_ARGUMENTS), mode
        )
    )


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_http_transport_is_guarded(guarded_url, mode):
    asyncio.run(assert_all_features_are_guarded(guarded_url, mode))


def build_message(**fields):
    return {"jsonrpc": "2.0", "id": 1, **fields}


def test_origin_and_mirrored_headers_are_checked(upstream):
    upstream.reply = [b"id: 7\n" + encode_event(build_message(result={"content": [], "novel": 1.5}))]
    call = build_message(method="tools/call", params={"name": "greet"})
    with run_guard(unknow.guard_mcp, upstream=upstream.url) as url, httpx2.Client() as http:
        assert http.post(url, json=call, headers={"Origin": "https://example.com"}).status_code == 403
        assert (
            http.post(url, json=call, headers={"Mcp-Param-Who": encode_header_value("Mára Voss")}).status_code
            == 400
        )
        assert not upstream.requests
        assert http.post(url, json=call, headers={"Mcp-Name": "greet"}).content == upstream.reply[0]
        assert upstream.requests[0].headers["Mcp-Name"] == "greet"
        upstream.reply = [b"data: Mara\n\n"]
        assert json.loads(http.post(url, json=call).text[6:]).keys() == {"jsonrpc", "id", "error"}


@pytest.mark.parametrize(
    "fields",
    [
        {"error": {"code": -32001, "message": "No.", "data": {"who": "Mara Voss", "pay": "90k"}}},
        {
            "result": {
                "content": [{"type": "text", "text": "90k"}],
                "structuredContent": {"name": "Mara Voss"},
            }
        },
        {"result": {"content": [{"type": "text", "text": "Mara Voss"}], "structuredContent": {"pay": "90k"}}},
        {"result": {"content": [{"type": "resource", "resource": {"uri": "a://Mara_Voss", "text": "90k"}}]}},
        {
            "result": {
                "content": [{"type": "text", "text": "Mara Voss"}, {"type": "text", "text": "She has 90k."}]
            }
        },
        {
            "result": {
                "description": "On Mara Voss",
                "messages": [{"content": {"type": "text", "text": "90k"}}],
            }
        },
        {
            "result": {
                "resultType": "input_required",
                "inputRequests": {"a": {"message": "90k for Mara Voss?"}},
            }
        },
        {"result": {"completion": {"values": ["Mara Voss", "Mara Lee"], "total": 2}}},
        {"result": {"action": "accept", "content": {"name": "Mara Voss", "pay": "90k"}}},
        {"result": {"novel": ["Mara Voss", "90k"]}},
    ],
)
def test_leaking_result_yields_response_without_leak(fields):
    forwarded = filter_mcp_message(POLICY, build_message(**fields), "server").forwarded
    assert forwarded["id"] == 1
    assert not any(word in json.dumps(forwarded) for word in ("Voss", "90k"))


def test_unknown_fields_are_preserved_when_result_is_pruned():
    blocks = [{"type": "text", "text": text, "novel": 1} for text in ("Mara Voss", "Jon Berg")]
    forwarded = filter_mcp_message(
        POLICY, build_message(result={"content": blocks, "novel": 2}, novel=3), "server"
    ).forwarded
    assert forwarded == build_message(result={"content": blocks[1:], "novel": 2}, novel=3)


def test_batch_is_split_into_forwarded_and_declined_requests():
    clean_request, leaking_request = (
        build_message(method="ping"),
        build_message(id=2, method="novel", params={"who": "Mara Voss"}),
    )
    forwarded, responses = filter_mcp_message(POLICY, [clean_request, leaking_request], "client")
    assert (forwarded, [response["id"] for response in responses]) == ([clean_request], [2])


def run_guarded_script(script, *lines):
    output = io.BytesIO()
    run_stdio_proxy(
        PolicyReloader([PLAIN_TARGET], (), REFUSAL, None),
        [sys.executable, "-c", script],
        io.BytesIO(b"\n".join(lines)),
        output,
    )
    return output.getvalue().splitlines()


def test_valid_lines_are_forwarded_unchanged_and_invalid_lines_are_not():
    notification = b'{"jsonrpc": "2.0",  "method": "novel", "params": {"x": 1.50}}'
    error_line, echoed_line = run_guarded_script(
        "print('Starting for Mara'); print(input())", b"not json", notification
    )
    assert (json.loads(error_line)["error"]["code"], echoed_line) == (-32600, notification)


@pytest.mark.parametrize(
    "script", ["input()", """input(); print('{"jsonrpc": "2.0", "id": 1, "result": "Mara')"""]
)
def test_pending_request_fails_when_server_exits_or_sends_invalid_json(script):
    (line,) = run_guarded_script(script, json.dumps(build_message(method="ping")).encode())
    assert (json.loads(line)["id"], json.loads(line)["error"]["code"]) == (1, -32603)


def test_missing_or_invalid_command_raises_error():
    with pytest.raises(unknow.UnknowError, match="either"):
        unknow.guard_mcp(target="Mara Voss")
    with pytest.raises(unknow.UnknowError, match="cannot be started"):
        run_stdio_proxy(
            PolicyReloader([PLAIN_TARGET], (), REFUSAL, None),
            ["./no-such-server"],
            io.BytesIO(),
            io.BytesIO(),
        )
