"""The `unknow` command."""

from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, NoReturn, override
lazy from importlib.metadata import version

import typer

from unknow.cli.commands import COMMANDS, HARNESS_COMMANDS
from unknow.cli.parsing import StrictCommand
from unknow.cli.running import CommandSpec, run_command
lazy from unknow.cli.options import generate_parameters

app = typer.Typer(
    help="Make a tool-using LLM agent forget a person or a text, and show whether it did.",
    epilog="Exit status: 0 nothing found, 1 a finding, 2 bad input or no verdict.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
harness_app = typer.Typer(
    help="Tell whether a learning harness helps a model, with no labels.",
    epilog="Exit status: 0 it helps, 1 it hurts, 2 bad input or cannot tell.",
    no_args_is_help=True,
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"unknow {version('unknow')}")
        raise typer.Exit


@app.callback()
def _parse_root_options(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _create_command_class(spec: CommandSpec) -> type[StrictCommand]:
    class GeneratedCommand(StrictCommand):
        """Generates its parameters on first access, so that `unknow --help` imports no config module."""

        def __init__(self, name: str | None, **attributes: Any) -> None:
            super().__init__(name, **attributes)
            del self.params

        @cached_property
        def params(self) -> list[Any]:  # type: ignore[override]
            return generate_parameters(spec.get_config_class(), has_json_flag=spec.get_renderer is not None)

        @override
        def invoke(self, ctx: Any) -> NoReturn:
            run_command(spec, ctx.params)

    return GeneratedCommand


def _register_commands(group: typer.Typer, specs: Iterable[CommandSpec]) -> None:
    for spec in specs:
        command_class = _create_command_class(spec)
        # Typer requires a callback, but `invoke` replaces it.
        group.command(spec.name, cls=command_class, help=spec.summary, epilog=spec.epilog)(lambda: None)


_register_commands(app, COMMANDS)
_register_commands(harness_app, HARNESS_COMMANDS)
app.add_typer(harness_app, name="harness")


def main() -> None:
    """Run the command line."""
    app(prog_name="unknow")


if __name__ == "__main__":
    main()
