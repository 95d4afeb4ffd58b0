"""The target types, which describe what to forget, and the reader of the targets file."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from unknow.core.errors import UnknowError
from unknow.core.garbage_collection import pause_garbage_collection
from unknow.core.settings_files import read_settings
from unknow.core.text_files import read_text
from unknow.text.normalization import normalize_text

FINGERPRINT_LENGTH = 8
_ASCII_ALPHANUMERIC = re.compile(r"[a-zA-Z0-9]")


def _validate_fingerprints(value: str) -> str:
    if len(value) % FINGERPRINT_LENGTH or not re.fullmatch(r"[A-Za-z0-9+/]*", value):
        raise ValueError("is damaged. Export the file again with `unknow scan --export`")
    return value


_Fingerprints = Annotated[str, AfterValidator(_validate_fingerprints)]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Fact(_FrozenModel):
    """A question about a target and the answer that must not be disclosed."""

    question: str
    answer: str


class Target(_FrozenModel):
    """A person or text to forget, as the user specified it.

    Attributes:
        name: The person's name, or the text's title.
        aliases: Other names of the target.
        facts: Questions about the target, with the answers that must not be disclosed.

    Raises:
        UnknowError: If `name` contains no letter or digit.
    """

    name: str
    aliases: tuple[str, ...] = ()
    secrets: tuple[str, ...] = ()
    """Strings that identify the target on their own."""
    facts: tuple[Fact, ...] = ()
    texts: tuple[str, ...] = ()
    """The contents of texts that must not be reproduced."""
    fingerprints: _Fingerprints = Field(default="", repr=False, exclude_if=lambda value: not value)
    """Hashes of word n-grams from passages about the target, as encoded by `verbatim.encode_fingerprints`."""

    @field_validator("name")
    @classmethod
    def _validate_name(cls, name: str) -> str:
        if not _has_words(name):
            raise UnknowError("A target's name must contain a letter or a digit.")
        return name.strip()

    def merge(self, other: Target) -> Self:
        """Combine two descriptions of the same target.

        Args:
            other: The target whose values to add. Its name is ignored.

        Returns:
            A copy of this target with the union of both targets' aliases, secrets, facts, texts and
            fingerprints.
        """
        field_names = ("aliases", "secrets", "facts", "texts")
        merged_fields = {
            field_name: tuple(dict.fromkeys([*getattr(self, field_name), *getattr(other, field_name)]))
            for field_name in field_names
        }
        fingerprints = self.fingerprints
        if other.fingerprints not in ("", fingerprints):
            all_fingerprints = re.findall("." * FINGERPRINT_LENGTH, fingerprints + other.fingerprints)
            fingerprints = "".join(sorted(set(all_fingerprints)))
        return self.model_copy(update={**merged_fields, "fingerprints": fingerprints})


class ResolvedTarget(Target):
    """A target together with the aliases, secrets and facts that were derived for it from records.

    It has the same fields as `Target` and serializes identically. A function that depends on the derived
    values takes this type, so that passing the user's input instead is a type error.
    """

    @classmethod
    def from_target(
        cls,
        target: Target,
        *,
        aliases: Iterable[str] | None = None,
        secrets: Iterable[str] | None = None,
        facts: Iterable[Fact] | None = None,
    ) -> Self:
        """Build a resolved target with the name, texts and fingerprints of `target`.

        Args:
            target: The target that was resolved.
            aliases: All aliases after resolution, or None to keep those of `target`.
            secrets: All secrets after resolution, or None to keep those of `target`.
            facts: All facts after resolution, or None to keep those of `target`.

        Returns:
            The resolved target. The values are not validated again.
        """
        return cls.model_construct(
            name=target.name,
            aliases=target.aliases if aliases is None else tuple(aliases),
            secrets=target.secrets if secrets is None else tuple(secrets),
            facts=target.facts if facts is None else tuple(facts),
            texts=target.texts,
            fingerprints=target.fingerprints,
        )


def _has_words(text: str) -> bool:
    return bool(_ASCII_ALPHANUMERIC.search(text) or normalize_text(text))


def _wrap_in_list(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def _require_words(value: str) -> str:
    # A value with no words would match nothing, so every audit would pass.
    if not _has_words(value):
        raise ValueError("must contain a letter or a digit")
    return value


_Phrase = Annotated[str, AfterValidator(_require_words)]


class _FactEntry(_FrozenModel):
    question: _Phrase
    answer: _Phrase


class _TargetEntry(_FrozenModel):
    name: _Phrase
    aliases: Annotated[tuple[_Phrase, ...], BeforeValidator(_wrap_in_list)] = ()
    secrets: Annotated[tuple[_Phrase, ...], BeforeValidator(_wrap_in_list)] = ()
    facts: Annotated[tuple[_FactEntry, ...], BeforeValidator(_wrap_in_list)] = ()
    texts: Annotated[tuple[str, ...], BeforeValidator(_wrap_in_list)] = ()
    fingerprints: _Fingerprints = ""


class _TargetsFile(_FrozenModel):
    targets: tuple[_TargetEntry, ...]


@pause_garbage_collection()
def read_targets(path: Path) -> list[Target]:
    """Read a targets file.

    Args:
        path: The YAML file. The paths in its `texts` entries are relative to it.

    Returns:
        The targets in file order, with the contents of their protected texts.

    Raises:
        UnknowError: If the file or a protected text is unreadable or invalid, if it lists no targets, or if
            two targets have the same normalized name.
    """
    entries = read_settings(path, _TargetsFile).targets
    if not entries:
        raise UnknowError(f"{path} lists no targets.")
    positions: dict[str, int] = {}
    for position, entry in enumerate(entries, 1):
        first_position = positions.setdefault(normalize_text(entry.name), position)
        if first_position != position:
            raise UnknowError(
                f"{path}: targets {first_position} and {position} have a duplicate name. Merge them."
            )
    return [
        Target(
            name=entry.name,
            aliases=entry.aliases,
            secrets=entry.secrets,
            facts=tuple(Fact(question=fact.question, answer=fact.answer) for fact in entry.facts),
            texts=tuple(_read_protected_text(path.parent / text_path) for text_path in entry.texts),
            fingerprints=entry.fingerprints,
        )
        for entry in entries
    ]


def _read_protected_text(path: Path) -> str:
    text = read_text(path)
    if not normalize_text(text):
        raise UnknowError(f"The protected text {path} contains no words.")
    return text
