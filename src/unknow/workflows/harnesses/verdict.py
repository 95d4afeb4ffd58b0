"""Rank the harnesses and derive the verdict from their predictions."""

from collections.abc import Sequence
from math import comb
from typing import Any

from pydantic import JsonValue
from scipy.special import bdtrc

from unknow.core.statistics.rates import Rate, estimate_paired_difference, estimate_rate
from unknow.reporting.formatting import format_count, format_signed_interval
from unknow.workflows.harnesses.predictions import LabelColumn, Predictions
from unknow.workflows.harnesses.protocol import CONTROLS, PLACEBO, SABOTAGE
from unknow.workflows.harnesses.result import Arm, HarnessResult, JudgeEvaluation, TeacherCheck, Verdict
from unknow.workflows.harnesses.valid_rows import select_answered_rows

MAX_IDS_TO_LABEL = 100
_SKEW_SIGNIFICANCE_LEVEL = 0.01


def check_teacher(
    teacher: LabelColumn, student: LabelColumn, gold: LabelColumn, groups: Sequence[str] | None
) -> TeacherCheck:
    """Test whether the teacher is more accurate than the student, on items with gold and teacher labels."""
    indexes = [index for index, gold_label in enumerate(gold) if gold_label and teacher[index]]
    if not indexes:
        return TeacherCheck(outcome="assumed")
    clusters = groups and [groups[index] for index in indexes]
    teacher_correct, student_correct = (
        [answers[index] == gold[index] for index in indexes] for answers in (teacher, student)
    )
    lead = estimate_paired_difference(teacher_correct, student_correct, clusters)
    return TeacherCheck(
        outcome="passed" if lead.low > 0 else "failed",
        teacher=estimate_rate(teacher_correct, clusters),
        student=estimate_rate(student_correct, clusters),
        lead=lead,
    )


def _is_check_skewed(
    teacher_check: TeacherCheck, predictions: Predictions, external_check_count: int
) -> bool:
    """Return whether the check over-represents items on which the students differ (binomial test).

    If a harness hurts, the plain student is correct on most such items, so no teacher can lead there.
    """
    if teacher_check.lead is None:
        return False
    labeled_count = sum(
        bool(predictions.gold[index] and predictions.teacher[index])
        for index in predictions.disagreement_indexes
    )
    disagreement_count, disagreement_rate = (
        min(labeled_count, teacher_check.lead.n - external_check_count),
        len(predictions.disagreement_indexes) / len(predictions.ids),
    )
    return disagreement_count > 0 and bool(
        bdtrc(disagreement_count - 1, teacher_check.lead.n, disagreement_rate) < _SKEW_SIGNIFICANCE_LEVEL
    )


def _classify_gain(gain: Rate | None) -> Verdict:
    return "helps" if gain and gain.low > 0 else "hurts" if gain and gain.high < 0 else "cannot tell"


def _is_decided_by_gold(arm: Arm) -> bool:
    """Return whether the gold interval excludes 0, or every differing item has a gold label."""
    return bool(arm.delta_gold) and (
        _classify_gain(arm.delta_gold) != "cannot tell" or arm.labelled == arm.differing
    )


def _evaluate_arm(harness_name: str, predictions: Predictions) -> Arm:
    answers, student, candidate_count = (
        predictions.harnessed[harness_name],
        predictions.student,
        len(predictions.candidate_names),
    )
    placebo = None if harness_name in CONTROLS else predictions.harnessed.get(PLACEBO)
    differing_gold = [
        gold
        for new_label, old_label, gold in zip(answers, student, predictions.gold, strict=True)
        if new_label != old_label
    ]
    arm = Arm(
        name=harness_name,
        is_control=harness_name in CONTROLS,
        verdict="cannot tell",
        delta_teacher=predictions.estimate_teacher_gain(answers, student, candidate_count),
        delta_gold=predictions.estimate_gold_gain(answers, student, candidate_count),
        over_placebo=predictions.estimate_teacher_gain(answers, placebo, candidate_count)
        if placebo
        else None,
        differing=len(differing_gold),
        labelled=len(differing_gold) - differing_gold.count(None),
        unanswered=answers.count(None),
    )
    return arm.model_copy(update={"verdict": _classify_gain(_get_deciding_gain(arm))})


def _get_deciding_gain(arm: Arm) -> Rate:
    return arm.delta_gold if arm.delta_gold and _is_decided_by_gold(arm) else arm.delta_teacher


def _find_no_verdict_reason(arm: Arm, teacher_check: TeacherCheck, arms: Sequence[Arm]) -> str:
    """Return why the verdict on arm must be withheld, or "" if it is valid."""
    is_check_waived = teacher_check.is_skewed and _is_decided_by_gold(arm)
    if (
        teacher_check.outcome == "failed"
        and teacher_check.teacher
        and teacher_check.student
        and not is_check_waived
    ):
        hint = " More gold labels may show it." * (teacher_check.teacher.value > teacher_check.student.value)
        return (
            "the teacher is not shown to be stronger than the student "
            f"({teacher_check.teacher.value:.0%} against {teacher_check.student.value:.0%} "
            f"accuracy on {format_count(teacher_check.teacher.n, 'gold label')}).{hint}"
        )
    if any(other.name == SABOTAGE and other.verdict == "helps" for other in arms):
        return "deliberately wrong corrections also gave a gain, so a gain here does not show learning."
    return ""


def _find_unanswered_reason(
    arm: Arm, predictions: Predictions, teacher_check: TeacherCheck, external_check_count: int
) -> str:
    """Return the reason if the verdict on arm does not hold on the rows with two valid labels, or ""."""
    if arm.verdict == "cannot tell":
        return ""
    indexes = select_answered_rows(predictions, arm.name)
    if len(indexes) == len(predictions.ids):
        return ""
    if indexes:
        answered = predictions.select_rows(indexes)
        answered_arm = _evaluate_arm(arm.name, answered)
        if teacher_check.outcome == "passed" and not external_check_count:
            teacher_check = check_teacher(
                answered.teacher, answered.student, answered.gold, answered.groups
            ).model_copy(update={"is_skewed": teacher_check.is_skewed})
        if answered_arm.verdict == arm.verdict and not _find_no_verdict_reason(
            answered_arm, teacher_check, ()
        ):
            return ""
    hint = " If those cells are labels, list all labels with --labels." * predictions.has_inferred_labels
    return (
        f"`{arm.verdict}` depends on {format_count(len(predictions.ids) - len(indexes), 'item')} on which "
        "the plain or the harnessed student has no valid label, as after a failed call. It does not hold on "
        f"the other {len(indexes):,}. Repeat those calls.{hint}"
    )


def _format_summary(verdict: Verdict, best: Arm, candidate_count: int, teacher_check: TeacherCheck) -> str:
    name = "the harness" if best.name == "harnessed" else best.name
    subject_text = f"{name}, the best of {candidate_count}," if candidate_count > 1 else name
    metric_name = "accuracy" if _is_decided_by_gold(best) else "agreement with the teacher"
    gain = format_signed_interval(_get_deciding_gain(best).model_dump())
    conclusion = (
        f"Cannot tell whether {subject_text} helps"
        if verdict == "cannot tell"
        else f"{subject_text} {verdict}"
    )
    is_teacher_assumed = teacher_check.outcome == "assumed" and not _is_decided_by_gold(best)
    caveat = " This assumes that the teacher is stronger than the student." if is_teacher_assumed else ""
    return f"{conclusion[0].upper()}{conclusion[1:]}: {metric_name} changes by {gain}.{caveat}"


def _build_notes(predictions: Predictions, arms: Sequence[Arm]) -> list[str]:
    notes = []
    if unlabeled_count := sum(
        predictions.teacher[index] is None for index in predictions.disagreement_indexes
    ):
        notes.append(
            f"The teacher has no label for {format_count(unlabeled_count, 'item')} "
            "on which the students differ. They count as no change, "
            "and the intervals allow for the worst case."
        )
    unanswered_counts = {
        "the student": predictions.student.count(None),
        **{arm.name: arm.unanswered for arm in arms},
    }
    if unanswered_text := ", ".join(
        f"{name} {count:,}" for name, count in unanswered_counts.items() if count
    ):
        notes.append(f"Answers without a label count as wrong: {unanswered_text}.")
    if ineffective_names := ", ".join(arm.name for arm in arms if not (arm.differing or arm.is_control)):
        notes.append(f"No answer is changed by: {ineffective_names}.")
    if any(arm.name == PLACEBO and arm.verdict == "helps" for arm in arms):
        notes.append("The placebo helps too: part of any gain comes from showing examples at all.")
    return notes


def build_harness_result(
    predictions: Predictions,
    teacher_check: TeacherCheck,
    *,
    seed: int,
    settings: dict[str, JsonValue],
    notes: Sequence[str] = (),
    arm_details: dict[str, dict[str, Any]] | None = None,
    external_check_count: int = 0,
    judge: JudgeEvaluation | None = None,
    calls: dict[str, int] | None = None,
) -> HarnessResult:
    """Compare each harness with the plain student, and rank the harnesses.

    Args:
        predictions: The labels on the test items.
        teacher_check: The result of `check_teacher`.
        seed: Seeds the order of the items to label.
        settings: The options to store in the result.
        notes: Notes that precede those derived from the predictions.
        arm_details: Additional `Arm` fields by harness name.
        external_check_count: The number of items in the teacher check that are not in `predictions`.
        judge: The evaluation of a judge, if one was given.
        calls: The number of model calls by role.

    Returns:
        The result, whose verdict is that of the best harness.
    """
    teacher_check = teacher_check.model_copy(
        update={"is_skewed": _is_check_skewed(teacher_check, predictions, external_check_count)}
    )
    arms = [_evaluate_arm(name, predictions) for name in predictions.harnessed]
    candidates = [arm for arm in arms if arm.name in predictions.candidate_names]
    # Rank by gold if it decides the verdict of every candidate.
    is_ranked_by_gold = all(_is_decided_by_gold(arm) and arm.labelled == arm.differing for arm in candidates)
    is_ranked_by_gold = is_ranked_by_gold or (
        teacher_check.outcome == "people" and all(arm.delta_gold for arm in candidates)
    )
    verdict_order = {"helps": 0, "cannot tell": 1, "hurts": 2}
    unanswered_reasons = {
        arm.name: _find_unanswered_reason(arm, predictions, teacher_check, external_check_count)
        for arm in arms
    }
    candidates.sort(
        key=lambda arm: (
            verdict_order["cannot tell" if unanswered_reasons[arm.name] else arm.verdict],
            -((is_ranked_by_gold and arm.delta_gold) or arm.delta_teacher).value,
        )
    )
    best, candidate_count = candidates[0], len(candidates)
    verdict, summary = best.verdict, _format_summary(best.verdict, best, candidate_count, teacher_check)
    all_notes = [*notes, *_build_notes(predictions, arms)]
    no_verdict_reasons = {
        arm.name: _find_no_verdict_reason(arm, teacher_check, arms) or unanswered_reasons[arm.name]
        for arm in arms
    }
    withheld_verdicts: dict[str, Any] = {
        name: {"verdict": "cannot tell"} for name, reason in no_verdict_reasons.items() if reason
    }
    if no_verdict_reason := no_verdict_reasons[best.name]:
        verdict, summary = "cannot tell", f"No verdict: {no_verdict_reason}"
    lead = None
    if candidate_count > 1 and (is_ranked_by_gold or not withheld_verdicts):
        estimate_gain = (
            predictions.estimate_gold_gain if is_ranked_by_gold else predictions.estimate_teacher_gain
        )
        first, second = (predictions.harnessed[arm.name] for arm in candidates[:2])
        lead = estimate_gain(first, second, comb(candidate_count, 2))
    ranking = [*candidates, *(arm for arm in arms if arm.name not in predictions.candidate_names)]
    return HarnessResult(
        verdict=verdict,
        summary=summary,
        seed=seed,
        best=best.name,
        delta_teacher=best.delta_teacher,
        delta_gold=best.delta_gold,
        lead=lead,
        teacher_check=teacher_check,
        ranking=[
            Arm(**dict(arm) | (arm_details or {}).get(arm.name, {}) | withheld_verdicts.get(arm.name, {}))
            for arm in ranking
        ],
        items=len(predictions.ids),
        to_label=[
            predictions.ids[index] for index in predictions.select_rows_to_label(seed)[:MAX_IDS_TO_LABEL]
        ],
        notes=all_notes,
        settings=settings,
        judge=judge,
        calls=calls or {},
    )
