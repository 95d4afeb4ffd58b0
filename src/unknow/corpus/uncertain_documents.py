"""Find the documents that have a target's name but may be about another person."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from unknow.corpus.partition import build_identifier_detector
from unknow.corpus.subjects import Documents, DocumentSubjects
from unknow.identity.ambiguity import explain_ambiguity
from unknow.identity.namesakes import NamesakeClassifier, find_shared_contacts
from unknow.identity.target import Target
from unknow.leaks.detector import Detector
from unknow.stores.passages import Passage
from unknow.text.names import NameForms


class _PassageRecord(NamedTuple):
    """Adapts a `Passage` to the `Record` protocol."""

    text: str
    prose: str
    title: str
    table: str
    fields: tuple[tuple[str, str], ...]

    @classmethod
    def from_passage(cls, passage: Passage) -> _PassageRecord:
        """Build the record for `passage`."""
        prose = "" if passage.fields else passage.text
        return cls(passage.text, prose, passage.title, passage.table or passage.source, passage.fields)


def find_uncertain_documents(
    documents: Documents,
    document_subjects: DocumentSubjects,
    targets: Sequence[Target],
    names: Mapping[str, NameForms],
) -> defaultdict[str, set[str]]:
    """Return, by target name, the keys of the documents that have the name but may be another person's.

    Args:
        documents: The passages by document key.
        document_subjects: The subject of each document.
        targets: The targets as the user gave them.
        names: The name forms by target name.
    """
    detector = build_identifier_detector(targets, names)
    secret_detector = Detector(
        [Target(name=target.name, secrets=target.secrets) for target in targets if target.secrets]
    )
    texts_by_target: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for key, document in documents.items():
        text = "\n".join(f"{passage.title}\n{passage.text}" for passage in document)
        for name in detector.find_mentioned_targets(text) | ({document_subjects.by_key[key]} & names.keys()):
            texts_by_target[name][key] = text

    @cache
    def get_shared_contacts() -> set[str]:
        return find_shared_contacts(
            _PassageRecord.from_passage(passage) for document in documents.values() for passage in document
        )

    uncertain: defaultdict[str, set[str]] = defaultdict(set)
    for target in targets:
        groups, proven_keys = {}, set()
        for key, text in texts_by_target[target.name].items():
            mentions = names[target.name].find_mentions(text, include_short_forms=False)
            if any(
                leak.kind == "secret" and leak.target == target.name for leak in secret_detector.find(text)
            ):
                proven_keys.add(key)
            elif mentions and all(explain_ambiguity(text, *span) for span in mentions):
                uncertain[target.name].add(key)
                continue
            groups[key] = [_PassageRecord.from_passage(passage) for passage in documents[key]]
        verdicts, has_namesake = NamesakeClassifier(target, get_shared_contacts).classify_groups(
            groups, proven_keys
        )
        uncertain[target.name].update(
            key for key in groups if (verdicts[key].identity != "target" if key in verdicts else has_namesake)
        )
    return uncertain
