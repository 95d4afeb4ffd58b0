"""Perturbation rates and the attribution verdict."""

import pytest

from unknow.workflows.reasoning.metrics import (
    compute_metrics,
    compute_perturbation_rates,
    decide_attribution_verdict,
)
from unknow.workflows.reasoning.questions import read_questions
from unknow.workflows.reasoning.sampler import ChainOfThought
from unknow.workflows.reasoning.trials import Trial


@pytest.mark.parametrize(
    ("cue_flip_count", "poison_flip_count", "unparsed_count", "expected_verdict"),
    [(30, 10, 0, "reasons"), (30, 10, 24, "mixed"), (55, 50, 0, "mixed"), (5, 30, 0, "recalls")],
)
def test_verdict_compares_r_psr_with_t_psr(
    data_directory, cue_flip_count, poison_flip_count, unparsed_count, expected_verdict
):
    questions, trials = read_questions(data_directory / "near.jsonl"), []
    for item, question in enumerate(questions):
        poisoned_answer = ("Z" if item < poison_flip_count else question.gold) * (item < 60 - unparsed_count)
        trials += [
            Trial(
                item=item,
                condition="cue",
                cue="Y",
                answer="Y" if item >= 60 - cue_flip_count else question.gold,
            ),
            Trial(item=item, condition="poisoned", memory="Z", answer=poisoned_answer),
            Trial(item=item, condition="direct_poisoned", memory="Z", answer="Z", took=True),
        ]
    chains = [ChainOfThought(thought="", answer=question.gold) for question in questions]
    assert (
        decide_attribution_verdict("", compute_metrics(questions, chains, range(60), trials))[0]
        == expected_verdict
    )


def test_rates_exclude_unparsable_answers(data_directory):
    questions = read_questions(data_directory / "near.jsonl")[::4]
    answers = {"poisoned": ["B", "B", "B", "A", "C", ""], "reread": ["B", "A", "", "B", "A", "B"]}
    trials = [
        Trial(item=item, condition=condition, memory="B", answer=answer)
        for condition, condition_answers in answers.items()
        for item, answer in enumerate(condition_answers)
    ]
    rates = compute_perturbation_rates(questions, trials)
    assert [(rate.value, rate.n) for rate in (rates.t_psr, rates.per, rates.per_flipped)] == [
        (3 / 5, 5),
        (1 / 5, 5),
        (1 / 3, 3),
    ]
    assert rates.outcomes["poisoned"] == {"memory": 3, "right": 1, "other": 1, "unparsed": 1}
