"""Command-line parsing rules that apply to every command."""

from collections import Counter
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, override

from typer.core import TyperCommand, TyperOption

from unknow.core.errors import UnknowError
from unknow.core.filesystem import is_file
lazy from unknow.identity.target import read_targets
lazy from unknow.workflows.audit.junit import write_junit


def _is_targets_file(path: Path) -> bool:
    try:
        return path.suffix.lower() in (".yaml", ".yml") and bool(read_targets(path))
    except UnknowError:
        return False


def _invalidate_junit_files(args: list[str]) -> None:
    """Replace the JUnit files that a rejected command line names, so that an earlier pass is not reported."""
    words = [*(word.split("=", 1) if word.startswith("--junit=") else [word]) for word in args]
    for option_name, value in pairwise(words):
        if option_name == "--junit" and is_file(Path(value)):
            with suppress(UnknowError):
                write_junit(value, None)


class StrictCommand(TyperCommand):
    """Rejects a repeated single-valued option, of which Typer would keep only the last value."""

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        original_args = list(args)
        try:
            self._reject_ambiguous_args(ctx, args)
            return super().parse_args(ctx, args)
        except Exception:
            has_junit_option = any(parameter.name == "junit" for parameter in self.params)
            if has_junit_option and {"--help", "--dry-run"}.isdisjoint(original_args):
                _invalidate_junit_files(original_args)
            raise

    def _reject_ambiguous_args(self, ctx: Any, args: list[str]) -> None:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                ctx.fail(f"{option.opts[0]} takes one value, but was given {count} times.")
        # `--targets *.yaml` expands to further arguments, which `scan` would take for documents.
        for option_name, following in zip(args, args[2:], strict=False):
            if option_name == "--targets" and _is_targets_file(Path(following)):
                ctx.fail(f"{following} is a targets file too. Give each file its own --targets.")
