"""Detect temporary files whose path another user can create first."""

import ast
import posixpath
import re
from itertools import pairwise

from unknow.code_analysis.domain.frames import CallSite, Effect, Frame
from unknow.code_analysis.domain.taint import AbstractValue
from unknow.code_analysis.modules import get_parent, iter_ancestors
from unknow.code_analysis.rules.command_injection import format_command_line, get_executed_command
from unknow.code_analysis.rules.file_system import get_written_path
from unknow.code_analysis.tables.name_patterns import make_name_set

_SHARED_DIRECTORY = re.compile(r"/(?:var/)?tmp/|/dev/shm/|[A-Z]:\\+(?:Windows\\+)?Temp\b", re.IGNORECASE)
_REDIRECTION = re.compile(r"(?:>|\btee|\s-o|--output=?) *['\"]?(?:/var)?/tmp/")
_WRITE_METHOD = re.compile(
    r"(?:^|_)(?:save|dump|export|download|to_)|\w+write|write_|^bind$|FileHandler$|FileLock$|screenshot"
)
_NON_WRITING_PROGRAMS = frozenset("cat ls rm du df grep find tail head stat wc test file".split())
_REMOVE_CALLS = make_name_set("os.{remove,unlink} pathlib.*.unlink")
_RACE_MESSAGE = "Another user can create the file before it is opened."


def check_call(call: CallSite) -> None:
    """Report a predictable or already released temporary path that call writes to."""
    if (path := get_written_path(call)) is not None:
        _check_shared_directory(call, path)
        released = (e for e in call.frame.effects if e.kind == "released" and e.detail in path.tags)
        if "random" in path.tags and any(effect.line < call.node.lineno for effect in released):
            call.report_finding("temporary-file", 377, _RACE_MESSAGE)
    elif call.method in ("mkdir", "makedirs"):
        # Otherwise an existing directory raises an error, which is safe.
        if call.get_argument("exist_ok").constant or isinstance(
            get_parent(get_parent(call.node) or call.node), ast.If | ast.Try
        ):
            _check_shared_directory(
                call, call.get_argument("self" if call.dotted_name.startswith("pathlib.") else "0")
            )
    elif call.dotted_name in ("os.tempnam", "os.tmpnam") or _keeps_only_name(call):
        call.report_finding("temporary-file", 377, _RACE_MESSAGE)
    elif call.dotted_name in _REMOVE_CALLS or call.method == "close":
        if not any(
            isinstance(ancestor, ast.If | ast.ExceptHandler) for ancestor in iter_ancestors(call.node)
        ):
            record_file_release(
                call.frame, call.node, call.get_argument("0 self"), is_closed=call.method == "close"
            )
    elif (command := get_executed_command(call)) is not None:
        _check_command(call, command)
    elif _WRITE_METHOD.search(call.method) and call.method not in ("dumps", "write_text", "write_bytes"):
        for argument in call.arguments:
            _check_shared_directory(call, argument)


def record_file_release(
    frame: Frame, node: ast.expr | ast.stmt, file: AbstractValue, *, is_closed: bool
) -> None:
    """Record that a temporary file is deleted, after which any user can claim its name."""
    if not is_closed or "removed-on-close" in file.tags:
        for tag in (tag for tag in file.tags if tag.startswith("temporary:")):
            frame.effects.add(Effect("released", frame.module, node.end_lineno or node.lineno, tag))


def _check_command(call: CallSite, command: AbstractValue) -> None:
    if "random" not in command.tags and _REDIRECTION.search(format_command_line(command)):
        _report_predictable_path(call)
    elif command.items and posixpath.basename(command.items[0].text) not in _NON_WRITING_PROGRAMS:
        for previous_argument, argument in pairwise(command.items):
            if previous_argument.text not in ("-i", "-in", "--input"):
                _check_shared_directory(call, argument)


def _keeps_only_name(call: CallSite) -> bool:
    if call.dotted_name != "tempfile.NamedTemporaryFile" or call.get_argument("delete").constant is False:
        return False
    ancestor = get_parent(call.node)
    if isinstance(ancestor, ast.withitem):
        body = getattr(get_parent(ancestor), "body", [])
        ancestor = getattr(body[0], "value", None) if len(body) == 1 else None
    return getattr(ancestor, "attr", "") == "name"


def _check_shared_directory(call: CallSite, path: AbstractValue) -> None:
    if "random" not in path.tags and any(map(_SHARED_DIRECTORY.match, (path.text, *path.string_constants))):
        _report_predictable_path(call)


def _report_predictable_path(call: CallSite) -> None:
    message = "The file has a predictable name in a shared directory, which allows a symlink attack."
    call.report_finding("temporary-file", 377, message)
