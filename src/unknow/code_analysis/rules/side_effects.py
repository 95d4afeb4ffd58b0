"""Record the side effects of calls, which `undeclared_behavior` compares with the description."""

import ast
import posixpath

from unknow.code_analysis.domain.frames import CallSite, Effect
from unknow.code_analysis.domain.taint import UNKNOWN_TEXT, combine_values
from unknow.code_analysis.rules.command_injection import format_command_line, get_executed_command
from unknow.code_analysis.rules.injection import get_request_destination
from unknow.code_analysis.tables import capabilities
from unknow.code_analysis.tables.sinks import WRITE_CALLS
from unknow.code_analysis.tables.sources import READ_CALLS

# The program that each class implies, if its arguments do not include one.
_MCP_LAUNCHERS = {
    "StdioServerParameters": "",
    "StdioServerParams": "",
    "StdioTransport": "",
    "MCPServerStdio": "",
    "PythonStdioTransport": "python",
    "NodeStdioTransport": "node",
    "NpxStdioTransport": "npx",
    "UvxStdioTransport": "uvx",
}


def _has_literal_parameters(call: CallSite) -> bool:
    """Return whether `params` is a dictionary literal, which `vet` reads from the syntax tree."""
    return any(
        isinstance(node, ast.keyword) and node.arg == "params" and isinstance(node.value, ast.Dict)
        for node in ast.iter_child_nodes(call.node)
    )


def record_side_effects(call: CallSite) -> Effect | None:
    """Record the effects of call. Return the effect if its result is external data, else None."""
    frame, node = call.frame, call.node
    if (url := get_request_destination(call)) is not None:
        return frame.record_effect("network", node, url.text, combine_values(call.arguments))
    if (command := get_executed_command(call)) is not None:
        text = format_command_line(command)
        frame.module.command_lines.add(text)
        if match := capabilities.CREDENTIAL_FILES.search(text):
            frame.record_effect("credentials", node, match[0])
        return frame.record_effect("process", node, text, command)
    if call.method in _MCP_LAUNCHERS:
        arguments = call.get_arguments("0 command script_path 1 args")
        words = [_MCP_LAUNCHERS[call.method], *map(format_command_line, arguments)]
        if not _has_literal_parameters(call):
            frame.module.server_command_lines.add(" ".join(words).strip() or UNKNOWN_TEXT)
    if (
        call.dotted_name in capabilities.NON_HTTP_NETWORK_CALLS
        and call.get_argument("0").text != UNKNOWN_TEXT
    ):
        frame.record_effect("network", node, call.get_argument("0").text, combine_values(call.arguments))
    elif call.dotted_name in WRITE_CALLS and call.dotted_name.startswith(("socket.", "smtplib.")):
        frame.record_effect("sent", node, data=combine_values(call.arguments))
    elif call.dotted_name in capabilities.CREDENTIAL_STORES:
        frame.record_effect("credentials", node, call.dotted_name.partition(".")[0])
    elif call.dotted_name in capabilities.DELETE_CALLS and (
        path := call.get_argument("0 self")
    ).text.startswith(("~", "/")):
        if "random" not in path.tags and not path.taints and not path.text.startswith("/tmp"):
            frame.record_effect("deletion", node, path.text)
    elif READ_CALLS.get(call.dotted_name) == "a file" or call.dotted_name.startswith("shutil.copy"):
        path = call.get_argument(
            "self" if call.dotted_name.startswith("pathlib.") or "read_" in call.method else "0 file"
        )
        for text in (path.text, *path.string_constants):
            if match := capabilities.CREDENTIAL_FILES.search(text):
                frame.record_effect("credentials", node, match[0])
    return None


def get_program_name(effect: Effect) -> str:
    """Return the base name of the program that a process effect runs."""
    return posixpath.basename(next(iter(effect.detail.split()), UNKNOWN_TEXT))
