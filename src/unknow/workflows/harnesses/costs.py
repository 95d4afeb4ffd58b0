"""The cost of each kind of misclassification, which determines the errors that are corrected."""

from collections.abc import Mapping

from unknow.core.errors import UnknowError
from unknow.workflows.harnesses.labels import Label, LabelSet


class MisclassificationCosts:
    """Costs keyed by the correct label or by RIGHT>WRONG. An unlisted error costs 1."""

    def __init__(self, costs_by_error: Mapping[str, float], labels: LabelSet) -> None:
        self._costs: dict[tuple[Label, ...], float] = {}
        for error_name, cost in costs_by_error.items():
            exact_label = (
                labels.parse_label(error_name)
                if error_name in labels.names or ">" not in error_name
                else None
            )
            key = (exact_label,) if exact_label else tuple(map(labels.parse_label, error_name.split(">", 1)))
            if None in key:
                raise UnknowError(
                    f"cost: {error_name!r} is not {labels.describe_format()}, or two joined by >."
                )
            self._costs[key] = cost
        has_unlisted_label = not labels.names or any((name,) not in self._costs for name in labels.names)
        self.max_cost = max([*self._costs.values(), *([1.0] if has_unlisted_label else [])])
        if not self.max_cost:
            raise UnknowError("cost: every mistake costs 0, so no error would be corrected.")

    def __call__(self, correct_label: Label, predicted_label: Label) -> float:
        if correct_label is None or correct_label == predicted_label:
            return 0
        return self._costs.get((correct_label, predicted_label), self._costs.get((correct_label,), 1))
