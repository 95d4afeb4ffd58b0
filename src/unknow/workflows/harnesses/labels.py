"""Parse labels from table cells and model replies, tolerating differences in formatting."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal

from unknow.core.errors import UnknowError
from unknow.workflows.harnesses.normalization import WORD_SEPARATOR, normalize_label, strip_formatting

MAX_LABELS = 500
Label = str | None
"""None means no answer."""

_CWE = re.compile(r"(?<![a-z])cwe[\W_]{0,3}(?:id[\W_]{0,3})?0*(\d+)|\A0*(\d+)(?:\.0)?\Z", re.IGNORECASE)
_WRAPPER_CHARACTERS = " \t\"'`*_“”‘’«»[]()"
_NUMBER = re.compile(r"[$€£]?([-+]?(?:\d{1,3}(?:,\d{3})+|\d+|(?=\.\d))(?:\.\d+)?)\.?")
# Symbols that distinguish labels: A+ and A-, C# and C++, <5 and >5, 1.5 and 1/5.
_KEY_TOKEN = re.compile(r"[^\W\d_]+|(?<![\d.])0*(\d+)|\d+|[+#<>=%]|-$|(?<=\d)[-./:, ](?=\d)|([^\0-~])")
_ALWAYS_MISSING = frozenset(["", "nan", "#n/a", "<na>"])
_MISSING = _ALWAYS_MISSING | {"null", "na", "n/a", "-", "?"}
_MAX_CASE_SENSITIVE_LENGTH = 3
_ANSWER_PREFIX = re.compile(
    r"\b(?:answer|label|class|category|classification|verdict)[\"*]*(?: is\b:?|\s*[:=])", re.IGNORECASE
)
_CLAUSE_END = re.compile(r"[.,;:!)](?:\s|$)|\s[-–—(]|}")
# What is left of a pair of delimiters after a reply is split into clauses. One asterisk can be a grade's.
_UNPAIRED_WRAPPER = re.compile(r"""\A(?:[\s"`“”(\[]|\*\*)+|(?:["`“”)\]]|\*\*){1,4}\Z""")
_NEGATION = r"(?:\bnot|n['’]t|\bno|\bnon|\bneither|\bnor|\bthan)[ -](?:an? )?"
_COMMON_WORD = re.compile(r"..?|yes|not|and|any|all|are|but|can|for|may|one|the|two|[\W\d]{3}", re.IGNORECASE)
"""Labels that occur in ordinary prose, so that a mention is not evidence."""


def compute_loose_key(text: str) -> str:
    """Return a lossy key that similar values share. Distinct labels can share it, as 1.1 and 1.10 do."""
    text = unicodedata.normalize("NFKC", text).casefold().replace("−", "-").strip(_WRAPPER_CHARACTERS)
    if number := _NUMBER.fullmatch(text):
        digits = f"{Decimal(number[1].replace(',', '')):f}"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    # In many scripts the vowels are marks, which `\w` leaves out.
    tokens = (
        token
        for token in _KEY_TOKEN.finditer(text)
        if not token[2] or unicodedata.category(token[2]).startswith("M")
    )
    return "".join(token[1] or token[0] for token in tokens) or text


def is_missing(cell: str) -> bool:
    """Return whether cell is empty or a missing-value marker such as `NA`."""
    return cell.casefold() in _MISSING


class LabelSet:
    """A closed list of `names`, an open `pattern`, or with neither, any text as a label."""

    def __init__(self, names: Sequence[str] = (), pattern: str | None = None) -> None:
        if names and pattern:
            raise UnknowError("Give either the labels or a pattern, not both.")
        self.names, self.pattern = tuple(names), pattern
        self.is_cwe = (pattern or "").lower() == "cwe"
        self._by_key: dict[str, str] = {}
        self._parse_cache: dict[str, Label] = {}
        if names and not 2 <= len(names) <= MAX_LABELS:
            raise UnknowError(f"labels: give 2 to {MAX_LABELS}, separated by commas, or else a pattern.")
        identities: dict[str, str] = {}
        for name in names:
            is_case_sensitive = len(strip_formatting(name)) <= _MAX_CASE_SENSITIVE_LENGTH
            if (identity := name if is_case_sensitive else name.casefold()) in identities:
                raise UnknowError(f"labels: {name!r} is only another spelling of {identities[identity]!r}.")
            identities[identity] = name
        text_counts = Counter(map(strip_formatting, names))
        self._by_text = {text: name for name in names if text_counts[text := strip_formatting(name)] == 1}
        self._by_text |= {name: name for name in names}
        key_counts = Counter(map(normalize_label, names))
        self._by_key = {key: name for name in names if key_counts[key := normalize_label(name)] == 1}
        self._mention_pattern = _compile_mention_pattern(names) if names else None
        if pattern:
            try:
                self._mention_pattern = _CWE if self.is_cwe else re.compile(pattern, re.IGNORECASE)
            except re.error as error:
                raise UnknowError(f"pattern: not `cwe` and not a regular expression: {error}.") from None

    def parse_label(self, text: str) -> Label:
        """Return the label in a cell or a reply, or None if it has no label or several."""
        if text not in self._parse_cache:
            self._parse_cache[text] = self._parse_uncached(text.strip())
        return self._parse_cache[text]

    def find_first_label(self, text: str) -> Label:
        """Return the first label that text mentions, for a reply that is prefilled to start with one."""
        return next(iter(self._find_mentioned_labels(text)), None)

    def describe_format(self) -> str:
        """Return the phrase that describes a valid label in prompts and error messages."""
        if self.names:
            return f"one of these labels: {', '.join(self.names)}"
        return "a CWE id, in the form CWE-number" if self.is_cwe else f"a label that matches {self.pattern}"

    def _parse_uncached(self, text: str) -> Label:
        if self.names and (listed_label := self._canonicalize_label(text)):
            return listed_label
        if text.casefold() in _ALWAYS_MISSING:
            return None
        if self._mention_pattern is None:
            return self._canonicalize_label(text)
        if is_missing(text):
            return self._match_whole_text(text)
        lines = [line for line in text.splitlines() if line.strip(_WRAPPER_CHARACTERS)] or [text]
        stated_answer = _ANSWER_PREFIX.split(text)[1:][-1:]
        # Look for a standalone label, from the most reliable position to the least.
        for parts in (
            *map(_split_first_line_into_clauses, stated_answer),
            (lines[0], lines[-1]),
            _split_first_line_into_clauses(lines[0]),
        ):
            if standalone_labels := set(map(self._match_whole_text, parts)) - {None}:
                return standalone_labels.pop() if len(standalone_labels) == 1 else None
        for part in (lines[-1], text):
            if len(mentioned_labels := self._find_mentioned_labels(part)) == 1:
                return mentioned_labels[0]
        return None

    def _match_whole_text(self, text: str) -> Label:
        if self.names:
            return self._canonicalize_label(text) or self._canonicalize_label(_UNPAIRED_WRAPPER.sub("", text))
        text = text.strip(_WRAPPER_CHARACTERS + ".")
        return (
            self.find_first_label(text)
            if self._mention_pattern and self._mention_pattern.fullmatch(text)
            else None
        )

    def _find_mentioned_labels(self, text: str) -> list[str]:
        matches = self._mention_pattern.finditer(text) if self._mention_pattern else ()
        mentions = (match[match.lastindex or 0] for match in matches if match.lastgroup != "denied")
        return list(
            dict.fromkeys(
                label for mention in mentions if mention and (label := self._canonicalize_label(mention))
            )
        )

    def _canonicalize_label(self, text: str) -> Label:
        if self.names:
            return (
                self._by_text.get(text.strip())
                or self._by_text.get(strip_formatting(text))
                or self._by_key.get(normalize_label(text))
            )
        return f"CWE-{text}" if self.is_cwe else self._by_key.setdefault(normalize_label(text), text)


def _split_first_line_into_clauses(text: str) -> list[str]:
    return _CLAUSE_END.split(text.strip().partition("\n")[0])


def _compile_mention_pattern(names: Sequence[str]) -> re.Pattern[str]:
    distinctive_names = sorted(
        (name for name in names if not _COMMON_WORD.fullmatch(name)), key=len, reverse=True
    )
    name_patterns = (
        r"[\s_-]*".join(map(re.escape, WORD_SEPARATOR.split(name))) for name in distinctive_names
    )
    choices = "|".join(name_patterns) or "(?!)"
    # 1.10 is not mentioned by 1.10.2, nor BBB by BBB+.
    start, end = r"(?<!\w)(?<!\d[./-])", r"(?![\w+#]|[./-]\d|[-−](?![\w-]))"
    return re.compile(rf"{start}({choices}){end}|(?P<denied>{_NEGATION}(?:{choices}))", re.IGNORECASE)


def parse_label_list(labels: str | Sequence[str]) -> list[str]:
    """Return the label names from a sequence or from a comma-separated string."""
    parts = labels.split(",") if isinstance(labels, str) else map(str, labels)
    return [part.strip() for part in parts if part.strip()]


def is_mostly_cwe(cells: Iterable[str]) -> bool:
    """Return whether more than half of the non-empty cells contain "CWE"."""
    filled_cells = [cell for cell in cells if cell]
    return 2 * sum("cwe" in cell.lower() for cell in filled_cells) > len(filled_cells)
