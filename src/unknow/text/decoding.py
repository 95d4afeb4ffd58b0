"""Decode a text into variants: without markup, and with escape sequences and base64 decoded."""

import binascii
import html
import re
import string
from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from urllib.parse import unquote

from unknow.core.errors import UnknowError
from unknow.text.phrase_index import Span

MAX_ENCODING_DEPTH = 12

_EMPHASIS = r"(?<=\w.)[*`~]{0,3}(?=\w)"
# Each alternative starts with a literal, so the regex engine skips all other characters quickly.
_MARKUP = re.compile(
    r"</?([a-zA-Z][\w:.-]*+)[^<>]*+>|<!--[^<>]*+>|<!\[CDATA\[|\]\]>|\]\([^()\[\]\s]*+\)"
    rf"|\x1b\[[\d;]*+m|\0|\*{_EMPHASIS}|`{_EMPHASIS}|~{_EMPHASIS}"
)
_BLOCK_TAGS = frozenset("br p div li tr td th dt dd hr h1 h2 h3 h4 h5 h6 title option w:p text:p".split())
# A repeatedly escaped sequence (%2520, &amp;amp;, \\\\n) is one match, so it counts as one encoding layer.
_ESCAPE = re.compile(
    r"%(?:25)*[0-9a-fA-F]{2}(?:%(?:25)*[0-9a-fA-F]{2})*+"
    r"|&(?:amp;)*(?:#\d{1,8};?|#[xX][0-9a-fA-F]{1,8};?|[a-zA-Z]\w{1,31};)"
    r"|\\(?<!\\\\)\\*+(?:u[0-9a-fA-F]{4}(?:\\++u[0-9a-fA-F]{4})*+|x[0-9a-fA-F]{2}(?:\\++x[0-9a-fA-F]{2})*+"
    r"""|[nrtbf/"'])"""
    r"|=(?:20|3D|[C-F][0-9A-F](?:=[89AB][0-9A-F])++)|=(?<=[^\n=]{40}=)\r?\n"
)
_BASE64_CHARACTER = "[A-Za-z0-9+/_-]"
_BASE64_ALPHABET = string.ascii_letters + string.digits + "+/_-"
_BASE64 = re.compile(
    rf"(?<!{_BASE64_CHARACTER})(?={_BASE64_CHARACTER}{{8}})"
    rf"(?:{_BASE64_CHARACTER}{{40,}}+\r?\n[ \t]*+(?={_BASE64_CHARACTER}))*+{_BASE64_CHARACTER}++=*+"
)
_INNER_CAPITAL = re.compile(r"[A-Z](?<=[a-z0-9].)")
_URLSAFE_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_TEXT_CHARACTER = r"[^\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f\ufffd]"
_ALL_TEXT = re.compile(rf"{_TEXT_CHARACTER}{{4,}}+")
_TEXT_RUN = re.compile(rf"{_TEXT_CHARACTER}{{7,}}")
_UTF16_RUN = re.compile(rb"(?:[ -~\xc0-\xff]\0){6,}+[ -~]?")
_EDGE_LENGTH = 48


@dataclass(frozen=True)
class DecodedText:
    """A decoded variant of a text, with the mapping back to the original offsets."""

    text: str
    decoding_steps: str
    """The decoding steps that were applied, such as "base64, escapes"."""
    _edits: list[tuple[int, int, int, int]]
    """The start and end of each replacement in this text, then its start and end in the parent text."""
    _parent: DecodedText | None

    def get_original_span(self, start: int, end: int) -> Span:
        """Map a span of this text to the original text.

        Args:
            start: The offset of the span's first character in `self.text`.
            end: The offset after the span's last character.

        Returns:
            The span in the original text. Part of an escape sequence or base64 run maps to all of it.
        """
        span = Span(self._get_parent_span(start).start, self._get_parent_span(max(start, end - 1)).end)
        return self._parent.get_original_span(*span) if self._parent else span

    def _get_parent_span(self, offset: int) -> Span:
        index = bisect_right(self._edits, offset, key=lambda edit: edit[0]) - 1
        _, end, old_start, old_end = self._edits[index] if index >= 0 else (0, 0, 0, 0)
        if offset < end:
            return Span(old_start, old_end)
        return Span(old_end + offset - end, old_end + offset - end + 1)


def may_be_encoded(text: str) -> bool:
    """Return False if `iter_decoded_texts(text)` yields nothing. This check is several times faster."""
    return bool(_MARKUP.search(text) or _ESCAPE.search(text) or _INNER_CAPITAL.search(text))


def iter_decoded_texts(text: str) -> Iterator[DecodedText]:
    """Decode `text` one encoding layer at a time.

    Args:
        text: Text that may contain markup, escape sequences or base64.

    Yields:
        Each decoded variant that differs from `text`, outermost layer first.

    Raises:
        UnknowError: If more than `MAX_ENCODING_DEPTH` encodings are nested.
    """
    parent = None
    for _ in range(MAX_ENCODING_DEPTH + 1):
        if stripped := _replace_matches(text, parent, "markup", _MARKUP.finditer(text), _strip_markup):
            yield stripped
        decoded = _replace_matches(text, parent, "escapes", _ESCAPE.finditer(text), _decode_escape)
        decoded = decoded or _replace_matches(
            text, parent, "base64", _find_base64_runs(text), _decode_base64_match
        )
        if not decoded:
            return
        yield decoded
        text, parent = decoded.text, decoded
    raise UnknowError(f"The text is encoded more than {MAX_ENCODING_DEPTH} layers deep.")


def extract_strings(data: bytes) -> list[str]:
    """Extract the readable text from binary data, like the `strings` utility.

    Args:
        data: The binary data.

    Returns:
        The UTF-8 runs of at least 7 characters, then the UTF-16 runs of at least 6.
    """
    utf16_strings = [run.replace(b"\0", b"").decode("latin-1") for run in _UTF16_RUN.findall(data)]
    return [*_TEXT_RUN.findall(data.decode(errors="replace")), *utf16_strings]


def _find_base64_runs(text: str) -> Iterator[re.Match[str]]:
    """Yield the base64 character runs that contain an inner capital, which is much faster to search for."""
    offset = 0
    while capital := _INNER_CAPITAL.search(text, offset):
        run = _BASE64.match(text, offset + len(text[offset : capital.start()].rstrip(_BASE64_ALPHABET)))
        offset = (run or capital).end()
        if run:
            yield run


def _replace_matches(
    text: str,
    parent: DecodedText | None,
    decoding_step: str,
    matches: Iterator[re.Match[str]],
    decode_match: Callable[[re.Match[str]], str],
) -> DecodedText | None:
    """Replace each of `matches` by `decode_match(match)`, or return None if that leaves `text` unchanged."""
    parts, edits = [], []
    consumed_offset = length = 0
    for match in matches:
        if (replacement := decode_match(match)) != match[0]:
            start = length + match.start() - consumed_offset
            length = start + len(replacement)
            parts += [text[consumed_offset : match.start()], replacement]
            edits.append((start, length, *match.span()))
            consumed_offset = match.end()
    if not edits:
        return None
    return DecodedText(
        "".join([*parts, text[consumed_offset:]]),
        f"{parent.decoding_steps}, {decoding_step}" if parent else decoding_step,
        edits,
        parent,
    )


def _strip_markup(match: re.Match[str]) -> str:
    return "\n" if (match[1] or "").lower() in _BLOCK_TAGS else ""


def _decode_escape(match: re.Match[str]) -> str:
    escape = match[0]
    if escape[0] == "&":
        return html.unescape(re.sub(r"^&(?:amp;)+(?=.)", "&", escape))
    if escape[0] == "\\":
        digits = re.sub(r"[\\ux]", "", escape)
        kind = escape.lstrip("\\")[0]
        if kind == "u":
            return bytes.fromhex(digits).decode("utf-16-be", errors="replace")
        if kind != "x":
            return {"n": "\n", "r": "\r", "t": "\t", "b": " ", "f": " "}.get(kind, kind)
        escape = re.sub(r"\\+x", "%", escape)
    if escape.endswith("\n"):
        return ""
    escape = re.sub(r"%(?:25)+(?=[0-9a-fA-F]{2})", "%", escape.replace("=", "%"))
    try:
        return unquote(escape, errors="strict")
    except UnicodeDecodeError:
        return unquote(escape, encoding="cp1252")


def _decode_base64_match(match: re.Match[str]) -> str:
    encoded = match[0].encode().translate(_URLSAFE_TO_STANDARD, b" \t\r\n=")
    decoded = _decode_unpadded_base64(encoded).decode(errors="replace")
    if _ALL_TEXT.fullmatch(decoded):
        return (
            f" {decoded} "
            if _INNER_CAPITAL.search(decoded) is None
            else f" {decoded}\n{_split_at_inner_capitals(decoded)} "
        )
    # The base64 data may start at any offset of the run, as after "token_" or in a URL path.
    runs = [*extract_strings(_decode_unpadded_base64(encoded[offset:])) for offset in range(4)]
    return "".join(f"\n{run}\n{_space_out_edges(run)}\n" for run in runs) or match[0]


def _decode_unpadded_base64(encoded: bytes) -> bytes:
    return binascii.a2b_base64(encoded[: len(encoded) - (len(encoded) % 4 == 1)] + b"==")


def _split_at_inner_capitals(text: str) -> str:
    """Return the lines of `text` that contain a space, with a space inserted before each inner capital."""
    return "\n".join(_INNER_CAPITAL.sub(r" \g<0>", line) for line in text.splitlines() if " " in line)


def _space_out_edges(run: str) -> str:
    """Return the first and last `_EDGE_LENGTH` characters of `run`, separated by spaces.

    Decoded binary data attaches stray letters to text, which hides word boundaries. Long names match in any
    spacing, so making each character a word restores the match.
    """
    return " ".join(run if len(run) <= 2 * _EDGE_LENGTH else f"{run[:_EDGE_LENGTH]}\n{run[-_EDGE_LENGTH:]}")
