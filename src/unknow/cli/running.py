"""Run a command's library function, print its result, and exit with its status."""

import os
import sys
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn, TextIO

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.core.logging import configure_logging, print_to_stderr
lazy from unknow.agents.isolation import OWNED_PROCESS_VARIABLE
lazy from unknow.cli.summary import TerminalSummary, render_summary
lazy from unknow.core.config import Config
lazy from unknow.workflows.results import Result

# A dataclass evaluates its annotations, which would trigger the lazy imports. An alias defers that.
type _ConfigClass = type[Config]
type _Renderer = Callable[[Any], TerminalSummary]


@dataclass(frozen=True)
class CommandSpec:
    """A command of the command line.

    Attributes:
        name: The command's name.
        summary: Its line in `unknow --help`.
        get_config_class: Returns the class from which its options are generated.
        get_function: Returns its Python function.
        get_renderer: Returns the function that formats its result. A server has none: it prints no result,
            and may need standard output for its protocol.
        epilog: The last paragraph of its `--help`.
    """

    name: str
    summary: str
    get_config_class: Callable[[], _ConfigClass]
    get_function: Callable[[], Callable[..., Any]]
    get_renderer: Callable[[], _Renderer] | None = None
    epilog: str | None = None


def _reserve_standard_output() -> TextIO:
    """Return a private stream to standard output, and redirect all other output to standard error.

    The file descriptor is redirected, to cover a tool's child processes. It is never restored, because a tool
    that timed out may still be running.
    """
    reserved = os.fdopen(os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace")
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return reserved


def _call_and_print(spec: CommandSpec, keywords: Mapping[str, Any], *, as_json: bool) -> int:
    """Call the command's function, print its result, and return the exit status."""
    if spec.get_renderer is None:
        spec.get_function()(**keywords)
        return 0
    os.environ[OWNED_PROCESS_VARIABLE] = "1"
    output = _reserve_standard_output()
    result = spec.get_function()(**keywords)
    if distributed.get_launcher_rank():
        # torchrun stops all ranks when one exits with a finding, and rank 0 has yet to print it.
        return 0
    # A reader that closes the pipe early, such as `head`, must not change the exit status.
    with suppress(BrokenPipeError), output:
        if as_json:
            print(result.model_dump_json(indent=1, ensure_ascii=True), file=output)
        elif isinstance(result, Result):
            output.write(render_summary(result, spec.get_renderer()(result), keywords.get("out"), output))
        else:  # The estimate of `forget --dry-run`.
            print(result, file=output)
    return int(result.exit_status)


def run_and_exit(action: Callable[[], int]) -> NoReturn:
    """Exit with the status that `action` returns, 2 on an exception, or 130 on an interrupt.

    Python, Typer and Rich would exit with 1 on an exception, which is the status of a finding.
    """
    status = 2
    try:
        status = action()
    except UnknowError as error:
        print_to_stderr(f"error: {error}")
    except KeyboardInterrupt:
        status = 130
        print_to_stderr("Interrupted.")
    except BaseException:
        # The standard traceback shows no local variables, which may hold secrets.
        print_to_stderr(traceback.format_exc().rstrip())
    finally:
        sys.exit(status)


def run_command(spec: CommandSpec, values: Mapping[str, Any]) -> NoReturn:
    """Run a command and exit with its status.

    Args:
        spec: The command.
        values: The parsed command line. Omitted options are not forwarded, so the config's defaults apply.
    """
    keywords = {name: value for name, value in values.items() if value is not None and value is not False}
    configure_logging(quiet=keywords.pop("quiet", False))
    as_json = keywords.pop("as_json", False)
    run_and_exit(lambda: _call_and_print(spec, keywords, as_json=as_json))
