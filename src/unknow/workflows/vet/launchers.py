"""Find launcher configurations and commands that start code other than the checked Python files."""

import json
import re
import shlex
import tomllib
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

lazy import yaml

from unknow.code_analysis.modules import MAX_SOURCE_BYTES
from unknow.workflows.vet.file_types import is_ci_file
from unknow.workflows.vet.processes import (
    find_non_python_code,
    find_package_runner,
    get_program_name,
    is_non_python_runtime,
    iter_simple_commands,
    split_command_line,
)

_CONFIG_SUFFIXES = (".json", ".jsonc", ".json5", ".yaml", ".yml", ".toml")
_SERVER_KEYS = frozenset("mcpServers mcp_servers context_servers mcp_config mcp servers".split())
_SERVER_MARKERS = (b"mcpServers", b"mcp_servers", b"context_servers", b"mcp_config", b"commandFunction")
# One pattern per key: a literal prefix makes the search of large data files fast.
_LAUNCH_KEY_PATTERNS = [
    re.compile(key + rb"""["']?\s*[:=]""")
    for key in (b"command", b"entrypoint", b"registry_?[tT]ype", b"image", b"tools", b"function")
]
_JSON_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_JSON_COMMENT = re.compile(_JSON_STRING + r"|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_JSON_TRAILING_COMMA = re.compile(_JSON_STRING + r"|,(?=\s*[]}])")
_SHELL_BUILTINS = ("cd", "echo", "export", "set", "sleep", "mkdir")
_PYTHON_LAUNCHER = re.compile(
    r"(?:python|pypy)[\d.]*|py|uvx?|poetry|pipenv|pdm|hatch|run|dev|exec|env|\0|[A-Z_]+=.*"
    r"|uvicorn|gunicorn|hypercorn|fastapi|flask|streamlit|fastmcp|mcp|pytest"
)
_OPTIONS_WITH_VALUE = frozenset(
    "--directory --project --with --python --env-file --extra --group --host --port --bind --workers "
    "--worker-class --transport -b -w -k -p -X -W".split()
)
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1", "0.0.0.0")


def is_launcher_candidate(relative_path: Path) -> bool:
    """Return whether `relative_path` is the name of a file that can configure a server's command."""
    if is_ci_file(relative_path):
        return relative_path.suffix.lower() in _CONFIG_SUFFIXES and (
            _has_mcp_name(relative_path) or relative_path.name == "devcontainer.json"
        )
    return (
        relative_path.suffix.lower() in _CONFIG_SUFFIXES
        or relative_path.name == "Procfile"
        or _is_dockerfile(relative_path)
    )


class LauncherChecker:
    """Compares the commands in launcher configurations with the checked Python files.

    Args:
        checked_paths: The resolved paths of the Python files that are analyzed.
        config_paths: The candidate configurations. A `pyproject.toml` among them declares console scripts.
    """

    def __init__(self, checked_paths: Collection[Path], config_paths: Sequence[Path]) -> None:
        self._checked_paths = checked_paths
        self._file_names = {path.name for path in checked_paths}
        self._module_names: set[str] = set()
        for path in checked_paths:
            parts = (
                path.parent.parts
                if path.stem in ("__init__", "__main__")
                else (*path.parent.parts, path.stem)
            )
            self._module_names.update(".".join(parts[index:]) for index in range(1, len(parts)))
        self._script_names: set[str] = set()
        for path in config_paths:
            if path.name == "pyproject.toml":
                with suppress(OSError, ValueError):
                    self._add_console_scripts(_parse_config(path, _read_config(path)))

    def describe_external_launch(self, path: Path) -> str:
        """Return why the configuration at `path` starts unchecked code, or "" if it starts none.

        Raises:
            OSError: If `path` cannot be read.
        """
        data = _read_config(path)
        is_mcp_config = _has_mcp_name(path) or any(key in data for key in _SERVER_MARKERS)
        is_manifest = path.name in ("package.json", "pyproject.toml")
        try:
            if path.suffix.lower() not in _CONFIG_SUFFIXES:
                commands = _parse_process_file(path, data.decode(errors="replace"))
                targets = [self.find_external_target(command, path.parent) for command in commands]
            elif is_mcp_config or is_manifest or any(key.search(data) for key in _LAUNCH_KEY_PATTERNS):
                targets = list(self._find_config_targets(_parse_config(path, data), path, is_mcp_config))
            else:
                return ""
        except ValueError:
            is_launcher = is_mcp_config or path.suffix.lower() not in _CONFIG_SUFFIXES
            return "a launcher configuration that cannot be parsed" if is_launcher else ""
        names = ", ".join(f"`{target}`" for target in dict.fromkeys(targets) if target)
        return f"a launcher configuration that starts {names}, which is not checked" if names else ""

    def _add_console_scripts(self, config: Any) -> None:
        for name, entry_point in _get_console_scripts(config).items():
            if str(entry_point).partition(":")[0].strip() in self._module_names:
                self._script_names.add(name)

    def _find_config_targets(self, config: Any, path: Path, is_mcp_config: bool) -> Iterator[str]:
        if path.name == "pyproject.toml":
            scripts = _get_console_scripts(config)
            yield from (str(target) for name, target in scripts.items() if name not in self._script_names)
        if path.name == "package.json":
            yield from self._find_npm_targets(config, path.parent)
        for document in config if isinstance(config, list) else [config]:
            yield from self._find_agent_targets(document, path.parent)
            if "compose" in path.name:
                yield from _find_compose_targets(document)
        for table, is_server in _iter_tables(config):
            command = [*_split_command(table.get(key)) for key in ("entrypoint", "command", "args")]
            if "command" in table and (is_server or is_mcp_config):
                yield self.find_external_target(command, path.parent)
            elif "command" in table or "entrypoint" in table:
                yield find_package_runner(" ".join(command))
            elif isinstance(function := table.get("commandFunction"), str):  # Smithery: JavaScript in YAML.
                source = re.search(r"\bcommand\W*?:(.*?)(?:\]|\benv\b|$)", function, re.DOTALL)
                words = re.findall(r"""["'`]([^"'`]+)["'`]""", source[1]) if source else []
                yield self.find_external_target(words or ["commandFunction"], path.parent)
            elif registry := table.get("registryType") or table.get("registry_type"):
                package = str(table.get("identifier"))
                is_local = package in self._script_names or package.replace("-", "_") in self._module_names
                yield "" if registry == "pypi" and is_local else package
            elif is_server and is_mcp_config and (url := table.get("url") or table.get("serverUrl")):
                yield _find_remote_host(str(url))

    def _find_npm_targets(self, manifest: Any, directory: Path) -> Iterator[str]:
        if start := _get_table(manifest, "scripts").get("start"):
            yield self.find_external_target(_split_command(start), directory)
        executables = _get_table(manifest).get("bin") or _get_table(manifest, "directories").get("bin")
        for executable in executables.values() if isinstance(executables, dict) else [executables]:
            if executable and (directory / str(executable)).resolve() not in self._checked_paths:
                yield str(executable)
        if any("modelcontextprotocol" in name for name in _get_table(manifest, "dependencies")):
            yield str(manifest.get("main", "an npm package"))

    def _find_agent_targets(self, config: Any, directory: Path) -> Iterator[str]:
        """Yield the unchecked MCP servers and Python files of an `unknow` agent file."""
        agent = _get_table(config)
        tools = agent.get("tools")
        for entry in map(_get_table, [agent, *tools] if isinstance(tools, list) else [agent]):
            server = entry.get("mcp") if entry is not agent else None
            if isinstance(server, list):
                yield self.find_external_target(_split_command(server), directory / str(entry.get("cwd", "")))
            elif isinstance(server, str):
                yield _find_remote_host(server)
            for key in ("function", "python", "sandboxed"):
                file_name = str(entry.get(key)).rpartition(":")[0]
                if file_name.endswith(".py") and (directory / file_name).resolve() not in self._checked_paths:
                    yield file_name

    def find_external_target(self, command: Sequence[str], directory: Path) -> str:
        """Find what a server's start command runs besides the checked files.

        Args:
            command: The program and its arguments, with a NUL character for each unknown substring.
            directory: The directory against which relative paths are resolved.

        Returns:
            The first program, script or module that is not checked, or "".
        """
        targets = (
            self._find_program_target(words, directory)
            for words in iter_simple_commands(command)
            if words[0] not in _SHELL_BUILTINS
        )
        return next(filter(None, targets), "")

    def _find_program_target(self, command: Sequence[str], directory: Path) -> str:
        is_local_package = ("--from", ".") in pairwise(command)
        if not is_local_package and (runner := find_package_runner(" ".join(command))):
            return runner
        if is_non_python_runtime(program := get_program_name(command[0])):
            return find_non_python_code(command) or program
        words = iter(command)
        for word in words:
            name = get_program_name(word)
            if word in _OPTIONS_WITH_VALUE or word == "--from":
                next(words, None)
            elif word == "-c":
                return "inline code"
            elif not word.startswith("-") and not _PYTHON_LAUNCHER.fullmatch(name):
                return "" if self._is_checked(word, name, directory) else name or word
        return "\0" if "\0" in command else ""

    def _is_checked(self, word: str, name: str, directory: Path) -> bool:
        name = name.partition(":")[0]
        if name in self._script_names or word.partition(":")[0] in self._module_names:
            return True
        if (directory / word).is_file():
            return (directory / word).resolve() in self._checked_paths
        # Example configurations and container images use a path that does not exist on this machine.
        return name in self._file_names and "://" not in word


def _find_remote_host(url: str) -> str:
    host = urlsplit(url).hostname or "a remote server"
    return "" if host in _LOOPBACK_HOSTS else host


def _find_compose_targets(config: Any) -> Iterator[str]:
    """Yield the MCP images and the non-Python commands of the services in a Compose file."""
    for service in map(_get_table, _get_table(config, "services").values()):
        image = str(service.get("image", ""))
        if "build" not in service and "mcp" in re.split(r"[\W_]", image):
            yield image
        command = [*_split_command(service.get(key)) for key in ("entrypoint", "command")]
        yield from map(find_non_python_code, iter_simple_commands(command))


def _has_mcp_name(path: Path) -> bool:
    return "mcp" in re.split(r"[\W_]", path.name.lower())


def _is_dockerfile(path: Path) -> bool:
    name_parts = set(path.name.lower().split("."))
    return bool(name_parts & {"dockerfile", "containerfile"}) and "dockerignore" not in name_parts


def _read_config(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_SOURCE_BYTES + 1)


def _parse_config(path: Path, data: bytes) -> Any:
    """Raise ValueError if `data` is malformed or exceeds `MAX_SOURCE_BYTES`."""
    if len(data) > MAX_SOURCE_BYTES:
        raise ValueError(f"{path} exceeds {MAX_SOURCE_BYTES} bytes")
    try:
        match path.suffix.lower():
            case ".toml":
                return tomllib.loads(data.decode())
            case ".yaml" | ".yml":
                return list(yaml.safe_load_all(data))
        # Editors accept comments and trailing commas in their JSON files.
        text = _JSON_COMMENT.sub(r"\1", data.decode(json.detect_encoding(data)))
        return json.loads(_JSON_TRAILING_COMMA.sub(r"\1", text))
    except (yaml.YAMLError, RecursionError) as error:
        raise ValueError(f"{path} cannot be parsed") from error


def _parse_process_file(path: Path, text: str) -> list[list[str]]:
    """Return the commands of a Procfile, or the start command of a Dockerfile."""
    text = re.sub(r"\\\r?\n", " ", text)
    if path.name == "Procfile":
        return [shlex.split(command) for command in re.findall(r"^[\w-]+:(.*)", text, re.MULTILINE)]
    instructions = re.findall(r"^[ \t]*(ENTRYPOINT|CMD)[ \t]+(.*)", text, re.MULTILINE | re.IGNORECASE)
    arguments = {
        name.upper(): _split_command(json.loads(value) if value.startswith("[") else value)
        for name, value in instructions
    }
    return [[*arguments.get("ENTRYPOINT", ()), *arguments.get("CMD", ())]]


def _split_command(value: Any) -> list[str]:
    if isinstance(value, dict):  # Zed: {"path": ..., "args": [...]}.
        value = [value.get("path"), *args] if isinstance(args := value.get("args", []), list) else []
    if isinstance(value, list):
        return [str(word) for word in value if isinstance(word, str | int | float)]
    return split_command_line(value) if isinstance(value, str) else []


def _get_table(config: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        config = config.get(key) if isinstance(config, dict) else None
    return config if isinstance(config, dict) else {}


def _get_console_scripts(config: Any) -> dict[str, Any]:
    return _get_table(config, "project", "scripts") | _get_table(config, "tool", "poetry", "scripts")


def _iter_tables(config: Any) -> Iterator[tuple[dict[Any, Any], bool]]:
    """Yield each nested mapping once, and whether it lies under a key that lists MCP servers."""
    pending = [(config, False)]
    visited_ids: set[int] = set()  # YAML aliases can repeat a node or form a cycle.
    while pending:
        node, is_server = pending.pop()
        if not isinstance(node, dict | list) or id(node) in visited_ids:
            continue
        visited_ids.add(id(node))
        if isinstance(node, dict):
            yield node, is_server
            pending += ((value, is_server or key in _SERVER_KEYS) for key, value in node.items())
        else:
            pending += ((value, is_server) for value in node)
