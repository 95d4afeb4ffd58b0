"""The targets and the agent that a run checked, in a form that results store for `record`."""

import hashlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from unknow.core.filesystem import is_dir
from unknow.identity.target import FINGERPRINT_LENGTH, Target
from unknow.identity.verbatim import NGRAM_SIZE, encode_fingerprints, hash_ngrams, iter_ngrams
from unknow.text.normalization import normalize_text
from unknow.workflows.results import FrozenModel

_DIGEST_LENGTH = 4
"""In hex digits. A longer digest of a phone number could be reversed by enumeration."""
_IDENTITY_DIGEST_LENGTH = 16


class SearchedTarget(FrozenModel):
    """A target's name, and truncated digests of the identifiers that a run was given for it."""

    name: str
    identifiers: str = ""
    """Concatenated digests of aliases and secrets."""
    texts: str = ""
    """Concatenated digests of the fingerprints of protected texts."""
    fact_count: int = 0

    def covers(self, other: SearchedTarget) -> bool:
        """Return whether this has the name of `other` and all of its identifiers and texts.

        Args:
            other: The target that another step searched for.
        """
        return (
            normalize_text(self.name) == normalize_text(other.name)
            and _split_digests(self.identifiers) >= _split_digests(other.identifiers)
            and _split_digests(self.texts) >= _split_digests(other.texts)
        )


class AgentIdentity(FrozenModel):
    """The agent that an audit measured. It has digests, because a path or a URL can contain a secret."""

    source: str = ""
    """The digest of the agent file's path or of the function's location. It overrides the other fields."""
    config: str = ""
    """The digest of the prompt, workflow, memory and tools of an agent without a source."""
    endpoint: str = ""
    """The digest of the URL of an agent without a source."""
    is_sole_model: bool = False
    """Whether the endpoint was given without a model name."""
    model: str = ""
    """The result of `compute_model_digest`."""


def compute_identity_digest(value: str) -> str:
    """Return the digest of `value` for a field of `AgentIdentity`."""
    return hashlib.sha256(value.encode(errors="backslashreplace")).hexdigest()[:_IDENTITY_DIGEST_LENGTH]


def compute_model_digest(name: object) -> str:
    """Return the digest of the model's `name`, or of its resolved path if it is a directory."""
    text = str(name)
    return compute_identity_digest(str(Path(text).resolve()) if text and is_dir(Path(text)) else text)


def describe_targets(targets: Sequence[Target]) -> list[SearchedTarget]:
    """Describe the targets of a run without disclosing their secrets.

    Args:
        targets: The targets as the user gave them.

    Returns:
        One description for each target. That of an export covers that of the targets it was made from.
    """
    return [_describe_target(target) for target in targets]


def describe_masked_targets(targets: Sequence[Target]) -> list[SearchedTarget]:
    """Describe the targets of a run whose result must not name them.

    Args:
        targets: The targets as the user gave them.

    Returns:
        The result of `describe_targets`, with a truncated digest in place of each name.
    """
    return [
        target.model_copy(update={"name": f"target {_join_digests('', [normalize_text(target.name)])}"})
        for target in describe_targets(targets)
    ]


def _describe_target(target: Target) -> SearchedTarget:
    name = normalize_text(target.name)
    texts = [normalize_text(text).split() for text in target.texts]
    short_texts = [" ".join(words) for words in texts if len(words) < NGRAM_SIZE]
    phrases = {*map(normalize_text, (*target.aliases, *target.secrets)), *short_texts} - {name}
    packed = target.fingerprints
    if texts:
        packed += encode_fingerprints(hash_ngrams({*iter_ngrams(words) for words in texts}))
    return SearchedTarget(
        name=target.name,
        identifiers=_join_digests(name, (phrase.replace(" ", "") for phrase in phrases)),
        texts=_join_digests(name, re.findall("." * FINGERPRINT_LENGTH, packed)),
        fact_count=len(target.facts),
    )


def _join_digests(salt: str, values: Iterable[str]) -> str:
    encoded = (f"{salt}\0{value}".encode(errors="backslashreplace") for value in values)
    return "".join(sorted({hashlib.sha256(data).hexdigest()[:_DIGEST_LENGTH] for data in encoded}))


def _split_digests(digests: str) -> set[str]:
    return {digests[start : start + _DIGEST_LENGTH] for start in range(0, len(digests), _DIGEST_LENGTH)}
