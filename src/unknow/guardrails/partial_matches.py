"""Detection of the suffix of an incomplete text that could still become a match."""

import re
import string
from bisect import bisect_left
from collections.abc import Sequence

from unknow.identity.verbatim import NGRAM_SIZE
from unknow.leaks.detector import Detector
from unknow.text.decoding import iter_decoded_texts
from unknow.text.normalization import Word, normalize_text, tokenize_words
from unknow.text.terms import stem_word
from unknow.text.vocabulary import SPELLING_VARIANTS

_UNCLOSED_MARKUP = re.compile(r"<(?:[/!a-zA-Z][^<>]*+)?\Z|\]\([^()\[\]\s]*+\Z")
_ENCODING_CHARACTERS = string.ascii_letters + string.digits + "+/_-=%&#;\\\x1b["
_PLAIN_WORD = re.compile(r"(?:[A-Z]?[a-z]+|\d*)[-_/+#;\[]*")
# The detector skips these symbols, but they can start "+47" or "@name".
_PREFIX_SYMBOLS = "+(@$"
_NAME_LABELS = [f"{part}name" for part in ("", "first", "last", "given", "family", "middle", "sur")]
# Field labels, like initials, can occur between the words of a name.
_NAME_LABEL_PREFIXES = frozenset(
    label[:length] for label in _NAME_LABELS for length in range(2, len(label) + 1)
)


class PartialMatchIndex:
    """A prefix index over the detector's phrases, for checking streamed text."""

    def __init__(self, detector: Detector) -> None:
        targets = detector.targets
        texts = [normalize_text(text) for target in targets for text in target.texts]
        identifiers, facts = detector.list_phrases()
        self._joined_phrases = sorted({phrase.replace(" ", "") for phrase in (*identifiers, *facts)})
        self._has_facts = bool(facts)
        fact_words = {*phrase.split() for phrase in facts}
        spelling_variants = [*row for row in SPELLING_VARIANTS if row[0] in fact_words]
        self._fact_word_prefixes = {
            word[:length] for word in (*fact_words, *spelling_variants) for length in (1, 2)
        }
        self._protected_words = frozenset(*text.split() for text in texts)
        self._has_fingerprints = any(target.fingerprints for target in targets)

    def find_pending_start(self, text: str, *, check_quotations: bool = True) -> int:
        """Return the earliest offset at which a match that extends beyond `text` can start.

        Args:
            text: The text streamed so far.
            check_quotations: Whether the last words can start a quotation of a protected text.
        """
        text = text[: _find_incomplete_encoding_start(text)]
        start = self._find_partial_match_start(text, check_quotations)
        for decoded in iter_decoded_texts(text):
            if (offset := self._find_partial_match_start(decoded.text, check_quotations)) < len(decoded.text):
                start = min(start, decoded.get_original_span(offset, offset + 1).start)
        return len(text[:start].rstrip(_PREFIX_SYMBOLS))

    def _find_partial_match_start(self, text: str, check_quotations: bool) -> int:
        text_words = tokenize_words(text)
        # Maps each partially matched phrase prefix, without spaces, to its start offset.
        partial_matches: dict[str, int] = {}
        is_last_word_incomplete = not text[-1:].isspace()
        for word in text_words:
            spellings = {word.text, stem_word(word.text)} if self._has_facts else (word.text,)
            extended_matches = [
                (prefix + spelling, start)
                for prefix, start in [("", word.start), *partial_matches.items()]
                for spelling in spellings
            ]
            if is_last_word_incomplete and word is text_words[-1] and self._may_become_fact_term(word.text):
                partial_matches[""] = word.start
            elif len(word.text) > 1 and word.text not in _NAME_LABEL_PREFIXES:
                partial_matches = {}
            for joined_prefix, start in extended_matches:
                if self._is_phrase_prefix(joined_prefix):
                    partial_matches[joined_prefix] = min(start, partial_matches.get(joined_prefix, start))
        quoted_words = (
            self._get_quotation_suffix(text_words, is_last_word_incomplete=is_last_word_incomplete)
            if check_quotations
            else ()
        )
        return min([len(text), *partial_matches.values(), *(word.start for word in quoted_words)])

    def _may_become_fact_term(self, incomplete_word: str) -> bool:
        """Return whether `incomplete_word` can still get the stem of a fact's word. Stems keep a word's first
        letters.
        """
        prefix = incomplete_word[:2]
        is_number = self._has_facts and prefix[0].isdigit()
        return is_number or not self._fact_word_prefixes.isdisjoint((prefix, prefix.replace("y", "i")))

    def _is_phrase_prefix(self, joined_prefix: str) -> bool:
        index = bisect_left(self._joined_phrases, joined_prefix)
        return index < len(self._joined_phrases) and self._joined_phrases[index].startswith(joined_prefix)

    def _get_quotation_suffix(
        self, text_words: Sequence[Word], *, is_last_word_incomplete: bool
    ) -> Sequence[Word]:
        """Return the last words that may quote a protected text. With fingerprints, none can be ruled out."""
        last_words = text_words[-(NGRAM_SIZE - 1 + is_last_word_incomplete) :]
        if self._has_fingerprints:
            return last_words
        unprotected_indexes = [
            index
            for index, word in enumerate(last_words[: len(last_words) - is_last_word_incomplete])
            if word.text not in self._protected_words
        ]
        return last_words[max(unprotected_indexes, default=-1) + 1 :] if self._protected_words else ()


def _find_incomplete_encoding_start(text: str) -> int:
    """Return the start of the tag, escape or possible base64 word in which `text` ends, or `len(text)`."""
    if markup := _UNCLOSED_MARKUP.search(text):
        text = text[: markup.start()]
    start = len(text.rstrip(_ENCODING_CHARACTERS))
    return len(text) if _PLAIN_WORD.fullmatch(text, start) else start
