"""Split prose, lists, `key: value` lines, Markdown and Wikipedia dumps into sentences and headings."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_MARKDOWN_HEADING = re.compile(r" {0,3}#{1,6}[ \t\u00a0]+(.*)")
_WIKI_HEADING = re.compile(r"(?<!=)(={2,6}) ?([^\s=][^=\n]{0,120}?) ?\1(?!=)")
_HORIZONTAL_RULE = re.compile(r"\s*(?:[-=*_~]{3,}\s*|```\w*\s*|\|[-:| ]+)")
_UNDERLINE = re.compile(r"(?:={3,}|-{3,})\s*$")
_BULLET = re.compile(r"\s*[-*+•]\s+")
_LIST_ITEM = re.compile(r"\s*(?:[-*+•]\s|\d{1,2}[.)]\s|\|)")
_FIELD = re.compile(r"\s*\**[^\W\d][\w./()'-]{0,30}(?: [\w./()'-]{1,30}){0,3}\**:\**(?:\s|$)")
_TERMINATOR = re.compile(r"""[.!?…]+["'”’»)\]]*(?:\[\d+\])*|[。！？]+[」』”]?""")
_WORD_BEFORE = re.compile(r"[\w.]*$")
_WORD_AFTER = re.compile(r"""(\s*)["'“‘«(\[¿¡*]*(\w*)(\.?)""")
_INITIALS = re.compile(r"(?:[^\W\d_]{1,2}\.)*[^\W\d_]")
_ADDRESS = re.compile(r"@|://|www\.")
_CONTEXT_LENGTH = 80

_ABBREVIATIONS_BEFORE_NAMES = frozenset(
    "Mr Mrs Ms Mx Dr Prof Rev Gen Col Lt Sgt Capt Sen Rep Gov Hon Mt vs v cf e.g i.e".split()
)
_ABBREVIATIONS_BEFORE_NUMBERS = frozenset(
    "no nos nr vol pt pp fig ch sec art op ca approx tel ext apt "
    "jan feb mar apr jun jul aug sep sept oct nov dec".split()
)
_SENTENCE_FINAL_ABBREVIATIONS = frozenset("jr sr st inc ltd co corp bros etc ave rd dept feat ft al".split())
_SENTENCE_OPENERS = frozenset(
    "The A An He She It They We You His Her Its Their This That These There In On At As After Before "
    "When While During However But".split()
)


@dataclass(frozen=True)
class Segment:
    """A sentence or heading, with the 1-based number of the line on which it starts."""

    text: str
    line: int
    is_heading: bool = False


def iter_segments(text: str) -> Iterator[Segment]:
    """Split `text` into sentences and headings.

    Args:
        text: Plain text, Markdown or wiki markup.

    Yields:
        The segments in order, with heading and bullet markers removed and whitespace collapsed.
    """
    for block in _iter_blocks(text):
        line = block.line
        for fragment, is_heading in [(block.text, True)] if block.is_heading else _split_block(block.text):
            if words := fragment.split():
                leading_whitespace = fragment[: len(fragment) - len(fragment.lstrip())]
                yield Segment(" ".join(words), line + leading_whitespace.count("\n"), is_heading)
            line += fragment.count("\n")


def _iter_blocks(text: str) -> Iterator[Segment]:
    """Yield the paragraphs, list entries and headings of `text`. Hard-wrapped lines stay in one block."""
    lines = re.split(r"\r\n?|\n", text)
    block_lines: list[str] = []
    first_line_number, in_entry, in_code = 1, False, False
    for index, line in enumerate(lines):
        in_code ^= line.lstrip().startswith("```")
        heading = "" if in_code else _parse_heading(lines, index, starts_block=not block_lines)
        is_separator = not line.strip() or bool(_HORIZONTAL_RULE.fullmatch(line))
        is_entry = (
            in_code
            or bool(_LIST_ITEM.match(line))
            or _is_field_line(lines, index, starts_block=not block_lines)
        )
        continues_entry = line[:1].isspace() or line[:1].islower()
        if block_lines and (heading or is_separator or is_entry or (in_entry and not continues_entry)):
            yield Segment("\n".join(block_lines), first_line_number)
            block_lines = []
        if heading:
            yield Segment(heading, index + 1, is_heading=True)
        elif not is_separator:
            if not block_lines:
                first_line_number, in_entry = index + 1, is_entry
            bullet = _BULLET.match(line)
            block_lines.append(line[bullet.end() :] if bullet else line)
    if block_lines:
        yield Segment("\n".join(block_lines), first_line_number)


def _parse_heading(lines: list[str], index: int, *, starts_block: bool) -> str:
    line = lines[index]
    if markdown_heading := _MARKDOWN_HEADING.match(line):
        return (
            markdown_heading[1].rstrip().removesuffix(" #").removesuffix(" ##").removesuffix(" ###").strip()
        )
    is_underlined = index + 1 < len(lines) and _UNDERLINE.match(lines[index + 1])
    is_title = starts_block and is_underlined and not (_HORIZONTAL_RULE.fullmatch(line) or _FIELD.match(line))
    return line.strip() if is_title else ""


def _is_field_line(lines: list[str], index: int, *, starts_block: bool) -> bool:
    if not _FIELD.match(lines[index]):
        return False
    # Wrapped prose can start a line with "as follows: ", so a lowercase key needs more evidence.
    adjacent_lines = lines[max(index - 1, 0) : index] + lines[index + 1 : index + 2]
    return starts_block or not lines[index].lstrip()[0].islower() or any(map(_FIELD.match, adjacent_lines))


def _split_block(block: str) -> Iterator[tuple[str, bool]]:
    """Yield (text, is_heading) for each sentence and wiki heading in `block`."""
    start = 0
    for heading in _WIKI_HEADING.finditer(block):
        yield from ((sentence, False) for sentence in _split_sentences(block[start : heading.start()]))
        yield heading[2], True
        start = heading.end()
    yield from ((sentence, False) for sentence in _split_sentences(block[start:]))


def _split_sentences(prose: str) -> Iterator[str]:
    start = 0
    for terminator in _TERMINATOR.finditer(prose):
        before = prose[max(start, terminator.start() - _CONTEXT_LENGTH) : terminator.start()]
        if _is_sentence_boundary(
            before, terminator[0], prose[terminator.end() : terminator.end() + _CONTEXT_LENGTH]
        ):
            yield prose[start : terminator.end()]
            start = terminator.end()
    yield prose[start:]


def _is_sentence_boundary(before: str, terminator: str, after: str) -> bool:
    if terminator[0] in "。！？":
        return True
    following = _WORD_AFTER.match(after)
    if not following or not following[2] or following[2][0].islower():
        return False
    space, next_word, next_dot = following.groups()
    token = re.split(r"\s", before)[-1]
    if not space:
        is_word = (
            next_word.istitle()
            and next_word.isalpha()
            and (len(next_word) > 1 or next_word in _SENTENCE_OPENERS)
        )
        if not token or not is_word or next_dot or _ADDRESS.search(token + terminator + after.split()[0]):
            return False
    if terminator != ".":
        return True
    word = _WORD_BEFORE.findall(token)[0]
    is_item_number = word.isdigit() and len(word) <= 2 and before.strip() == word
    if (
        is_item_number
        or word in _ABBREVIATIONS_BEFORE_NAMES
        or (word.lower() in _ABBREVIATIONS_BEFORE_NUMBERS and next_word[0].isdigit())
    ):
        return False
    if _INITIALS.fullmatch(word) or word.lower() in _SENTENCE_FINAL_ABBREVIATIONS:
        return next_word in _SENTENCE_OPENERS and not next_dot
    return True
