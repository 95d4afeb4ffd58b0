"""Read a file or a directory tree as passages, choosing the reader by file suffix."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from selectolax.lexbor import LexborHTMLParser

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_dir, is_file
from unknow.core.text_files import read_text
from unknow.stores.grids import DELIMITED_SUFFIXES, SPREADSHEET_SUFFIXES
from unknow.stores.passages import Passage, format_fields, split_into_chunks
from unknow.stores.prose import (
    read_html_passages,
    read_markdown_passages,
    read_pdf_passages,
    read_text_passages,
)
from unknow.stores.records import (
    flatten_fields,
    read_grid_passages,
    read_json_metadata_passages,
    read_json_passages,
)
from unknow.stores.sqlite import DATABASE_SUFFIXES, read_database_passages
from unknow.stores.tables import JSON_SUFFIXES

logger = logging.getLogger("unknow")

MAX_FILE_BYTES = 1024**3
_MAX_NAMES_IN_WARNING = 5
_METADATA_NAMES = frozenset(
    ".git .gitattributes .gitignore .gitkeep .gitmodules .github .hg .hgignore .svn .keep .DS_Store "
    ".localized .editorconfig .idea .vscode .obsidian".split()
)
_METADATA_PREFIXES = ("._", "~$", ".~lock.")
"""AppleDouble files, and the lock files of Office and LibreOffice."""
_READERS_BY_SUFFIX: dict[str, Callable[[Path], Iterable[Passage]]] = {
    ".txt": read_text_passages,
    **dict.fromkeys((".md", ".markdown"), read_markdown_passages),
    **dict.fromkeys((".html", ".htm"), read_html_passages),
    ".pdf": read_pdf_passages,
    **dict.fromkeys(JSON_SUFFIXES, read_json_passages),
    **dict.fromkeys(DELIMITED_SUFFIXES + SPREADSHEET_SUFFIXES, read_grid_passages),
    **dict.fromkeys(DATABASE_SUFFIXES, read_database_passages),
}


def read_passages(path: Path) -> list[Passage]:
    """Read all passages in a file or directory, and log a warning about unsupported files.

    Args:
        path: A file, or a directory to read recursively. Hidden files in a directory are skipped.

    Returns:
        The passages, ordered by file path and then by position. Never empty.

    Raises:
        UnknowError: If path is missing or has no readable text, or a file is unreadable, malformed or larger
            than MAX_FILE_BYTES.
    """
    try:
        if not exists(path):
            raise UnknowError(f"{path}: no such file or directory.")
        files = list(walk_files(path, set())) if is_dir(path) else [path]
        passages = [*_read_file_passages(file) for file in files if is_supported_file(file)]
    except OSError as error:
        raise UnknowError(f"{error.filename or path}: cannot be read: {error.strerror}.") from None
    if not passages:
        raise UnknowError(
            f"{path}: holds no readable text. Supported file types: {' '.join(_READERS_BY_SUFFIX)}."
        )
    if skipped_files := [str(file.relative_to(path)) for file in files if not is_supported_file(file)]:
        names = ", ".join(skipped_files[:_MAX_NAMES_IN_WARNING]) + (
            ", ..." if len(skipped_files) > _MAX_NAMES_IN_WARNING else ""
        )
        logger.warning(
            "%s: %d file(s) of unsupported type were not read: %s", path, len(skipped_files), names
        )
    return passages


def read_unindexed_passages(passages: Iterable[Passage]) -> list[Passage]:
    """Read the content that `read_passages` omits from a search index, but that an agent may still access.

    Args:
        passages: The result of `read_passages`.

    Returns:
        The other keys of JSON records that have a text key, and the comments and embedded JSON of HTML files.
    """
    unindexed_passages: list[Passage] = []
    for source, passage in {passage.source: passage for passage in passages if not passage.fields}.items():
        reader = _READERS_BY_SUFFIX[Path(source).suffix.lower()]
        if reader is read_json_passages:
            unindexed_passages += read_json_metadata_passages(Path(source))
        elif reader is read_html_passages:
            unindexed_passages += _read_html_markup_passages(replace(passage, location="markup"))
    return unindexed_passages


def _read_html_markup_passages(template: Passage) -> Iterator[Passage]:
    """Yield copies of `template` with the comments and the embedded JSON of its HTML file."""
    page = LexborHTMLParser(read_text(Path(template.source)))
    texts = [
        node.comment_content or ""
        for node in (page.root.traverse() if page.root else ())
        if node.is_comment_node
    ]
    for node in page.css("script[type*=json]"):
        try:
            fields = tuple(flatten_fields(json.loads(node.text(), parse_int=str, parse_float=str)))
        except ValueError, RecursionError:
            texts.append(node.text())
        else:
            yield replace(template, text=format_fields(fields), fields=fields)
    yield from (
        replace(template, text=chunk_text) for text in texts for chunk_text in split_into_chunks(text)
    )


def is_supported_file(file: Path) -> bool:
    """Return whether `read_passages` has a reader for `file`.

    Args:
        file: The path to check. Only its suffix is used, in any letter case.
    """
    return file.suffix.lower() in _READERS_BY_SUFFIX


def _read_file_passages(file: Path) -> Iterable[Passage]:
    if file.stat().st_size > MAX_FILE_BYTES:
        raise UnknowError(f"{file}: larger than the limit of {MAX_FILE_BYTES:,} bytes. Split it.")
    if not is_file(file):  # Reading a FIFO would block indefinitely.
        raise UnknowError(f"{file}: not a regular file.")
    return _READERS_BY_SUFFIX[file.suffix.lower()](file)


def walk_files(directory: Path, visited: set[Path], *, include_hidden: bool = False) -> Iterator[Path]:
    """Yield the files under a directory in sorted order, following symlinks.

    Args:
        directory: The directory to walk recursively.
        visited: The resolved directories to skip, updated in place so that symlink cycles terminate. Start
            with an empty set.
        include_hidden: Whether to include hidden entries, except the metadata of tools such as Git.
    """
    visited.add(directory.resolve())
    for entry in sorted(directory.iterdir()):
        is_metadata = entry.name in _METADATA_NAMES or entry.name.startswith(_METADATA_PREFIXES)
        if is_metadata or (entry.name.startswith(".") and not include_hidden):
            continue
        if not is_dir(entry):
            yield entry
        elif entry.resolve() not in visited:
            yield from walk_files(entry, visited, include_hidden=include_hidden)
