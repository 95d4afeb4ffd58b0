"""The labels of all models on the test items, and the gains estimated from them."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from unknow.core.statistics.rates import Rate, estimate_mean_change
from unknow.workflows.harnesses.labels import Label
from unknow.workflows.harnesses.protocol import CONTROLS

type LabelColumn = Sequence[Label]


def compute_accuracy_changes(
    after: LabelColumn, before: LabelColumn, reference: LabelColumn
) -> list[int | None]:
    """Return each item's change in agreement with `reference` from `before` to `after`: -1, 0 or 1.

    The change is 0 if the two labels are equal, and otherwise None if the reference label is missing.
    """
    return [
        0
        if new_label == old_label
        else None
        if reference_label is None
        else (new_label == reference_label) - (old_label == reference_label)
        for new_label, old_label, reference_label in zip(after, before, reference, strict=True)
    ]


@dataclass(frozen=True)
class Predictions:
    """Parallel columns with one entry per test item. `harnessed` is keyed by harness name."""

    ids: Sequence[str]
    student: LabelColumn
    harnessed: Mapping[str, LabelColumn]
    teacher: LabelColumn
    gold: LabelColumn
    groups: Sequence[str] | None = None
    texts: Sequence[str] | None = None
    has_inferred_labels: bool = False
    """Whether any text was accepted as a label, because no label list or pattern was given."""

    def select_rows(self, indexes: Sequence[int]) -> Predictions:
        """Return the predictions on the rows at `indexes`."""

        def select_cells[T](column: Sequence[T]) -> list[T]:
            return [column[index] for index in indexes]

        return replace(
            self,
            ids=select_cells(self.ids),
            student=select_cells(self.student),
            harnessed={name: select_cells(column) for name, column in self.harnessed.items()},
            teacher=select_cells(self.teacher),
            gold=select_cells(self.gold),
            groups=self.groups and select_cells(self.groups),
            texts=self.texts and select_cells(self.texts),
        )

    @cached_property
    def candidate_names(self) -> list[str]:
        """The names of the harnesses to rank. Controls are included only if there is no other harness."""
        return [name for name in self.harnessed if name not in CONTROLS] or list(self.harnessed)

    @cached_property
    def disagreement_indexes(self) -> list[int]:
        """The indexes of the rows on which a harness or a control changes the student's answer."""
        rows = zip(self.student, *self.harnessed.values(), strict=True)
        return [index for index, answers in enumerate(rows) if len(set(answers)) > 1]

    def estimate_teacher_gain(self, after: LabelColumn, before: LabelColumn, comparison_count: int) -> Rate:
        """Estimate the change in agreement with the teacher, with a Bonferroni-corrected interval."""
        return estimate_mean_change(
            compute_accuracy_changes(after, before, self.teacher), self.groups, comparisons=comparison_count
        )

    def estimate_gold_gain(
        self, after: LabelColumn, before: LabelColumn, comparison_count: int
    ) -> Rate | None:
        """Estimate the change in gold accuracy, or return None if no gold label is informative.

        Items are stratified by their change against the teacher, which predicts the change against gold.
        """
        gold_changes = compute_accuracy_changes(after, before, self.gold)
        differing_changes = [
            change
            for change, new_label, old_label in zip(gold_changes, after, before, strict=True)
            if new_label != old_label
        ]
        if not any(self.gold) or (differing_changes and all(change is None for change in differing_changes)):
            return None
        teacher_changes = compute_accuracy_changes(after, before, self.teacher)
        strata = [
            (new_label == old_label, teacher_change)
            for new_label, old_label, teacher_change in zip(after, before, teacher_changes, strict=True)
        ]
        return estimate_mean_change(gold_changes, self.groups, strata=strata, comparisons=comparison_count)

    def select_rows_to_label(self, seed: int) -> list[int]:
        """Return the shuffled indexes of the rows without gold on which a harness changes the answer."""
        columns = [self.harnessed[name] for name in self.candidate_names]
        indexes = [
            index
            for index, (gold, *answers) in enumerate(zip(self.gold, self.student, *columns, strict=True))
            if gold is None and len(set(answers)) > 1
        ]
        random.Random(seed).shuffle(indexes)
        return indexes
