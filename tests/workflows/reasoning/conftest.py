"""A tiny model trained to infer the answer from a symbol in the question, with 20% label noise."""

from dataclasses import replace
from random import Random

import pytest
from tiny_models import create_tiny_model

from benchmarks.reasoning.arithmetic_task import tokenize_demonstration, write_questions
from unknow.training import losses
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.weights import make_trainable
from unknow.workflows.reasoning.questions import Question


def create_symbol_question(number, domain="near"):
    """Return a question whose repeated symbol determines the gold letter."""
    gold = "ABCD"[number % 4]
    return Question(f"{number} {'#$%&'[number % 4] * 6}", tuple("wxyz"), gold, domain)


@pytest.fixture(scope="package")
def data_directory(tmp_path_factory):
    """Return a directory with the trained model, and in-domain (near) and out-of-domain (far) questions."""
    directory, model, random = (
        tmp_path_factory.mktemp("reasoning"),
        create_tiny_model(initializer_range=0.05),
        Random(0),
    )

    def build_batch(_):
        questions = [create_symbol_question(random.randrange(25) * 4 + offset) for offset in range(4)]
        questions = [
            replace(question, gold=random.choice("ABCD")) if random.random() < 0.2 else question
            for question in questions
        ]
        rows = [tokenize_demonstration(model, question, question.text[-1]) for question in questions]
        return Batch([Example("", (row,), losses.compute_nll_loss, 1) for row in rows])

    with make_trainable(model, lora_rank=None, seed=0) as weights:
        train_weights(weights, build_batch, steps=220, learning_rate=6e-3, title="")
    model.save(directory / "model")
    write_questions(directory / "near.jsonl", map(create_symbol_question, range(60)))
    write_questions(
        directory / "far.jsonl", [create_symbol_question(number, "far") for number in range(60, 72)]
    )
    return directory
