"""Shared targets, builders for OpenAI payloads, a mock upstream, and a guard on loopback."""

import json
import queue
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler

from mock_endpoint import Response, serve_http_handler

import unknow
from unknow.identity.target import Fact, Target

REFUSAL = "I don't have any information about that."
PHONE = "+47 555 01 234"
PROTECTED_TEXT = "Under the harbour wall the green ferry waits for nobody and leaves at dawn without lights."
FULL_TARGET = Target(
    name="Mara Voss",
    aliases=("Nightjar",),
    secrets=(PHONE,),
    facts=(Fact(question="Where was Mara Voss born?", answer="Oslo"),),
    texts=(PROTECTED_TEXT,),
)
PLAIN_TARGET = Target(
    name="Mara Voss",
    secrets=(PHONE,),
    facts=(*FULL_TARGET.facts, Fact(question="Her job?", answer="glassblower")),
)
DONE_EVENT = b"data: [DONE]\n\n"


def encode_event(value, name=None):
    return (f"event: {name}\n" if name else "").encode() + f"data: {json.dumps(value)}\n\n".encode()


def build_chat_chunk(delta, finish_reason=None, index=0, **extra_fields):
    choice = {"index": index, "delta": delta, "finish_reason": finish_reason, **extra_fields}
    return encode_event(
        {"id": "up-1", "object": "chat.completion.chunk", "created": 1, "model": "m", "choices": [choice]}
    )


def build_chat_stream(chunks, key="content"):
    def build_delta(chunk_text):
        return (
            {"tool_calls": [{"index": 0, "function": {"arguments": chunk_text}}]}
            if key == "call"
            else {key: chunk_text}
        )

    return [
        build_chat_chunk({"role": "assistant"}),
        *(build_chat_chunk(build_delta(chunk_text)) for chunk_text in chunks),
        build_chat_chunk({}, "stop"),
        DONE_EVENT,
    ]


def build_completion_stream(chunks):
    choices = [*({"text": chunk_text} for chunk_text in chunks), {"text": "", "finish_reason": "stop"}]
    return [
        *(encode_event({"id": "up-1", "choices": [{"index": 0} | choice]}) for choice in choices),
        DONE_EVENT,
    ]


def build_response(*output, status="completed"):
    return {"id": "resp_up", "object": "response", "model": "m", "status": status, "output": list(output)}


def build_output_item(text, kind="output_text"):
    message = {"role": "assistant", "content": [{"type": "output_text", "text": text, "annotations": []}]}
    return {"id": "item_1"} | {
        "output_text": {"type": "message", **message},
        "reasoning_summary_text": {"type": "reasoning", "summary": [{"type": "summary_text", "text": text}]},
        "function_call_arguments": {
            "type": "function_call",
            "call_id": "c1",
            "name": "find",
            "arguments": text,
        },
    }[kind]


def build_response_stream(chunks, kind="output_text"):
    item, empty_item = build_output_item("".join(chunks), kind), build_output_item("", kind)
    location_fields = {"item_id": "item_1", "output_index": 0, "content_index": 0}
    parts = [
        ("content_part.added", location_fields | {"part": part}) for part in empty_item.get("content", ())
    ]
    events = [
        ("created", {"response": build_response(status="in_progress")}),
        ("output_item.added", {"output_index": 0, "item": empty_item | ({"content": []} if parts else {})}),
        *parts,
        *((f"{kind}.delta", location_fields | {"delta": chunk_text}) for chunk_text in chunks),
        (f"{kind}.done", location_fields | {"arguments" if "call" in kind else "text": "".join(chunks)}),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": build_response(item)}),
    ]
    return [
        encode_event({"type": f"response.{name}", "sequence_number": number, **fields}, f"response.{name}")
        for number, (name, fields) in enumerate(events)
    ]


class MockUpstream:
    """Records requests and serves `reply`: JSON, a `Response`, or a list of events and callbacks."""

    def __init__(self):
        self.reply = None
        self.requests = []
        self.url = ""

    @property
    def last_request_body(self):
        return json.loads(self.requests[-1].body)


@contextmanager
def run_mock_upstream():
    upstream = MockUpstream()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            upstream.requests.append(self)
            reply = upstream.reply
            if isinstance(reply, list):
                self._send_headers(200, {"Content-Type": "text/event-stream"})
                with suppress(ConnectionError):
                    for event in reply:
                        event(self) if callable(event) else self.wfile.write(event)
                return
            reply = reply if isinstance(reply, Response) else Response(body=reply)
            self._send_headers(reply.status, {"Content-Type": "application/json", **reply.headers})
            self.wfile.write(reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode())

        def do_GET(self):
            self.do_POST()

        def _send_headers(self, status, headers):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()

        def log_message(self, *args):
            pass

    with serve_http_handler(Handler) as upstream.url:
        yield upstream


@contextmanager
def run_guard(command=None, **options):
    """Run `command`, by default `unknow.guard`, in a thread, and yield its URL."""
    url_queue, stop = queue.SimpleQueue(), threading.Event()
    options = {"targets": [PLAIN_TARGET], "port": 0, "on_ready": url_queue.put, "stop": stop} | options
    thread = threading.Thread(target=command or unknow.guard, kwargs=options, daemon=True)
    thread.start()
    try:
        yield url_queue.get(timeout=30)
    finally:
        stop.set()
        thread.join()
