"""Record and restore an agent's symlinks, so that a rollback never writes through a changed one."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.core.output import fsync_path
from unknow.workflows.results import FrozenModel


class Symlink(FrozenModel):
    """A symlink in a snapshot. `target` is its literal content."""

    target: str
    end: str
    """The fully resolved path: relative to the agent's directory if inside it, and otherwise absolute."""


def _resolve_to_path_key(path: Path, agent_directory: Path) -> str:
    resolved_path, resolved_directory = path.resolve(), agent_directory.resolve()
    return str(
        resolved_path.relative_to(resolved_directory)
        if resolved_path.is_relative_to(resolved_directory)
        else resolved_path
    )


def expand_with_parents(path_keys: Iterable[str]) -> set[str]:
    """Return path_keys together with all their parent directories."""
    return {
        str(path) for path_key in path_keys for path in (Path(path_key), *Path(path_key).parents) if path.name
    }


def find_symlinks(path_keys: Iterable[str], agent_directory: Path) -> dict[str, Symlink]:
    """Return the symlinks among path_keys and their parent directories, by path key."""
    return {
        path_key: Symlink(
            target=str((agent_directory / path_key).readlink()),
            end=_resolve_to_path_key(agent_directory / path_key, agent_directory),
        )
        for path_key in sorted(expand_with_parents(path_keys))
        if (agent_directory / path_key).is_symlink()
    }


def find_changed_symlinks(
    target_links: Mapping[str, Symlink], live_links: Mapping[str, Symlink], candidate_keys: set[str]
) -> list[str]:
    """Return the outermost of candidate_keys whose symlink was added, removed or retargeted."""

    def get_resolved_path(links: Mapping[str, Symlink], path_key: str) -> str | None:
        return links[path_key].end if path_key in links else None

    changed_keys = {
        path_key
        for path_key in candidate_keys & {*target_links, *live_links}
        if get_resolved_path(target_links, path_key) != get_resolved_path(live_links, path_key)
    }
    return sorted(
        path_key for path_key in changed_keys if changed_keys.isdisjoint(map(str, Path(path_key).parents))
    )


def restore_symlink(path_key: str, link: Symlink | None, agent_directory: Path) -> None:
    """Atomically set the symlink at path_key to link, or remove it if link is None."""
    live_path = agent_directory / path_key
    if link is None:
        live_path.unlink()
    else:
        live_path.parent.mkdir(parents=True, exist_ok=True)
        (temporary_path := live_path.with_name(".unknow-rollback.tmp")).unlink(missing_ok=True)
        is_direct = _resolve_to_path_key(live_path.parent / link.target, agent_directory) == link.end
        temporary_path.symlink_to(link.target if is_direct else agent_directory / link.end)
        temporary_path.replace(live_path)
        if _resolve_to_path_key(live_path, agent_directory) != link.end:
            raise UnknowError(f"{live_path}: cannot be linked to {link.end}, which is now a symlink itself.")
    fsync_path(live_path.parent)
