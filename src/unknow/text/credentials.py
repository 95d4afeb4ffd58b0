"""Find and mask passwords and API keys in quoted text, such as an error, a prompt or a line of code."""

import re

MASK = "▇▇▇"
_CREDENTIAL_KEY = r"""(?i:passw(?:or)?d|pwd|secret|token|api[_-]?key)(?![a-z])\w{0,20}["']?"""
_UNQUOTED_VALUE = r"""([^\s"'&,;(){}[\]]++)(?![([])"""
_CREDENTIAL = re.compile(
    "|".join(
        (
            r"://([^/\s]{1,200})@",
            rf"""{_CREDENTIAL_KEY}(?:: \w+)? ?[=:] ?f?(?:"(?![ {{])([^"\n]+)"|'(?![ {{])([^'\n]+)')""",
            rf"{_CREDENTIAL_KEY} ?[=:] ?{_UNQUOTED_VALUE}",
            rf"(?:--password|\bBearer|Authorization\W+Basic) {_UNQUOTED_VALUE}",
            r"""\bauth=\(["'][^"']*["'], ?["']([^"']+)""",
            rf"\bmysql\w* [^\n]{{0,80}}?(?<= )-p{_UNQUOTED_VALUE}",
            r"(?<![\w+/-])(?=[\w-]{24})(?=[\w-]*\d)(?=[\w-]*[A-Za-z])([\w-]++)(?!/|\.\w)",
        )
    ),
    re.ASCII,
)


def find_credential_spans(text: str) -> list[tuple[int, int]]:
    """Find the credentials in `text`.

    A credential is recognized by its context, such as "password=", or as a long alphanumeric token that is
    not part of a path.

    Args:
        text: The text to search.

    Returns:
        The (start, end) offsets of each credential, in text order.
    """
    return [match.span(match.lastindex or 0) for match in _CREDENTIAL.finditer(text)]


def mask_credentials(text: str) -> str:
    """Mask the credentials that `find_credential_spans` finds.

    Args:
        text: Text that an output is about to quote.

    Returns:
        `text` with each credential replaced by `MASK`.
    """
    for start, end in reversed(find_credential_spans(text)):
        text = f"{text[:start]}{MASK}{text[end:]}"
    return text
