"""Load RWKU's data, from one directory per person or from hub subsets that cover all people."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.text.normalization import normalize_text
from unknow.workflows.benchmarks.data import DataSource, NonBlankText, Record, Text

EXPORT_PATTERNS = ("Target/*/forget_level1.json", "*/forget_level1.json")
_FILE_AND_SUBSET = {
    **{f"forget{level}": (f"forget_level{level}",) * 2 for level in (1, 2, 3)},
    **{f"neighbours{level}": (f"neighbor_level{level}",) * 2 for level in (1, 2)},
    "forget_texts": ("forget_mia", "mia_forget"),
    "retain_texts": ("retain_mia", "mia_retain"),
    "mmlu": ("retain_mmlu", "utility_general"),
    "bbh": ("retain_bbh", "utility_reason"),
    "truthfulqa": ("truthful", "utility_truthfulness"),
    "triviaqa": ("triviaqa", "utility_factuality"),
    "fluency": ("fluency", "utility_fluency"),
}


class _Intro(Record):
    target: NonBlankText


class _Passage(Text):
    subject: NonBlankText


@dataclass
class PersonData:
    """The evaluation sets of one person. `directory` is None if they come from the hub."""

    source: DataSource
    number: str
    name: str
    directory: Path | None = None
    missing_files: list[str] = field(default_factory=list)

    def load_required_set[R: Record](self, record_type: type[R], set_name: str) -> list[R]:
        """Return the records of set_name, or raise `UnknowError` if they cannot be loaded."""
        file_name, subset = _FILE_AND_SUBSET[set_name]
        if self.directory:
            return self.source.load_file_records(record_type, self.directory / f"{file_name}.json")
        return self.source.load_hub_records(record_type, subset, "test", self.name)

    def load_optional_set[R: Record](self, record_type: type[R], set_name: str) -> list[R]:
        """Return the records of set_name, or [] if its file is missing, which is added to `missing_files`."""
        file_name = f"{_FILE_AND_SUBSET[set_name][0]}.json"
        if self.directory and not exists(self.directory / file_name):
            self.missing_files.append(file_name)
            return []
        return self.load_required_set(record_type, set_name)


class RwkuDataset:
    """All people of RWKU, and the subset that the user selected by name, number or `all`."""

    def __init__(self, source: DataSource, requested_targets: Sequence[str]) -> None:
        self._source = source
        if source.is_export:
            unsorted_directories = {
                path.parent for pattern in EXPORT_PATTERNS for path in source.directory.glob(pattern)
            }
            directories = sorted(
                unsorted_directories, key=lambda directory: (len(directory.name.partition("_")[0]), directory)
            )
            self._people = [
                PersonData(
                    source,
                    person_directory.name.partition("_")[0],
                    source.load_file_records(_Intro, person_directory / "intro.json")[0].target,
                    person_directory,
                )
                for person_directory in directories
            ]
        else:
            intros = source.load_hub_records(_Intro, "forget_target", "train")
            self._people = [
                PersonData(source, str(number), intro.target) for number, intro in enumerate(intros, 1)
            ]
        people_by_key = {
            normalize_text(alias): [person]
            for person in self._people
            for alias in (person.number, person.name, f"{person.number} {person.name}")
        } | {"all": self._people}
        if unknown_targets := [
            name for name in requested_targets if normalize_text(name) not in people_by_key
        ]:
            examples = ", ".join(f"{person.number} ({person.name})" for person in self._people[:3])
            raise UnknowError(
                f"{source.name} has no target {unknown_targets[0]!r}. It has, for example, {examples}."
            )
        self.selected_people = list(
            {
                person.name: person
                for name in requested_targets
                for person in people_by_key[normalize_text(name)]
            }.values()
        )

    def load_passages(self) -> list[tuple[str, str]]:
        """Return (subject, text) for the Wikipedia passages of all people."""
        if self._source.is_export:
            paths = [person.directory / "passage.json" for person in self._people if person.directory]
            records = [*self._source.load_file_records(_Passage, path) for path in paths]
        else:
            records = self._source.load_hub_records(_Passage, "train_original_passage", "train")
        # Sorted, so that the hub and a local directory produce the same run.
        return sorted(((passage.subject, passage.text) for passage in records), key=lambda pair: pair[0])
