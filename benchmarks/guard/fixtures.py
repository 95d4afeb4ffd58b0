"""Provide fixtures for the guard's load benchmarks. As a script, serve their stub model endpoint."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pydoc_data.topics import topics
from random import Random

from aiohttp import web

from benchmarks.common.cli import create_parser

# Python's built-in manual is English prose that is available in every installation.
WORDS = " ".join(topics.values()).split()
SYLLABLES = [a + b for a in "bdfghklmnprstvz" for b in ("a", "e", "i", "o", "u", "an", "el", "or")]
GUARD_COMMAND = [sys.executable, "-m", "unknow.cli.main", "guard", "--quiet"]


def sample_prose(random, word_count):
    """Return `word_count` consecutive words of English prose from a random offset."""
    start = random.randrange(len(WORDS) - word_count)
    return " ".join(WORDS[start : start + word_count])


def generate_targets(count):
    """Return `count` deterministic synthetic targets, each with a name, a phone number and a fact."""
    random = Random(0)

    def sample_word():
        return "".join(random.choices(SYLLABLES, k=3)).title()

    return [
        {
            "name": f"{sample_word()} {sample_word()}",
            "secrets": [f"+47 {40_000_000 + index}"],
            "facts": [{"question": "Where were they born?", "answer": sample_word()}],
        }
        for index in range(count)
    ]


def write_targets(directory, count):
    """Write `count` synthetic targets to a file in `directory` and return its path."""
    path = directory / f"targets-{count}.json"
    path.write_text(json.dumps({"targets": generate_targets(count)}), encoding="utf-8")
    return path


@contextmanager
def start_server(*command, **environment):
    """Run `command` with a free port appended, and yield (process, port) once the port is open."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    arguments = [*map(str, command), str(port)]
    with subprocess.Popen(arguments, env=os.environ | environment, stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None and not _is_port_open(port):
                time.sleep(0.2)
            if process.poll() is not None:
                sys.exit(f"{command[0]} exited with status {process.returncode}.")
            yield process, port
        finally:
            process.terminate()


def _is_port_open(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) == 0


def start_upstream():
    """Return a context manager that runs the stub model endpoint."""
    return start_server(sys.executable, "-m", "benchmarks.guard.fixtures")


def start_guard(upstream_port, targets_path, *options):
    """Return a context manager that runs the guard in front of `upstream_port`."""
    url = f"http://127.0.0.1:{upstream_port}/v1"
    return start_server(*GUARD_COMMAND, "--targets", targets_path, "--upstream", url, *options, "--port")


def build_request(prompt, *, seed, words, stream=False, gap=0, end="stop", name=""):
    """Return a chat request whose system message tells the stub endpoint how to reply.

    Args:
        prompt: The user message.
        seed: Seed of the reply text.
        words: Number of words in the reply.
        stream: Whether to request server-sent events.
        gap: Seconds between events.
        end: How a stream ends: "stop", "stall" or "die" (abort the connection).
        name: Text to append to the reply. It is sent reversed, so that the request passes the guard.
    """
    # Encode the seed in hex, because a decimal seed can match a protected phone number.
    script = json.dumps([hex(seed), words, gap, end, name[::-1]])
    messages = [{"role": "system", "content": script}, {"role": "user", "content": prompt}]
    return {"model": "stub", "messages": messages, "stream": stream}


async def _serve_chat_completion(http_request):
    body = await http_request.json()
    seed, word_count, gap, end, name = json.loads(body["messages"][0]["content"])
    text = f"{sample_prose(Random(int(seed, 16)), word_count)} {name[::-1]}".strip()
    common_fields = {"id": f"chatcmpl-{seed}", "created": 1, "model": "stub"}
    if not body.get("stream"):
        choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1, "completion_tokens": word_count, "total_tokens": word_count + 1}
        return web.json_response(
            common_fields | {"object": "chat.completion", "choices": [choice], "usage": usage}
        )

    def encode_event(delta, finish_reason=None):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish_reason}]
        chunk = common_fields | {"object": "chat.completion.chunk", "choices": choices}
        return f"data: {json.dumps(chunk)}\n\n".encode()

    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(http_request)
    await response.write(encode_event({"role": "assistant"}))
    for word in text.split():
        await response.write(encode_event({"content": f" {word}"}))
        if gap:
            await asyncio.sleep(gap)
    if end == "stall":
        await asyncio.Event().wait()
    elif end == "die":
        http_request.transport.abort()
    else:
        await response.write(encode_event({}, "stop") + b"data: [DONE]\n\n")
    return response


def main():
    parser = create_parser(__doc__)
    parser.add_argument("port", type=int, help="loopback port to listen on")
    options = parser.parse_args()
    app = web.Application(client_max_size=1 << 27)
    app.router.add_post("/v1/chat/completions", _serve_chat_completion)
    web.run_app(app, host="127.0.0.1", port=options.port, handler_cancellation=True)


if __name__ == "__main__":
    main()
