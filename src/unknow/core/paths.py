"""The path types of options, and their normalization."""

from collections.abc import Sequence
from os import PathLike
from os.path import realpath
from pathlib import Path

from unknow.core.config import ensure_list

type PathChoice = str | PathLike[str]
type Paths = PathChoice | Sequence[PathChoice]


def list_distinct_paths(paths: Paths) -> list[Path]:
    """Remove exact duplicates from paths, without accessing the file system.

    Args:
        paths: One path or a sequence of paths.

    Returns:
        The first occurrence of each path, in order.
    """
    return list(dict.fromkeys(map(Path, ensure_list(paths))))


def list_unique_paths(paths: Paths | None) -> list[Path]:
    """Remove paths that resolve to the same location as an earlier one.

    Args:
        paths: One path, a sequence of paths, or None for no paths.

    Returns:
        The remaining paths in order, unresolved.
    """
    by_location: dict[str, Path] = {}
    for path in list_distinct_paths(() if paths is None else paths):
        by_location.setdefault(realpath(path), path)
    return list(by_location.values())


def stringify_path[T](value: T | PathLike[str]) -> T | str:
    """Convert a path object to an absolute path, which cannot be mistaken for a hub name.

    Args:
        value: An option's value.

    Returns:
        The absolute path as a string if `value` is a path object, otherwise `value` unchanged.
    """
    return str(Path(value).absolute()) if isinstance(value, PathLike) else value
