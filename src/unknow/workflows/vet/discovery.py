"""Discover the Python modules under the given paths, and the code files that cannot be checked."""

import ast
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from unknow.code_analysis.modules import MAX_SOURCE_BYTES, Module, parse_module
from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_file
from unknow.workflows.vet.dependencies import DependencyChecker
from unknow.workflows.vet.file_types import (
    HEADER_BYTES,
    describe_unsupported_code,
    is_build_script,
    is_ci_file,
    is_documentation_asset,
    is_python_source,
)
from unknow.workflows.vet.launchers import LauncherChecker, is_launcher_candidate

MAX_TOTAL_BYTES = 64 * 1024**2
_EXTERNAL_LINK_REASON = "a symbolic link that leaves the directory"
_UNCHECKED_HASH_FLAGS = (1).to_bytes(4, "little")
_VENV_ENTRIES = frozenset(
    "pyvenv.cfg CACHEDIR.TAG bin Scripts lib lib64 Lib include Include share etc man log tmp".split()
)
_METADATA_DIRECTORIES = (".git", ".mypy_cache", ".pytest_cache", ".ruff_cache")
_ENVIRONMENT_PARENTS = (".tox", ".nox", ".direnv")


def read_modules(roots: Sequence[Path]) -> dict[Path, Module | str]:
    """Map each code file under roots to its parsed module, or to the reason why it cannot be checked.

    Raises:
        UnknowError: If a root does not exist, no code is found, or the source exceeds MAX_TOTAL_BYTES.
    """
    discovered_files: dict[str, tuple[Path, str]] = {}
    config_paths: list[Path] = []
    for root in roots:
        if not (exists(root) or root.is_symlink()):
            raise UnknowError(f"{root}: no such file or directory.")
        for path, skip_reason in _iter_code_files(root, config_paths) if root.is_dir() else [(root, "")]:
            discovered_files.setdefault(os.path.abspath(path), (path, skip_reason))  # noqa: PTH100
    modules: dict[Path, Module | str] = {}
    total_bytes = 0
    for absolute_path, (path, skip_reason) in discovered_files.items():
        try:
            data = _read_source_bytes(path, skip_reason)
            total_bytes += len(data)
            modules[path] = _parse_source_file(data, Path(absolute_path))
        except OSError as error:
            modules[path] = f"cannot be read: {error.strerror}"
        except UnknowError as error:
            modules[path] = str(error)
        if total_bytes > MAX_TOTAL_BYTES:
            raise UnknowError(
                f"More than {MAX_TOTAL_BYTES:,} bytes of source. Vet the directories separately."
            )
    modules |= _check_launchers(config_paths, modules)
    if not modules:
        raise UnknowError(f"No Python files found under {', '.join(map(str, roots))}.")
    return modules


def list_unchecked_dependencies(roots: Sequence[Path], entries: dict[Path, Module | str]) -> dict[Path, str]:
    """Find the files that the analyzed modules depend on, but that have no entry of their own.

    Args:
        roots: The paths that were given to `vet`.
        entries: The result of `read_modules`, after the analysis has recorded each module's commands.

    Returns:
        For each such file, the reason why it is listed.
    """
    modules = [module for module in entries.values() if isinstance(module, Module)]
    checker = DependencyChecker(roots, {path.resolve() for path in entries}, modules)
    reasons: dict[Path, str] = {}
    for module in modules:
        for path, reason in checker.find_unchecked_files(module):
            reasons.setdefault(path, reason)
    return reasons


def _check_launchers(config_paths: Sequence[Path], entries: dict[Path, Module | str]) -> dict[Path, str]:
    checked_paths = {path.resolve() for path, module in entries.items() if isinstance(module, Module)}
    checker = LauncherChecker(checked_paths, config_paths)
    reasons = {}
    for path in config_paths:
        try:
            reasons[path] = checker.describe_external_launch(path)
        except OSError as error:
            reasons[path] = f"cannot be read: {error.strerror}"
    return {path: reason for path, reason in reasons.items() if reason}


def _parse_source_file(data: bytes, path: Path) -> Module:
    if reason := describe_unsupported_code(path, data[:HEADER_BYTES]):
        raise UnknowError(reason)
    module = parse_module(data, path)
    # JSON, TOML, simple YAML and a list of requirements all parse as Python, and would pass.
    is_program = module.functions or any(map(module.get_nodes, (ast.Import, ast.ImportFrom, ast.Call)))
    if not is_python_source(path, data[:HEADER_BYTES]) and path.suffix != ".pyi" and not is_program:
        raise UnknowError("not Python source. Specify the server's .py files or their directory")
    return module


def _read_header(path: Path) -> bytes:
    if not is_file(path):
        return b""
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def _read_source_bytes(path: Path, skip_reason: str) -> bytes:
    if skip_reason:
        raise UnknowError(skip_reason)
    if not stat.S_ISREG(path.stat().st_mode):  # Reading a FIFO would block indefinitely.
        raise UnknowError("not a regular file")
    with path.open("rb") as file:
        return file.read(MAX_SOURCE_BYTES + 1)


def _iter_code_files(root: Path, config_paths: list[Path]) -> Iterator[tuple[Path, str]]:
    """Yield each code file with the reason why it cannot be checked, if any, and extend `config_paths`."""
    errors: list[OSError] = []
    resolved_root = root.resolve()
    for directory, directory_names, file_names in os.walk(root, onerror=errors.append):
        subdirectories = [Path(directory, name) for name in sorted(directory_names)]
        directory_names.clear()
        for path in (Path(directory, name) for name in sorted(file_names)):
            try:
                header, relative_path = _read_header(path), path.relative_to(root)
                if is_python_source(path, header):
                    yield path, _EXTERNAL_LINK_REASON if _is_external_link(path, resolved_root) else ""
                elif reason := describe_unsupported_code(path, header):
                    if not (
                        is_documentation_asset(relative_path)
                        or is_ci_file(relative_path)
                        or is_build_script(relative_path, header)
                    ):
                        yield path, reason
                elif header and is_launcher_candidate(relative_path):
                    config_paths.append(path)
            except OSError, UnknowError:
                yield path, ""  # Reading it again reports the cause.
        for path in subdirectories:
            if path.name == "__pycache__":
                yield from _find_unchecked_bytecode(path)
            elif path.name == "node_modules":
                yield path, "JavaScript packages; only Python is checked"
            elif _is_skipped_directory(path):
                continue
            elif _is_external_link(path, resolved_root):
                yield path, _EXTERNAL_LINK_REASON
            else:
                directory_names.append(path.name)
    for error in errors:
        yield Path(error.filename), f"cannot be listed: {error.strerror}"


def _is_external_link(path: Path, root: Path) -> bool:
    return path.is_symlink() and not Path(os.path.realpath(path)).is_relative_to(root)


def _find_unchecked_bytecode(cache_directory: Path) -> Iterator[tuple[Path, str]]:
    """Yield the hash-based `.pyc` files that Python loads without comparing them with their source."""
    for path in sorted(cache_directory.glob("*.pyc")):
        with suppress(OSError, UnknowError):
            if _read_header(path)[4:8] == _UNCHECKED_HASH_FLAGS:
                yield path, "compiled code that Python runs instead of the source. Delete it"


def _has_site_packages(directory: Path) -> bool:
    return any(directory.glob("lib/*/site-packages")) or (directory / "Lib/site-packages").is_dir()


def _is_skipped_directory(directory: Path) -> bool:
    if os.path.lexists(directory / "conda-meta/history"):
        return _has_site_packages(directory)
    if not os.path.lexists(directory / "pyvenv.cfg"):
        return directory.name in _METADATA_DIRECTORIES
    if directory.name.lstrip(".") in ("venv", "env") or directory.parent.name in _ENVIRONMENT_PARENTS:
        return True
    # Under any other name, a `pyvenv.cfg` alone must not hide a source directory.
    return _has_site_packages(directory) and all(
        path.name in _VENV_ENTRIES for path in directory.glob("[!.]*")
    )
