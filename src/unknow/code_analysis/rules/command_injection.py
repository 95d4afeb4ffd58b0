"""Detect command, argument and program injection in process launches."""

import posixpath
import re

from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.domain.memory_model import unpack_items
from unknow.code_analysis.domain.taint import UNKNOWN_TEXT, AbstractValue, combine_values
from unknow.code_analysis.rules.injection import URL_KEYWORDS
from unknow.code_analysis.rules.taint_sinks import check_call_sink, select_taints_with_traits
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables import sinks
from unknow.code_analysis.tables.name_patterns import split_identifier_words

_PROCESS_METHODS = {
    *sinks.PROCESS_CALLS.get_last_components(),
    *sinks.EXEC_CALLS.get_last_components(),
    *sinks.SINKS.get_last_components(lambda sink: sink.hazard is h.SHELL),
}
_REMOTE_EXEC_METHODS = frozenset("run sudo exec exec_run run_command execute_command send_command".split())
_INTERACTIVE_PROCESS_TYPES = ("subprocess.Popen()", "pexpect.spawn()")
_COMMAND_LINE = re.compile(r"[a-z][\w-]* (?:.* )?(?:--?[a-z]|[|>] |&& )")


def check_call(call: CallSite) -> None:
    """Report tainted data in the command that call runs, or in the input of an interpreter."""
    if (command := _get_process_arguments(call)) is not None:
        _check_command(call, command)
    elif call.method in _REMOTE_EXEC_METHODS:
        _check_remote_command(call, call.get_argument("0 cmd command"))
    elif call.method in ("communicate", "write", "sendline") and call.dotted_name.startswith(
        _INTERACTIVE_PROCESS_TYPES
    ):
        for effect in call.frame.effects:
            if effect.tag in call.receiver.tags and (hazard := _get_stdin_hazard(effect.detail)):
                check_call_sink(call, hazard, call.get_argument("0 input"))


def _get_process_arguments(call: CallSite) -> AbstractValue | None:
    if call.dotted_name in sinks.PROCESS_CALLS:
        return call.get_argument("0 args command")
    if call.dotted_name in sinks.EXEC_CALLS:
        arguments = call.positional[call.method.startswith("spawn") :]
        parts = [part for value in arguments for part in value.items or (value,)]
        return combine_values(parts)._replace(items=tuple(parts))
    return None


def get_executed_command(call: CallSite) -> AbstractValue | None:
    """Return the command that call runs, with or without a shell, or None."""
    if call.method not in _PROCESS_METHODS:
        return None
    if any(sink.hazard is h.SHELL for sink in sinks.SINKS.get_all(call.dotted_name)):
        return call.get_argument("0 cmd command")
    return _get_process_arguments(call)


def format_command_line(command: AbstractValue) -> str:
    """Return the known text of command, with its arguments joined by spaces."""
    return " ".join(
        str(p.constant) if p.int_constants and p.is_constant else p.text for p in command.items or (command,)
    )


def _get_stdin_hazard(command: str) -> h.Hazard | None:
    """Return the hazard of standard input if command is an interpreter without a script, else None."""
    program, *options = command.split() or [""]
    has_no_script = all(option in ("-", "-s", "-e", "-i") for option in options)
    return sinks.INTERPRETERS.get(posixpath.basename(program)) if has_no_script else None


def _check_command(call: CallSite, command: AbstractValue) -> None:
    shell = call.keywords.get("shell")
    if shell is not None and not (shell.is_constant and not any(shell.constants)):
        check_call_sink(call, h.SHELL, command.items[0] if command.items else command)
        return
    if command.items is None:
        is_split = any(taint.access_path[-1:] == ("split()",) for taint in command.taints)
        first = (
            call.frame.refine_value(unpack_items(command)[0])
            if is_split or command.text == UNKNOWN_TEXT
            else AbstractValue()
        )
        check_call_sink(call, h.PROGRAM, first)
        return
    program, *arguments = command.items or (AbstractValue(),)
    check_call_sink(call, h.PROGRAM, program)
    name = posixpath.basename(program.text)
    if hazard := _get_stdin_hazard(format_command_line(command)):
        check_call_sink(call, hazard, call.get_argument("input"))
    if name == "sendmail":
        check_call_sink(call, h.HEADER, select_taints_with_traits(call.get_argument("input"), h.IN_HEADER))
    if name in ("awk", "sed"):
        script = next((a for a in arguments if not a.text.startswith("-")), AbstractValue())
        check_call_sink(call, h.SHELL, select_taints_with_traits(script, h.HAS_PREFIX))
    if name in ("curl", "wget"):
        urls = frozenset(
            t for t in combine_values(arguments).taints if URL_KEYWORDS.search(split_identifier_words(t.name))
        )
        check_call_sink(call, h.HOST, AbstractValue(taints=urls))
    for previous_argument, argument in zip(command.items, arguments, strict=False):
        if previous_argument.text == "--":
            break
        if previous_argument.text in sinks.SCRIPT_OPTIONS and (hazard := _get_interpreter_hazard(command)):
            check_call_sink(call, hazard, argument)
        elif previous_argument.text == "--xpath":
            check_call_sink(call, h.XPATH, argument)
        elif name == "ssh" and argument is arguments[-1] and len(arguments) > 1:
            check_call_sink(call, h.SHELL, argument)
        elif name in sinks.FILE_PROGRAMS and argument.text.startswith("/"):
            check_call_sink(call, h.PATH, argument)
        elif not previous_argument.text.startswith("-"):
            injects_multiple_options = name in sinks.MULTI_OPTION_EXEC_PROGRAMS and any(
                "split()" in t.access_path for t in argument.taints
            )
            check_call_sink(
                call,
                h.OPTION,
                argument,
                is_note=not injects_multiple_options and name not in sinks.SINGLE_OPTION_EXEC_PROGRAMS,
            )


def _check_remote_command(call: CallSite, command: AbstractValue) -> None:
    """Check a command passed to a container or remote host client of any class."""
    if command.items is not None and _get_interpreter_hazard(command):
        _check_command(call, command)
    elif _COMMAND_LINE.match(command.text) and call.method != "exec_run":
        check_call_sink(call, h.SHELL, command)


def _get_interpreter_hazard(command: AbstractValue) -> h.Hazard | None:
    names = (
        posixpath.basename(text)
        for part in command.items or ()
        for text in (part.text, *part.string_constants)
    )
    return next((sinks.INTERPRETERS[name] for name in names if name in sinks.INTERPRETERS), None)
