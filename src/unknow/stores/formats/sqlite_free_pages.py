"""Extract SQLite data that no query returns: free pages, unused space and stale log frames.

See https://www.sqlite.org/fileformat2.html.
"""

from collections.abc import Iterator, Mapping

from unknow.stores.formats.chunks import Chunk, build_binary_chunks

_FILE_HEADER_BYTES, _WAL_HEADER_BYTES, _FRAME_HEADER_BYTES = 100, 32, 24
_PAGE_HEADER_BYTES = {2: 12, 5: 12, 10: 8, 13: 8}
"""Header length for each b-tree page type."""


def iter_residual_chunks(
    checkpointed_data: bytes, main_file_data: bytes, sidecars: Mapping[str, bytes]
) -> Iterator[Chunk]:
    """Yield the printable strings in deleted and superseded data.

    Args:
        checkpointed_data: The database with its WAL or journal applied.
        main_file_data: The main database file as it is on disk.
        sidecars: The content of the sidecar files, keyed by suffix such as "-wal".
    """
    page_size = _read_uint(checkpointed_data, 16, 2)
    page_size = 65536 if page_size == 1 else page_size
    pages = _split_pages(checkpointed_data, page_size)
    free_page_numbers = _find_free_page_numbers(pages)
    for number, page in enumerate(pages, 1):
        if number in free_page_numbers:
            yield from build_binary_chunks(f"deleted data in page {number}", page)
        elif page[start := _FILE_HEADER_BYTES * (number == 1)] in _PAGE_HEADER_BYTES:
            yield from build_binary_chunks(
                f"deleted data in page {number}", b"\xff".join(_iter_unused_regions(page, start))
            )
        elif not _read_uint(page, 0, 4):  # A final overflow page. The bytes after the value are stale.
            yield from build_binary_chunks(f"page {number}", page, is_redundant=True)
    seen_pages = set(pages)
    for number, page in enumerate(_split_pages(main_file_data, page_size), 1):
        if page not in seen_pages:
            yield from build_binary_chunks(f"old data in page {number}", page)
    for number, frame in enumerate(
        _split_pages(sidecars.get("-wal", b"")[_WAL_HEADER_BYTES:], _FRAME_HEADER_BYTES + page_size), 1
    ):
        if (page := frame[_FRAME_HEADER_BYTES:]) not in seen_pages:
            seen_pages.add(page)
            yield from build_binary_chunks(f"old data in WAL frame {number}", page)
    yield from build_binary_chunks("old data in the journal", sidecars.get("-journal", b""))


def _read_uint(data: bytes, offset: int, length: int) -> int:
    return int.from_bytes(data[offset : offset + length])


def _split_pages(data: bytes, page_size: int) -> list[bytes]:
    return [data[start : start + page_size] for start in range(0, len(data), page_size)]


def _find_free_page_numbers(pages: list[bytes]) -> set[int]:
    free_page_numbers: set[int] = set()
    trunk = _read_uint(pages[0], 32, 4)
    while 0 < trunk <= len(pages) and trunk not in free_page_numbers:
        page = pages[trunk - 1]
        leaf_count = min(_read_uint(page, 4, 4), len(page) // 4)
        free_page_numbers.update([trunk, *(_read_uint(page, 8 + 4 * leaf, 4) for leaf in range(leaf_count))])
        trunk = _read_uint(page, 0, 4)
    return free_page_numbers


def _iter_unused_regions(page: bytes, header_offset: int) -> Iterator[bytes]:
    """Yield the unallocated region of a b-tree page, then each of its freeblocks."""
    pointers_end = (
        header_offset + _PAGE_HEADER_BYTES[page[header_offset]] + 2 * _read_uint(page, header_offset + 3, 2)
    )
    yield page[pointers_end : _read_uint(page, header_offset + 5, 2) or len(page)].strip(b"\0") + b"\0"
    previous_offset, block_offset = 0, _read_uint(page, header_offset + 1, 2)
    while block_offset > previous_offset:
        yield page[block_offset + 4 : block_offset + _read_uint(page, block_offset + 2, 2)]
        previous_offset, block_offset = block_offset, _read_uint(page, block_offset, 2)
