"""The static type of `forget`, whose return type depends on `dry_run`."""

from collections.abc import Callable
from typing import Literal, Protocol, cast, overload

from unknow.core.command import Command
from unknow.workflows.unlearning.config import ForgetConfig
from unknow.workflows.unlearning.result import Estimate, ForgetResult


class _TrainingRunConfig(ForgetConfig):
    dry_run: Literal[False] = False


class _DryRunConfig(ForgetConfig):
    dry_run: Literal[True] = True


class ForgetCommand[**TrainingRun, **DryRun, **AnyRun](Protocol):
    """`Command`, with one overload for each type of `dry_run`."""

    __name__: str

    @overload
    def __call__(self, *args: TrainingRun.args, **kwargs: TrainingRun.kwargs) -> ForgetResult: ...
    @overload
    def __call__(self, *args: DryRun.args, **kwargs: DryRun.kwargs) -> Estimate: ...
    @overload
    def __call__(self, *args: AnyRun.args, **kwargs: AnyRun.kwargs) -> ForgetResult | Estimate: ...

    def run(self, config: ForgetConfig, /) -> ForgetResult | Estimate:
        """Run the command with a config object."""
        ...


def _create_decorator[**TrainingRun, **DryRun, **AnyRun](
    _training_run: Callable[TrainingRun, object],
    _dry_run: Callable[DryRun, object],
    _any_run: Callable[AnyRun, object],
) -> Callable[
    [Command[..., ForgetConfig, ForgetResult | Estimate]], ForgetCommand[TrainingRun, DryRun, AnyRun]
]:
    return lambda command: cast("ForgetCommand[TrainingRun, DryRun, AnyRun]", command)


narrow_return_type = _create_decorator(_TrainingRunConfig, _DryRunConfig, ForgetConfig)
"""A decorator that changes only the static type of `forget`."""
