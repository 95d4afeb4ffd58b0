"""Parse command lines, and identify those that run code other than Python source."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from unknow.workflows.vet.file_types import has_unsupported_suffix

_PACKAGE_RUNNER = re.compile(
    r"(?:^|[\s/\\;&|])(npx|pnpx|bunx|uvx|(?:pnpm|yarn) dlx|npm exec|pipx run|uv tool run|deno run)"
    r"(?:\.cmd|\.exe)?(?:\s|$)"
)
_SHELL_OPERATORS = frozenset(["&&", "||", ";", "|", "&"])
_SHELLS = frozenset("sh bash dash ash zsh ksh fish cmd powershell pwsh".split())
_SHELL_COMMAND_OPTION = re.compile(r"-[a-z]{0,3}c|/c|-command", re.IGNORECASE)
# Programs that run their remaining arguments, with the number of operands that precede those.
_WRAPPER_OPERAND_COUNTS = {
    **dict.fromkeys("tini tini-static dumb-init catatonit env exec nohup nice setsid stdbuf sudo".split(), 0),
    **dict.fromkeys("gosu su-exec timeout".split(), 1),
}
_WRAPPER_OPTIONS_WITH_VALUE = frozenset("-u -n -k -p --user --rewrite".split())
_RUNTIMES = frozenset(
    "node nodejs deno bun tsx ts-node ruby perl php java dotnet mono lua luajit julia Rscript elixir "
    "osascript wasmtime wasmer".split()
)
_RUN_SUBCOMMANDS = {
    **dict.fromkeys(
        "docker podman nerdctl docker-compose podman-compose apptainer singularity".split(),
        frozenset("run exec start up".split()),
    ),
    **dict.fromkeys("npm pnpm yarn".split(), frozenset("run run-script start dev serve exec x".split())),
    **dict.fromkeys("go cargo swift bundle mix nix".split(), frozenset(["run", "exec"])),
}
_INFORMATION_OPTIONS = frozenset("--version -version -v -V --help -h --info".split())
_SYSTEM_DIRECTORY = re.compile(
    r"(?:/usr(?:/local)?|/opt/homebrew|/snap)?/s?bin/|[A-Za-z]:/(?:Windows|Program)"
)
_MCP_PROGRAM = re.compile(r"mcp[-_].+|.+[-_]mcp(?:[-_].+)?")


def find_package_runner(command: str) -> str:
    """Return the program in `command` that downloads and runs a package, such as `npx`, or ""."""
    match = _PACKAGE_RUNNER.search(command)
    return match[1] if match else ""


def get_program_name(word: str) -> str:
    """Return the last component of the path `word`, without an `.exe` suffix."""
    return PurePosixPath(word.replace("\\", "/")).name.removesuffix(".exe")


def is_non_python_runtime(program: str) -> bool:
    """Return whether `program` is another language's runtime or package manager, or a container engine."""
    return program.rstrip("0123456789.") in _RUNTIMES or program.removesuffix(".cmd") in _RUN_SUBCOMMANDS


def split_command_line(text: str) -> list[str]:
    """Split `text` into shell operators and unquoted words. Unlike `shlex`, accept unbalanced quotes."""
    words = re.findall(r"&&|\|\||[;|]|(?:[^\s;|&]|&(?!&))+", text.strip().replace("\n", ";"))
    return [word.strip("\"'") for word in words]


def iter_simple_commands(command: Sequence[str]) -> Iterator[list[str]]:
    """Split a command at shell operators, and remove wrappers such as `tini --`, `env A=1` and `sh -c`.

    Args:
        command: The program and its arguments.

    Yields:
        Each non-empty command, starting with the program that it runs.
    """
    pending = list(reversed(command))
    words: list[str] = []
    while pending:
        word = pending.pop()
        name = get_program_name(word)
        if word in _SHELL_OPERATORS:
            if words:
                yield words
            words = []
        elif words:
            words.append(word)
        elif name in _WRAPPER_OPERAND_COUNTS:
            while pending and pending[-1].startswith("-"):
                if pending.pop() in _WRAPPER_OPTIONS_WITH_VALUE:
                    del pending[-1:]
            del pending[max(0, len(pending) - _WRAPPER_OPERAND_COUNTS[name]) :]
        elif name in _SHELLS and len(pending) > 1 and _SHELL_COMMAND_OPTION.fullmatch(pending[-1]):
            pending[-2:] = reversed(split_command_line(pending[-2]))
        elif word and not re.match(r"\w+=", word):
            words.append(word)
    if words:
        yield words


def find_non_python_code(command: Sequence[str]) -> str:
    """Identify the package, container, script or executable that one command runs.

    Installed utilities such as `git` are trusted, as installed libraries are.

    Args:
        command: An item of `iter_simple_commands`, with a NUL character for each unknown substring.

    Returns:
        The program and its script, or "" for a Python interpreter, a Python script or a utility. Other
        arguments are omitted, since they may contain credentials.
    """
    program, *arguments = command
    name, path = get_program_name(program), program.replace("\\", "/")
    if runner := find_package_runner(" ".join(command)):
        return runner
    if arguments and _INFORMATION_OPTIONS.issuperset(arguments):
        return ""
    operands = [word for word in arguments if not word.startswith("-")]
    script = next((word for word in operands if has_unsupported_suffix(word) and "://" not in word), "")
    if subcommands := _RUN_SUBCOMMANDS.get(name.removesuffix(".cmd")):
        return next((f"{name} {word}" for word in operands if word in subcommands), "")
    if is_non_python_runtime(name) or (name in _SHELLS and operands):
        return f"{name} {script}".strip()
    if name == "\0":
        return script if operands[:1] == [script] else ""
    if re.fullmatch(r"(?:python|pypy|pip)[\d.]*|.*\.pyw?", name):
        return ""
    is_local_executable = "/" in path and not _SYSTEM_DIRECTORY.match(path)
    return name if is_local_executable or has_unsupported_suffix(name) or _MCP_PROGRAM.fullmatch(name) else ""
