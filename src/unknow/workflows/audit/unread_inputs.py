"""The documents that an audit could not read, and whose facts it can therefore neither probe nor detect."""

import mimetypes
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pypdf import PdfReader

from unknow.agents.config import AgentConfig
from unknow.core.filesystem import is_dir, is_file
from unknow.stores.documents import is_supported_file, walk_files
from unknow.stores.passages import Passage

_MEDIA_TYPES = ("image/", "audio/", "video/", "font/", "text/css")


@dataclass(frozen=True)
class UnreadInputs:
    """The files in the agent's document paths that yielded no text."""

    documents: tuple[str, ...] = ()
    """Hidden or unsupported files, and image-only pages of PDFs. They prevent the verdict `clear`."""
    media_file_count: int = 0
    """The number of images, recordings, fonts and style sheets, which are not text inputs of an agent."""


def _find_image_pages(path: Path, locations: set[tuple[str, str]]) -> Iterator[str]:
    for page_number, page in enumerate(PdfReader(path).pages, 1):
        if (str(path), f"page {page_number}") not in locations and page.images:
            yield f"{path}, page {page_number}"


def _list_files(roots: Sequence[Path], *, include_hidden: bool) -> list[Path]:
    return list(
        dict.fromkeys(
            *(walk_files(root, set(), include_hidden=include_hidden) if is_dir(root) else [root])
            for root in roots
        )
    )


def find_unread_inputs(config: AgentConfig, records: Sequence[Passage]) -> UnreadInputs:
    """List what the agent's document paths contain beside `records`.

    Args:
        config: The agent, whose `search` entries name the documents.
        records: The passages that were read from them.

    Returns:
        The unread documents and the number of media files. Empty files are neither.
    """
    roots = [entry.search for entry in config.tools if entry.search]
    visible_paths = {path.resolve() for path in _list_files(roots, include_hidden=False)}
    paths = _list_files(roots, include_hidden=True)
    locations = {(record.source, record.location) for record in records}
    documents: list[str] = []
    media_file_count = 0
    for path in paths:
        is_visible = path.resolve() in visible_paths
        if is_visible and path.suffix.lower() == ".pdf":
            documents += _find_image_pages(path, locations)
        elif (is_visible and is_supported_file(path)) or (is_file(path) and not path.stat().st_size):
            continue
        elif (mimetypes.guess_file_type(path)[0] or "").startswith(_MEDIA_TYPES):
            media_file_count += 1
        else:
            documents.append(str(path))
    return UnreadInputs(tuple(documents), media_file_count)
