"""Cache the results of paid calls in a private directory until their run is complete."""

import hashlib
import json
import os
import shutil
import threading
import uuid
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from unknow.core.errors import UnknowError

_get_type_adapter: Callable[[type], TypeAdapter[Any]] = cache(TypeAdapter)


class CallCache:
    """A persistent cache of call results.

    Each process appends to its own file, so a killed process can truncate only a last line, which is skipped
    on loading.
    """

    def __init__(self, directory: Path) -> None:
        self._directory, self._file_path = directory, directory / f"{uuid.uuid4().hex}.jsonl"
        self._call_counts: Counter[str] = Counter()
        self._lock = threading.Lock()
        self.entries: dict[str, object] = {}
        self._uncached_keys: set[str] = set()
        for path in sorted(directory.glob("*.jsonl")):
            for line in path.read_bytes().splitlines():
                with suppress(ValueError, TypeError):
                    key, value = json.loads(line)
                    self.entries[key] = value

    @property
    def has_missing_results(self) -> bool:
        """Whether a call failed or is still pending, so that a rerun could add to the result."""
        return bool(self._uncached_keys)

    def allocate_key(self, *call_parts: object) -> str:
        """Return the cache key for the next occurrence of a call.

        Args:
            call_parts: Values whose `ascii()` representation identifies the call.

        Returns:
            A digest with an occurrence number. A repeated call gets a new key, since its result may differ.
        """
        digest = hashlib.sha256(ascii(call_parts).encode()).hexdigest()
        with self._lock:
            self._call_counts[digest] += 1
            return f"{digest}-{self._call_counts[digest]}"

    def get_or_compute[T](
        self, key: str, result_type: type[T], compute: Callable[[], T], is_cacheable: Callable[[T], bool]
    ) -> T:
        """Return the cached result, or compute it and write it to disk before returning.

        Args:
            key: A key from `allocate_key`.
            result_type: The type with which pydantic serializes and validates the result.
            compute: Makes the call on a cache miss.
            is_cacheable: Whether a result is final. Other results are returned but not stored.

        Raises:
            UnknowError: If the cache cannot be written.
        """
        result: T
        with suppress(KeyError, ValueError):
            result = _get_type_adapter(result_type).validate_python(self.entries[key])
            return result
        self._uncached_keys.add(key)
        if is_cacheable(result := compute()):
            self._append_line(json.dumps([key, _get_type_adapter(result_type).dump_python(result)]))
            self._uncached_keys.remove(key)
        return result

    def _append_line(self, line: str) -> None:
        try:
            self.create_directory()
            descriptor = os.open(self._file_path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            with self._lock, os.fdopen(descriptor, "w", encoding="ascii") as file:
                file.write(f"{line}\n")
        except OSError as error:
            raise UnknowError(f"{self._directory}: cannot be written: {error.strerror}.") from None

    def create_directory(self) -> None:
        """Create the cache directory, accessible only to the user, if it does not exist."""
        self._directory.mkdir(mode=0o700, exist_ok=True)

    def delete_directory(self) -> None:
        """Delete the cache directory, if it exists."""
        with suppress(FileNotFoundError):
            shutil.rmtree(self._directory)
