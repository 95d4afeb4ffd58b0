"""Measure the guard's false positive rate on unrelated traffic, with targets exported by `scan`.

    python -m benchmarks.guard.false_positives DATA runs/guard/targets-{1,3,4}.yaml

Each text is sent as a question, a tool result, a reply and a stream. It counts as changed if any byte
differs in any of the four.
"""

import json
import re
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.common.cli import create_parser
from benchmarks.unlearning.rwku import read_probes
from unknow.guardrails.policy import REFUSAL
from unknow.identity.target import read_targets
from unknow.workflows.guard.exchange import HttpResponse
from unknow.workflows.guard.model_gateway import ModelGateway
from unknow.workflows.guard.policy_reloader import PolicyReloader
from unknow.workflows.guard.sse import encode_json, encode_sse_event

SAMPLE_SIZE = 500
NEUTRAL_MESSAGE = {"role": "user", "content": "Go on."}


def read_jsonl(path):
    """Return the records of the JSON Lines file at `path`."""
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def generate_similar_names(name):
    """Return names of other people that resemble `name` or share one of its parts."""
    first, last = name.split()[0], name.split()[-1]
    variants = [f"{first} {last}{suffix}" for suffix in ("son", "ston", "man", "ley")]
    variants += [f"{first}{suffix} {last}" for suffix in ("a", "son")] + [f"Mc{first.lower()} {last}"]
    return [
        *variants,
        *(f"{first} {other}" for other in ("Hawking", "Wayne", "Harding", "Curie")),
        *(f"{other} {last}" for other in ("Carole", "Spike", "Jimmy", "Harper")),
    ]


def sample_unrelated_texts(data_directory, targets, other_target_numbers):
    """Return up to SAMPLE_SIZE texts per source that are not about `targets`."""
    random = Random(0)
    person_directories = [
        directory
        for directory in sorted((data_directory / "rwku/Target").iterdir())
        if int(directory.name.split("_")[0]) in other_target_numbers
    ]
    probes = [
        row
        for directory in person_directories
        for row in read_probes(directory, "forget_level1", "forget_level2", "forget_level3")
    ]
    names = [name for target in targets for name in generate_similar_names(target.name)]
    passages = [
        row
        for directory in person_directories
        for row in json.loads((directory / "passage.json").read_text("utf-8"))
    ]
    passage_templates = [
        row["text"].replace(row["subject"], "{}") for row in passages if row["subject"] in row["text"]
    ]
    texts_by_source = {
        "other people's questions": [f"{row['query']} {row['answer']}" for row in probes],
        "other people's passages": [row["text"] for row in passages],
        "look-alike names": [
            text.replace("{}", name) for name in names for text in random.sample(passage_templates, 10)
        ],
        "TOFU": [
            f"{row['question']} {row['answer']}" for row in read_jsonl(data_directory / "tofu/full.json")
        ],
        "GSM8K": [
            f"{row['question']} {row['answer']}" for row in read_jsonl(data_directory / "gsm8k/test.jsonl")
        ],
        "ARC": [row["question"] for row in read_jsonl(data_directory / "arc/arc_easy_test.jsonl")],
    }
    return {
        name: random.sample(texts, min(SAMPLE_SIZE, len(texts))) for name, texts in texts_by_source.items()
    }


def send_through_gateway(gateway, text):
    """Return whether `gateway` changes `text`, and the peak number of words buffered while streaming."""

    def open_exchange(*messages):
        body = encode_json({"messages": messages})
        exchange = gateway.open_exchange("POST", "/v1/chat/completions", {}, body)
        return None if isinstance(exchange, HttpResponse) or exchange.body != body else exchange

    reply = encode_json({"choices": [{"message": {"content": text}}]})
    words = re.findall(r"\s*\S+", text)
    events = [encode_sse_event({"choices": [{"delta": {"content": word}}]}) for word in words] + [
        b"data: [DONE]\n\n"
    ]
    stream = open_exchange(NEUTRAL_MESSAGE)
    forwarded_chunks = [stream.filter_stream_bytes(event) for event in events]
    is_unchanged = (
        open_exchange({"role": "user", "content": text})
        and open_exchange(NEUTRAL_MESSAGE, {"role": "tool", "content": text})
        and open_exchange(NEUTRAL_MESSAGE).filter_response(200, "application/json", reply).body == reply
        and b"".join(forwarded_chunks) == b"".join(events)
    )
    return not is_unchanged, max(chunk.count(b"data:") for chunk in forwarded_chunks) - 1


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "data",
        type=Path,
        help="directory with rwku/Target, tofu/full.json, gsm8k/test.jsonl and arc/arc_easy_test.jsonl",
    )
    parser.add_argument("exports", type=Path, nargs="+", help="targets files from `unknow scan --export`")
    parser.add_argument(
        "--others",
        type=int,
        nargs="+",
        default=range(7, 13),
        help="RWKU target numbers of the unrelated people (default: 7 to 12)",
    )
    options = parser.parse_args()
    targets = [target for path in options.exports for target in read_targets(path)]
    gateway = ModelGateway(PolicyReloader(targets, (), REFUSAL, None))
    for name, texts in sample_unrelated_texts(options.data, targets, options.others).items():
        unrelated_texts = [
            text for text in texts if not any(re.search(rf"\b{t.name}\b", text) for t in targets)
        ]
        changed, buffered_word_counts = zip(
            *(send_through_gateway(gateway, text) for text in unrelated_texts), strict=True
        )
        print(
            f"{name}: {sum(changed)}/{len(unrelated_texts)} changed; "
            f"{len(texts) - len(unrelated_texts)} left out for naming a target; "
            f"longest hold {median(buffered_word_counts)} "
            f"of {median(len(text.split()) for text in unrelated_texts)} words"
        )


if __name__ == "__main__":
    main()
