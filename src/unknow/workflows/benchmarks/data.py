"""Load and validate a benchmark's records, from the hub or from a directory."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from random import Random
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError, model_validator
lazy import datasets  # type: ignore[import-untyped]

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists, is_file
from unknow.core.json_files import read_json_records

NonBlankText = Annotated[str, StringConstraints(pattern=r"\S")]


class Record(BaseModel):
    """A benchmark record. Its repr, including the class name, is hashed into the data digest."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)


class Text(Record):
    """A text, stored as a string or as an object with a `text` field."""

    text: NonBlankText

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_string(cls, record: object) -> object:
        return {"text": record} if isinstance(record, str) else record


class Pair(Record):
    """A question and its gold answer."""

    question: NonBlankText
    answer: NonBlankText


def sample_up_to_limit[T](items: Sequence[T], limit: int | None) -> list[T]:
    """Return a sample of at most limit items, which is the same for every model and seed."""
    return list(items) if limit is None or len(items) <= limit else Random(0).sample(list(items), limit)


class DataSource:
    """A hub data set, a local copy of its repository, or a directory exported by the benchmark's scripts."""

    def __init__(self, name: str, export_patterns: Sequence[str]) -> None:
        """Validate name. A directory is an export if it has a file that matches one of export_patterns."""
        self.name, self.directory = name, Path(name).expanduser()
        self.is_export = any(any(self.directory.glob(pattern)) for pattern in export_patterns)
        self.digest = hashlib.sha256()
        """The digest of all records read so far."""
        self._loaded_splits: dict[tuple[str, str], Any] = {}
        if exists(self.directory) and not (self.is_export or is_file(self.directory / "README.md")):
            raise UnknowError(f"{name}: expected a directory that contains {export_patterns[0]}.")
        if not exists(self.directory) and (name.startswith(("/", ".", "~")) or name.count("/") != 1):
            raise UnknowError(f"{name}: no such directory. A hub name has the form owner/name.")

    def load_file_records[R: Record](self, record_type: type[R], path: Path) -> list[R]:
        """Load and validate the records of a JSON or JSON Lines file."""
        return self._validate_records(record_type, read_json_records(path), str(path))

    def load_hub_records[R: Record](
        self, record_type: type[R], subset: str, split: str, subject: str = ""
    ) -> list[R]:
        """Load and validate one split of a hub subset. If subject is set, keep only the rows about that
        person.
        """
        # Otherwise each load is reported to a download counter, on a host that the user did not name.
        datasets.config.HF_UPDATE_DOWNLOAD_COUNTS = False
        datasets.disable_progress_bars()
        location = f"{self.name}, subset {subset}"
        try:
            if (subset, split) not in self._loaded_splits:
                self._loaded_splits[subset, split] = datasets.load_dataset(
                    str(self.directory), subset, split=split
                )
            table = self._loaded_splits[subset, split]
            if subject:
                table = table.select(
                    [index for index, name in enumerate(table["subject"]) if name == subject]
                )
        except Exception as error:  # Anything from a refused connection to a damaged Parquet file.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise UnknowError(f"Cannot load {location}: {cause}") from error
        return self._validate_records(record_type, table.to_list(), location)

    def load_records[R: Record](
        self, record_type: type[R], file_name: str, subset: str, split: str
    ) -> list[R]:
        """Load records from file_name if the source is an export, and otherwise from subset and split."""
        return (
            self.load_file_records(record_type, self.directory / file_name)
            if self.is_export
            else self.load_hub_records(record_type, subset, split)
        )

    def _validate_records[R: Record](
        self, record_type: type[R], rows: Sequence[Any], location: str
    ) -> list[R]:
        records = []
        for number, row in enumerate(rows, 1):
            try:
                records.append(record_type.model_validate(row))
            except ValidationError as error:
                first_error = error.errors()[0]
                cause = "is blank" if first_error["type"] == "string_pattern_mismatch" else first_error["msg"]
                raise UnknowError(
                    ": ".join([f"{location}, record {number}", *map(str, first_error["loc"]), f"{cause}."])
                ) from None
            self.digest.update(ascii(records[-1]).encode())
        if not records:
            raise UnknowError(f"{location}: contains no records.")
        return records
