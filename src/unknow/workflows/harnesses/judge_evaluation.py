"""Measure whether a judge, such as the student itself, can pick the better of two answers."""

from collections.abc import Sequence

from unknow.core.statistics.rates import Rate, estimate_rate
from unknow.workflows.harnesses import prompts
from unknow.workflows.harnesses.labeler import Labeler
from unknow.workflows.harnesses.labels import Label, LabelSet
from unknow.workflows.harnesses.predictions import Predictions
from unknow.workflows.harnesses.result import JudgeEvaluation
from unknow.workflows.harnesses.task import LabelingTask, TaskItem

MAX_JUDGED_ITEMS = 100
type AlternativeAnswer = tuple[int, str]
"""A row index, and an answer that differs from the plain student's."""


def _estimate_rate_by_row(outcomes: Sequence[tuple[int, bool]]) -> Rate | None:
    return (
        estimate_rate([outcome for _, outcome in outcomes], [row for row, _ in outcomes])
        if outcomes
        else None
    )


def evaluate_judge(
    judge: Labeler, task: LabelingTask, test_items: Sequence[TaskItem], predictions: Predictions
) -> JudgeEvaluation:
    """Show the judge the plain student's answer against each harness's and the teacher's, in both orders."""
    student, teacher = predictions.student, predictions.teacher
    harnessed_columns = [predictions.harnessed[name] for name in predictions.candidate_names]
    harnessed_answers = [
        (index, alternative)
        for index, row in enumerate(zip(*harnessed_columns, strict=True))
        for alternative in row
    ]
    pairs = [
        (index, alternative)
        for index, alternative in dict.fromkeys(harnessed_answers)
        if student[index] and alternative and alternative != student[index]
    ]
    indexes = list(dict.fromkeys(index for index, _ in pairs))[:MAX_JUDGED_ITEMS]
    pairs = [pair for pair in pairs if pair[0] in indexes]
    teacher_pairs = [
        (index, label) for index in indexes if (label := teacher[index]) and label != student[index]
    ]

    orders = [
        (pair, order)
        for pair in dict.fromkeys([*pairs, *teacher_pairs])
        for order in ((str(student[pair[0]]), pair[1]), (pair[1], str(student[pair[0]])))
    ]
    judge_prompts = [
        prompts.build_judge_prompt(task, test_items[pair[0]].text, *order) for pair, order in orders
    ]
    picks: dict[AlternativeAnswer, list[Label]] = {}
    for (pair, order), letter in zip(
        orders, judge.predict_labels(judge_prompts, LabelSet(("A", "B"))), strict=True
    ):
        picks.setdefault(pair, []).append(letter and order[letter == "B"])

    has_gold_reference = all(predictions.gold[index] for index in indexes) and bool(indexes)
    reference = predictions.gold if has_gold_reference else teacher
    votes = [
        (index, alternative, pick)
        for index, alternative in pairs
        for pick in picks[index, alternative]
        if pick
    ]
    return JudgeEvaluation(
        model=judge.model.name,
        reference="gold" if has_gold_reference else "teacher",
        reliability=_estimate_rate_by_row(
            [
                (index, pick == reference[index])
                for index, alternative, pick in votes
                if reference[index] in (student[index], alternative)
            ]
        ),
        self_preference=_estimate_rate_by_row(
            [
                (index, pick == student[index])
                for index, alternative, pick in votes
                if reference[index] == alternative
            ]
        ),
        sides_with_teacher=_estimate_rate_by_row(
            [(pair[0], pick == pair[1]) for pair in teacher_pairs for pick in picks[pair] if pick]
        ),
        order_flips=_estimate_rate_by_row(
            [
                (index, first_pick != second_pick)
                for (index, _), (first_pick, second_pick) in picks.items()
                if first_pick and second_pick
            ]
        ),
        unanswered=sum(pair_picks.count(None) for pair_picks in picks.values()),
    )
