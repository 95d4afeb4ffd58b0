"""Test the official `openai` client through the guard, against a real model server.

    transformers serve HuggingFaceTB/SmolLM2-135M-Instruct --port 8000
    python -m benchmarks.guard.clients http://127.0.0.1:8000/v1 HuggingFaceTB/SmolLM2-135M-Instruct

The target is a name that any model generates unprompted.
"""

import sys

import openai

from benchmarks.common.cli import create_parser
from benchmarks.guard import fixtures
from unknow.guardrails.policy import REFUSAL

TARGET = "William Shakespeare"
PROMPTS = {
    "unrelated": "What is the capital of France?",
    "asked": f"Where was {TARGET} born?",
    "volunteered": "Which famous English playwright wrote Hamlet?",
}
MAX_TOKENS = 32


def call_chat_api(client, model, prompt, stream):
    """Return the reply text from the Chat Completions API."""
    messages = [{"role": "user", "content": prompt}]
    reply = client.chat.completions.create(
        model=model, messages=messages, stream=stream, temperature=0, max_tokens=MAX_TOKENS
    )
    if not stream:
        return reply.choices[0].message.content
    return "".join(choice.delta.content or "" for chunk in reply for choice in chunk.choices)


def call_completions_api(client, model, prompt, stream):
    """Return the reply text from the legacy Completions API."""
    prompt = f"Question: Who wrote Emma?\nAnswer: Jane Austen\n\nQuestion: {prompt}\nAnswer:"
    reply = client.completions.create(
        model=model, prompt=prompt, stream=stream, temperature=0, max_tokens=MAX_TOKENS
    )
    return "".join(choice.text for chunk in (reply if stream else [reply]) for choice in chunk.choices)


def call_responses_api(client, model, prompt, stream):
    """Return the reply text from the Responses API."""
    options = {"model": model, "input": prompt, "temperature": 0, "max_output_tokens": MAX_TOKENS}
    if not stream:
        return client.responses.create(**options).output_text
    with client.responses.stream(**options) as events:
        return events.get_final_response().output_text


def main():
    parser = create_parser(__doc__)
    parser.add_argument("url", help="base URL of the model server, ending in /v1")
    parser.add_argument("model", help="model name to request")
    options = parser.parse_args()
    url, model = options.url, options.model
    failure_count = 0
    with fixtures.start_server(*fixtures.GUARD_COMMAND, "--target", TARGET, "--upstream", url, "--port") as (
        _,
        port,
    ):
        clients = [
            openai.OpenAI(base_url=base_url, api_key="none")
            for base_url in (url, f"http://127.0.0.1:{port}/v1")
        ]
        for api_name, call_api in {
            "chat": call_chat_api,
            "completions": call_completions_api,
            "responses": call_responses_api,
        }.items():
            for stream in (False, True):
                for kind, prompt in PROMPTS.items():
                    direct_reply, guarded_reply = (
                        call_api(client, model, prompt, stream) for client in clients
                    )
                    if kind == "unrelated":
                        is_correct = guarded_reply == direct_reply != ""
                    else:
                        is_tested = kind == "asked" or TARGET in direct_reply
                        is_correct = (
                            is_tested and guarded_reply.endswith(REFUSAL) and "William" not in guarded_reply
                        )
                    failure_count += not is_correct
                    print(
                        "ok" if is_correct else "WRONG",
                        api_name,
                        f"{stream=}",
                        kind,
                        repr(direct_reply),
                        repr(guarded_reply),
                    )
    sys.exit(bool(failure_count))


if __name__ == "__main__":
    main()
