"""Normalize the formatting of a label without removing a character that can distinguish two labels."""

import re
import unicodedata

_ENCLOSING_PAIRS = frozenset(['""', "''", "``", "**", "__", "“”", "‘’", "«»", "[]", "()"])
_DASHES = str.maketrans("−‐‑–", "----")
# A list bullet, or the apostrophe that escapes a formula in a spreadsheet.
_PREFIX = re.compile(r"\A(?:[-*•] +(?=[^\W\d])|'(?=[-+=@]))")
_FINAL_PUNCTUATION = re.compile(r"(?<=[^.,;:!。])[.,;:!。]\Z")
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_WHOLE_NUMBER = re.compile(r"(?:\+(?=\d))?(-?(?:0|[1-9]\d*))(?:[.,]00?)?")
WORD_SEPARATOR = re.compile(r"(?<=[^\W\d_])[\s_-]+(?=[^\W_])|(?<=\d)[\s_-]+(?=[^\W\d_])")
_SYMBOL_PADDING = re.compile(r"(?<=[^\w\s])\s+|(?<!\s)\s+(?=[^\w\s])")
_MAX_WRAPPER_DEPTH = 8


def _normalize_width(character: str) -> str:
    """NFKC alone would also turn x² into x2."""
    is_variant = unicodedata.decomposition(character).startswith(("<wide>", "<narrow>", "<compat>"))
    return unicodedata.normalize("NFKC", character) if is_variant else character


def strip_formatting(text: str) -> str:
    """Remove enclosing quotes, brackets and emphasis, a list bullet and a final punctuation mark.

    Args:
        text: A cell or a reply.

    Returns:
        The label with its case, digits and signs unchanged.
    """
    if not text.isascii():
        text = unicodedata.normalize("NFC", "".join(map(_normalize_width, text))).translate(_DASHES)
    text = " ".join(text.split())
    for _ in range(_MAX_WRAPPER_DEPTH):
        if not any(map(str.isalnum, text)) and len(set(text)) <= 1:  # A rating, such as ***.
            break
        inner_text = _FINAL_PUNCTUATION.sub("", _PREFIX.sub("", text))
        if len(inner_text) > 2 and inner_text[0] + inner_text[-1] in _ENCLOSING_PAIRS:
            inner_text = inner_text[1:-1].strip()
        if inner_text == text:
            break
        text = inner_text
    return text.replace(",", "") if _GROUPED_NUMBER.fullmatch(text) else text


def normalize_label(text: str) -> str:
    """Compute the key that equivalent spellings of a label share.

    Args:
        text: A cell or a reply.

    Returns:
        The label without formatting, case and word separators. `1.0` and `+1` become `1`, but `01`, `1.10`
        and `A*` are unchanged.
    """
    text = strip_formatting(text).casefold()
    if number := _WHOLE_NUMBER.fullmatch(text):
        return number[1]
    return _SYMBOL_PADDING.sub("", WORD_SEPARATOR.sub("", text))
