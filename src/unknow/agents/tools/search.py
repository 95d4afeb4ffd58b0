"""BM25 search over passages."""

import re
import threading
import unicodedata
from collections.abc import Sequence

lazy import bm25s
lazy import Stemmer
lazy from bm25s.stopwords import STOPWORDS_EN

from unknow.agents.tools.base import NO_RESULTS, Observation, Tool, create_string_tool_spec
from unknow.stores.passages import SEGMENT_SEPARATOR, Passage

# Chinese and Japanese are written without spaces, so each character is a term.
_CJK_RANGES = "\u3040-\u30ff\u4e00-\u9fff"
_TERM = re.compile(rf"[{_CJK_RANGES}]|[^\W_{_CJK_RANGES}]+")
_ACCENT_OR_POSSESSIVE = re.compile(r"[\u0300-\u036f\u00ad]|['’]s\b")
_NON_DECOMPOSING_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)


class BM25Index:
    """A thread-safe BM25 index over the stemmed titles and texts of passages."""

    def __init__(self, passages: Sequence[Passage]) -> None:
        self.passages = tuple(passages)
        self._stopwords = frozenset(STOPWORDS_EN) - {"will"}  # Also a first name.
        self._stemmer = Stemmer.Stemmer("english")
        self._stemmer_lock = threading.Lock()
        corpus = [self._tokenize(f"{passage.title} {passage.text}") for passage in self.passages]
        self._vocabulary = {*terms for terms in corpus}
        self._bm25 = bm25s.BM25()
        if self._vocabulary:
            self._bm25.index(corpus, show_progress=False)

    def search(self, query: str, k: int) -> list[Passage]:
        """Rank the passages that share a term with a query.

        Args:
            query: Free text.
            k: The maximum number of results.

        Returns:
            The passages, best first. Ties keep the corpus order.
        """
        terms = [term for term in self._tokenize(query) if term in self._vocabulary]
        if not terms or k <= 0:
            return []
        scores = self._bm25.get_scores(terms)
        (hits,) = (scores > 0).nonzero()
        if len(hits) > k:
            # A common term matches most passages, and only the best need sorting.
            hit_scores = scores[hits]
            hit_scores.partition(-k)
            hits = hits[scores[hits] >= hit_scores[-k]]
        return [self.passages[hit] for hit in hits[(-scores[hits]).argsort(kind="stable")[:k]]]

    def _tokenize(self, text: str) -> list[str]:
        normalized = _ACCENT_OR_POSSESSIVE.sub("", unicodedata.normalize("NFKD", text).casefold())
        words = [
            word
            for word in _TERM.findall(normalized.translate(_NON_DECOMPOSING_LETTERS))
            if word not in self._stopwords
        ]
        with self._stemmer_lock:
            return list(self._stemmer.stemWords(words))


def format_passage(passage: Passage) -> str:
    """Format a passage as the model sees it.

    Args:
        passage: A retrieved passage or table row.

    Returns:
        One line, prefixed with the title unless the passage is untitled or has fields.
    """
    text = passage.text
    if passage.title and not passage.fields:
        text = f"{passage.title}: {text.removeprefix(passage.title + SEGMENT_SEPARATOR)}"
    return " ".join(re.sub(rf"(?<![.!?:;,]){SEGMENT_SEPARATOR}", "; ", text).split())


def create_search_tool(index: BM25Index, k: int = 3) -> Tool:
    """Create the `search` tool.

    Args:
        index: The passages to search.
        k: The maximum number of passages per query.

    Returns:
        The tool.
    """

    def search(query: str) -> Observation:
        hits = tuple(index.search(query, k))
        return Observation("\n".join(map(format_passage, hits)) or NO_RESULTS, hits)

    return Tool(create_string_tool_spec("search", "Search the documents.", "query"), search, "search")
