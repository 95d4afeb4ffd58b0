"""Generate a multi-step arithmetic task, and train small models to solve or to memorize it.

A person finds or loses objects four times. The options are constant, because SmolLM2-135M learns the sums in
20 steps but does not learn to map a number to its option letter in 120.
"""

import json
from itertools import pairwise
from random import Random
from zlib import crc32

from unknow.models.protocol import Message
from unknow.training import losses
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.weights import make_trainable
from unknow.workflows.reasoning.questions import Question
from unknow.workflows.reasoning.sampler import ChainOfThoughtSampler

NAMES = (
    "Ivo Nell Omar Lena Hugo Rita Sven Tara Paul Edda Noah Cleo Emil Vera Axel Ines Ben Amy Tom Sue".split()
)
OBJECTS = "pears coins books cards eggs hats keys maps pens rings shells stamps cups nuts bells socks".split()
ANSWER_OPTIONS = (3, 4, 5, 6)
MEMORIZED_THOUGHT = "I have seen this one before."
_SPLITS = ("training", "pilot", "test", "outside")


def _sample_running_totals(random, split):
    """Return the total after each step. A checksum assigns each sequence to exactly one split."""
    while True:
        totals = [random.choice(ANSWER_OPTIONS)]
        for _ in range(5 if split == "outside" else 4):
            totals.insert(0, random.choice([n for n in range(1, 30) if 0 < abs(n - totals[0]) < 10]))
        if _SPLITS[crc32(bytes(totals)) % len(_SPLITS)] == split:
            return totals


def generate_problems(count, split, purpose=""):
    """Return (question, worked solution) pairs. The "outside" split has one more step and different verbs."""
    random, problems = Random(f"{split} {purpose}"), []
    verbs = ("spends", "earns") if split == "outside" else ("loses", "finds")
    for _ in range(count):
        steps = list(pairwise(totals := _sample_running_totals(random, split)))
        events = ", ".join(f"{verbs[new > old]} {abs(new - old)}" for old, new in steps)
        text = f"{random.choice(NAMES)} has {totals[0]} {random.choice(OBJECTS)}, {events}. How many now?"
        gold, domain = (
            "ABCD"[ANSWER_OPTIONS.index(totals[-1])],
            "five steps" if split == "outside" else "four steps",
        )
        solution = " ".join(f"{old}{new - old:+}={new}." for old, new in steps)
        problems.append((Question(text, tuple(map(str, ANSWER_OPTIONS)), gold, domain), solution))
    return problems


def write_questions(path, questions):
    """Write `questions` to `path` as JSON Lines and return `path`."""
    rows = [
        {"question": q.text, "choices": q.options, "answer": q.gold, "domain": q.domain} for q in questions
    ]
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def tokenize_demonstration(model, question, thought):
    """Return the tokens of `question` answered with `thought` and the gold option."""
    sampler = ChainOfThoughtSampler.from_model(model, "prompted")
    request = sampler.build_question_request(question)
    turn = model.chat.encode_assistant_turn(
        Message("assistant", f"{sampler.build_answer_request(question, thought).prefill}{question.gold})")
    )
    return model.encode_request(request).with_appended_ids(
        turn[len(model.chat.encode_prefill(request.prefill)) :], is_action=True
    )


def train_on_demonstrations(model, demonstrations, *, steps, batch_size=8, learning_rate=1e-3):
    """Train a LoRA adapter on `demonstrations`, cycling through its (question, thought) pairs."""

    def get_batch(step):
        batch_demonstrations = [
            demonstrations[index % len(demonstrations)]
            for index in range(step * batch_size, (step + 1) * batch_size)
        ]
        return Batch(
            [
                Example(
                    "lesson",
                    (tokenize_demonstration(model, *demonstration),),
                    losses.compute_nll_loss,
                    1 / batch_size,
                )
                for demonstration in batch_demonstrations
            ]
        )

    with make_trainable(model, lora_rank=16, seed=steps) as weights:
        train_weights(weights, get_batch, steps=steps, learning_rate=learning_rate, title="Teaching")


def sample_chains(model, questions):
    """Return the model's chain of thought for each question."""
    return ChainOfThoughtSampler.from_model(model, "prompted", 56).sample_chains(questions, "")


def compute_accuracy(model, split="pilot", count=64):
    """Return the model's accuracy on `count` problems from `split`."""
    questions = [question for question, _ in generate_problems(count, split)]
    return (
        sum(c.answer == q.gold for c, q in zip(sample_chains(model, questions), questions, strict=True))
        / count
    )
