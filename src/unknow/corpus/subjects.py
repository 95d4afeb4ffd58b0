"""Determine the subject of each whole document or row, before sentence-level attribution."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from unknow.identity.fact_extraction import extract_labeled_subject, extract_leading_name, starts_with_pronoun
from unknow.leaks.detector import Detector
from unknow.stores.passages import SEGMENT_SEPARATOR, Passage, split_sentences
from unknow.text.entity_spans import PROPER_NOUN_PATTERN
from unknow.text.names import NameForms, extract_core_name, find_subject_in_fields, is_person_name
from unknow.text.normalization import contains_phrase, normalize_text

type Documents = Mapping[str, Sequence[Passage]]
_MAX_REFERENCE_DEPTH = 4
_SENDER = re.compile(rf"^From: \"?({PROPER_NOUN_PATTERN})", re.MULTILINE)


def _extract_stated_subject(document: Sequence[Passage]) -> str:
    """Return the title or, if it is a file name that the text never uses, a name from the text."""
    first_passage = document[0]
    title = extract_core_name(first_passage.title)
    if first_passage.fields:
        return title or find_subject_in_fields(first_passage.fields)
    if title and any(contains_phrase(passage.text, title.split()[-1]) for passage in document):
        return title
    if title and normalize_text(first_passage.title) != normalize_text(Path(first_passage.source).stem):
        return title
    labeled_name = next(filter(None, map(extract_labeled_subject, split_sentences(first_passage.text))), "")
    sender = _SENDER.search(first_passage.text)
    return labeled_name or (sender[1] if sender else extract_leading_name(first_passage.text)) or title


def _has_person_title(first_passage: Passage) -> bool:
    """Return whether the title is a person's name, not just capitalized words such as "Blood Test"."""
    title = extract_core_name(first_passage.title)
    is_record = first_passage.document != first_passage.source
    return is_person_name(title) and (
        is_record or extract_leading_name(first_passage.text.removeprefix(title + SEGMENT_SEPARATOR)) == title
    )


class DocumentSubjects:
    """The subject of each document. `by_key` maps its key to a target's name, another name, or ""."""

    def __init__(self, documents: Documents, detector: Detector, names: Mapping[str, NameForms]) -> None:
        self._documents, self._detector, self._names = documents, detector, names
        self._targets_by_end_words = {
            name_forms.first_and_last_words: name for name, name_forms in names.items()
        }
        self._has_texts = any(target.texts for target in detector.targets)
        self._targets_by_source = {
            source: detector.find_mentioned_targets("/".join(Path(source).with_suffix("").parts[-2:]))
            for source in {document[0].source for document in documents.values() if document[0].source}
        }
        self.dedicated_keys: set[str] = set()
        """The keys of the documents that are entirely about a target, not only in their first words."""
        self._direct_subjects = {
            key: self._resolve_direct_subject(key, document) for key, document in documents.items()
        }
        self._propagate_file_subjects()
        self.by_key = {key: self._resolve_inherited_subject(key, _MAX_REFERENCE_DEPTH) for key in documents}

    def _find_target(self, text: str) -> str:
        return min(self._detector.find_mentioned_targets(text), default="") if text else ""

    def _find_copied_target(self, document: Sequence[Passage]) -> str:
        """Return the name of the target whose protected text makes up most of `document`, or ""."""
        copied_lengths: Counter[str] = Counter()
        for passage in document if self._has_texts else ():
            for leak in self._detector.find(passage.text):
                copied_lengths[leak.target] += (leak.end - leak.start) * (leak.kind == "text")
        total_length = sum(len(passage.text) for passage in document)
        return next((name for name, length in copied_lengths.most_common(1) if length * 2 > total_length), "")

    def _resolve_direct_subject(self, key: str, document: Sequence[Passage]) -> str:
        first_passage = document[0]
        title_target = self._find_target(first_passage.title)
        path_target = min(self._targets_by_source.get(first_passage.source, ()), default="")
        if declared_target := title_target or ("" if _has_person_title(first_passage) else path_target):
            # The first heading of a file may be one of many, each about a different person.
            if path_target == declared_target or key != first_passage.source:
                self.dedicated_keys.add(key)
            return declared_target
        if copied_target := self._find_copied_target(document):
            self.dedicated_keys.add(key)
            return copied_target
        subject = _extract_stated_subject(document)
        if first_passage.fields and not subject:
            return self._find_target(first_passage.text)
        end_word_target = (
            self._targets_by_end_words.get(NameForms((subject,)).first_and_last_words, "")
            if is_person_name(subject)
            else ""
        )
        return self._find_target(subject) or end_word_target or subject

    def _propagate_file_subjects(self) -> None:
        """Propagate subjects across each file's untitled records, which are often chunks of one text."""
        untitled_keys: defaultdict[str, list[str]] = defaultdict(list)
        for key, (first_passage, *_) in self._documents.items():
            if not first_passage.title and not first_passage.fields:
                untitled_keys[first_passage.source].append(key)
        for keys in untitled_keys.values():
            texts = [" ".join(passage.text for passage in self._documents[key]) for key in keys]
            mention_counts = Counter(*self._detector.find_mentioned_targets(text) for text in texts)
            main_target = min(mention_counts, key=lambda name: (-mention_counts[name], name), default="")
            if not main_target or sum(
                bool(self._names[main_target].find_mentions(text, include_short_forms=True)) for text in texts
            ) * 2 <= len(texts):
                main_target = ""
            previous_subject = ""
            for key, text in zip(keys, texts, strict=True):
                continued_subject = previous_subject if starts_with_pronoun(text) else ""
                if self._direct_subjects[key] not in self._names:
                    self._direct_subjects[key] = (
                        main_target or self._direct_subjects[key] or continued_subject
                    )
                previous_subject = self._direct_subjects[key]

    def _resolve_inherited_subject(self, key: str, depth: int) -> str:
        row = self._documents[key][0]
        # A named row that refers to its own table, as an employee does to a manager, keeps its own subject.
        parents = [
            parent
            for parent in row.parents
            if depth
            and parent in self._documents
            and not (row.title and self._documents[parent][0].table == row.table)
        ]
        subjects = [
            self._direct_subjects[key],
            *(self._resolve_inherited_subject(parent, depth - 1) for parent in parents),
        ]
        return next((name for name in subjects if name in self._names), next(filter(None, subjects), ""))
