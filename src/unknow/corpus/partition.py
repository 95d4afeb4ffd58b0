"""Attribute the passages and statements of documents to the targets or to other people."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from unknow.agents.tools.search import format_passage
from unknow.corpus.subjects import Documents, DocumentSubjects
from unknow.identity.fact_extraction import (
    ExtractedFact,
    FactExtractor,
    Statement,
)
from unknow.identity.target import ResolvedTarget, Target
from unknow.leaks.detector import Detector
from unknow.stores.passages import Passage
from unknow.text.names import NameForms


@dataclass
class TargetEvidence:
    """The passages and statements collected so far for one target."""

    names: NameForms
    passages: dict[Passage, None] = field(default_factory=dict)
    statements: list[Statement] = field(default_factory=list)
    neighbor_facts: list[ExtractedFact] = field(default_factory=list)

    @property
    def facts(self) -> list[ExtractedFact]:
        """The facts of all `statements`."""
        return [*statement.facts for statement in self.statements]


def build_identifier_detector(targets: Sequence[Target], names: Mapping[str, NameForms]) -> Detector:
    """Return a detector for the names, secrets and texts of `targets`, with `names` as their aliases."""
    return Detector(
        [ResolvedTarget.from_target(target, aliases=names[target.name].full, facts=()) for target in targets]
    )


class DocumentPartition:
    """Partitions documents in one pass. Those that involve a target are attributed sentence by sentence."""

    def __init__(
        self,
        documents: Documents,
        document_subjects: DocumentSubjects,
        targets: Sequence[Target],
        names: Mapping[str, NameForms],
    ) -> None:
        self._document_subjects, self._names, self._detector = (
            document_subjects,
            names,
            build_identifier_detector(targets, names),
        )
        self._has_texts = any(target.texts for target in targets)
        self.evidence = {name: TargetEvidence(name_forms) for name, name_forms in names.items()}
        self.unrelated_passages: list[Passage] = []
        self.cooccurring_facts: list[ExtractedFact] = []
        for key, document in documents.items():
            passage_targets = [self._find_passage_targets(passage) for passage in document]
            if document_subjects.by_key[key] in names or any(map(any, passage_targets)):
                self._attribute_document(key, document, passage_targets)
            else:
                self.unrelated_passages += document

    def _find_passage_targets(self, passage: Passage) -> tuple[set[str], set[str]]:
        """Return the names of the targets that `passage` mentions, and of those whose text it quotes."""
        leaks = self._detector.find(passage.text) if self._has_texts else []
        return self._detector.find_mentioned_targets(format_passage(passage)), {
            leak.target for leak in leaks if leak.kind == "text"
        }

    def _identify_target(self, text: str) -> NameForms | None:
        return self._names.get(min(self._detector.find_mentioned_targets(text), default=""))

    def _attribute_document(
        self, key: str, document: Sequence[Passage], passage_targets: list[tuple[set[str], set[str]]]
    ) -> None:
        owner = self._document_subjects.by_key[key]
        is_dedicated = key in self._document_subjects.dedicated_keys
        present_targets = {owner}.union(*(mentioned for mentioned, _ in passage_targets)) & self._names.keys()
        targets_by_forms = {self._names[name]: name for name in sorted(present_targets)}
        owner_forms = self._names.get(owner) or (NameForms((owner,)) if owner else None)
        extractor = FactExtractor(
            owner_forms,
            list(targets_by_forms),
            is_owner_fixed=is_dedicated,
            identify_target=self._identify_target,
        )
        for passage, (mentioned, quoted) in zip(document, passage_targets, strict=True):
            statements = list(extractor.extract_statements(passage))
            related_targets = quoted | (
                {owner} if is_dedicated or (passage.fields and owner in present_targets) else set()
            )
            related_targets |= {name for name in mentioned if name != owner}
            other_facts: list[ExtractedFact] = []
            for statement in statements:
                if statement.subject in targets_by_forms:
                    related_targets.add(targets_by_forms[statement.subject])
                    self.evidence[targets_by_forms[statement.subject]].statements.append(statement)
                elif statement.is_certain and not quoted - {owner}:
                    other_facts += statement.facts
            for name in related_targets:
                self.evidence[name].passages[passage] = None
            (self.evidence[owner].neighbor_facts if is_dedicated else self.cooccurring_facts).extend(
                other_facts
            )
