"""Abstract string operations, which track the syntactic context of each tainted substring."""

import re
from collections.abc import Mapping, Sequence
from string import Formatter

from unknow.code_analysis.domain.taint import (
    TEMPLATE_TYPE_NAME,
    UNKNOWN_TEXT,
    AbstractValue,
    Taint,
    add_traits,
    combine_values,
    extend_access_path,
    is_template,
    make_literal,
)
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.sanitizers import SANITIZERS

_MAX_TEXT_LENGTH = 4000
_HTML_TAG = re.compile(
    r"</?(?:html|head|body|title|div|span|p|a|b|i|u|h[1-6]|ul|ol|li|table|tr|td|th|img|input|form|script|style|"
    r"br|em|strong|pre|textarea|button|label|option|iframe|blockquote|section|article|small|meta|"
    r"svg|figure|figcaption|caption|header|footer|nav|aside|dl|dt|dd|select|tbody|thead|mark|cite|font|video)[\s>/]",
    re.IGNORECASE,
)
_OPEN_TAG = re.compile(r"<\w[^<>]*\Z")
_OPEN_ATTRIBUTE_VALUE = re.compile(r"""([\w-]+)\s*=\s*(?:"([^"]*)|'([^']*))\Z""")
_COMPLETE_HOST_PREFIX = re.compile(r"(?:[\w\0]+://)?[^/?#]+[/?#]|/[^/]|\0+\Z")
_OPEN_HEADER_LINE = re.compile(
    r"(?:(?:^|\n)(?:[A-Z][\w-]+|x-[\w-]+|location|\0):|^(?:GET|POST|HEAD|PUT|HTTP/1\.[01])) [^\n]*\Z"
)
_BALANCED_QUOTES = re.compile(r"""(?:[^'"]|'[^']*'|"[^"]*")*""")
_NUMERIC_COLUMN_NAME = re.compile(r"id$|count|total|price|amount|_at$|date")
_PERCENT_SPECIFIER = re.compile(r"%(?:\((\w+)\))?[-+ #0-9.*]*([a-zA-Z%])")


def contains_html_tag(text: str) -> bool:
    """Return whether text contains a common HTML tag."""
    return "<" in text and bool(_HTML_TAG.search(text))


def find_unescaped_variables(template: str) -> list[str]:
    """Return the variables that a Jinja template renders without escaping."""
    unescaped_blocks = "".join(re.findall(r"autoescape (?:false|off).*?endautoescape", template, re.DOTALL))
    return re.findall(r"\{\{\s*(\w+)[\w.]*\s*\|\s*safe\b", template) + re.findall(
        r"\{\{\s*(\w+)", unescaped_blocks
    )


def url_prefix_fixes_host(prefix: str) -> bool:
    """Return whether text appended to the URL prefix can no longer change the host."""
    scheme, separator, rest = prefix.partition("://")
    return bool(re.match(r"[^/?#]+[/?#]|\0+\Z", rest) if separator else _COMPLETE_HOST_PREFIX.match(scheme))


def concatenate_strings(fragments: Sequence[AbstractValue]) -> AbstractValue:
    """Return the concatenation of fragments, with context traits added to each taint."""
    texts = [str(p.constant) if isinstance(p.constant, int) else p.text for p in fragments]
    text = "".join(texts)
    if UNKNOWN_TEXT not in text and len(text) <= _MAX_TEXT_LENGTH:
        return make_literal(text)._replace(tags=combine_values(fragments).tags)
    contextualized, start, is_html = [], 0, contains_html_tag(text)
    for fragment, fragment_text in zip(fragments, texts, strict=True):
        if fragment.taints:
            prefix, next_character = (
                text[max(0, start - _MAX_TEXT_LENGTH) : start],
                text[start + len(fragment_text) :][:1],
            )
            if fragment.dotted_name == "list()" or fragment.items is not None or fragment.fields is not None:
                fragment = apply_format_conversion(fragment, "r")  # noqa: PLW2901
            taints = frozenset(
                _add_context_traits(t, prefix, fragment_text, next_character, is_html=is_html)
                for t in fragment.taints
            )
            contextualized.append(AbstractValue(taints=taints))
        contextualized.append(AbstractValue(tags=fragment.tags))
        start += len(fragment_text)
    if len(text) > _MAX_TEXT_LENGTH:
        text = text[: _MAX_TEXT_LENGTH // 2] + UNKNOWN_TEXT + text[-_MAX_TEXT_LENGTH // 2 :]
    return combine_values(contextualized)._replace(
        text=text,
        is_constant=all(p.is_constant for p in fragments),
        if_false=None if text.strip(UNKNOWN_TEXT) else frozenset(),
    )


def make_template_string(fragments: Sequence[AbstractValue]) -> AbstractValue:
    """Return a t-string, whose interpolated values stay separate from its text until code joins them."""
    return combine_values(
        (
            fragment if is_template(fragment) else extend_access_path(fragment, TEMPLATE_TYPE_NAME)
            for fragment in fragments
        ),
        TEMPLATE_TYPE_NAME,
    )


def _add_context_traits(
    taint: Taint, prefix: str, fragment_text: str, next_character: str, *, is_html: bool
) -> Taint:
    traits = {*taint.traits, h.SCALAR}
    if prefix:
        traits |= {h.HAS_PREFIX, h.RELATIVE, h.NO_LEADING_DASH}
        if url_prefix_fixes_host(prefix + fragment_text.partition(UNKNOWN_TEXT)[0]):
            traits.add(h.HOST.name)
            if "?" not in prefix + fragment_text and prefix.endswith("/"):
                traits.add(h.IN_URL_PATH)
    if _OPEN_HEADER_LINE.search(prefix[-200:]):
        traits.add(h.IN_HEADER)
    if next_character == "." and fragment_text == UNKNOWN_TEXT:
        traits.add(h.SUBDOMAIN)
    quotes = {
        trait
        for trait, quote in ((h.IN_SINGLE_QUOTES, "'"), (h.IN_DOUBLE_QUOTES, '"'))
        if prefix.count(quote) % 2
    }
    is_quoted = quotes and h.SHELL.name in traits and not _BALANCED_QUOTES.fullmatch(prefix)
    if is_quoted and "$" not in traits and fragment_text == UNKNOWN_TEXT:
        traits.discard(h.SHELL.name)  # The quotes that shlex.quote adds have no effect inside other quotes.
    if (
        taint.source.label.endswith("a database")
        and fragment_text == UNKNOWN_TEXT
        and _is_raw_text_column(taint)
    ):
        if prefix.endswith(("= '", "='")):
            traits.discard(h.SQL.name)
        elif is_html and prefix.endswith(">") and next_character == "<":
            traits.discard(h.HTML.name)
    if is_html:
        traits.add(h.IN_HTML)
        if fragment_text == UNKNOWN_TEXT and not _is_escaped_for_html_context(prefix, traits):
            traits -= {"<", h.HTML.name}
    return Taint(taint.source, taint.access_path, frozenset(traits | quotes))


def _is_raw_text_column(taint: Taint) -> bool:
    """Return whether taint is an unmodified database text column, which a user may have written."""
    return not any("(" in step or _NUMERIC_COLUMN_NAME.search(step) for step in taint.access_path)


def _is_escaped_for_html_context(prefix: str, traits: set[str]) -> bool:
    """Return whether traits suffice for the HTML context after prefix. In a tag, escaping `<` does not."""
    tag = _OPEN_TAG.search(prefix[-300:])
    if {" ", "(", '"', "'"} <= traits:
        return True
    if tag is None:  # In a script, an injection outside a string literal needs no closing quote.
        script = prefix.rpartition("<script>")[2] if "<script>" in prefix else "<"
        return "<" in script or bool(traits & {h.IN_SINGLE_QUOTES, h.IN_DOUBLE_QUOTES, "\n"})
    quoted = _OPEN_ATTRIBUTE_VALUE.search(tag[0])
    if quoted is None:
        return h.HTML.name in traits
    attribute, value_prefix = quoted[1].lower(), quoted[2] or quoted[3]
    if attribute.startswith("on"):
        return False
    is_link = attribute in ("href", "action") or (
        attribute == "src" and tag[0].startswith(("<iframe", "<script"))
    )
    if is_link and not value_prefix and not traits & {h.WEB_SCHEME, h.HOST.name, ":"}:
        return False
    return ('"' if quoted[2] is not None else "'") in traits


def apply_format_conversion(value: AbstractValue, conversion: str) -> AbstractValue:
    """Return value after a format conversion such as `!r` or `%d`."""
    if conversion in ("r", "a"):
        return add_traits(combine_values([value]), SANITIZERS.get_all("repr")[0])
    return (
        add_traits(combine_values([value]), h.NUMBER_TRAITS)
        if conversion and conversion in "dfxeg"
        else value
    )


def apply_percent_format(template: AbstractValue, arguments: AbstractValue) -> AbstractValue:
    """Return the value of `template % arguments`."""
    positional = list(arguments.items or [arguments])
    fragments, end = [], 0
    for match in _PERCENT_SPECIFIER.finditer(template.text):
        fragments.append(_make_text_fragment(template.text[end : match.start()]))
        end = match.end()
        if match[1]:
            fragments.append(
                apply_format_conversion(
                    arguments.get_field(match[1]) or combine_values([arguments]), match[2]
                )
            )
        elif match[2] != "%":
            fragments.append(
                apply_format_conversion(
                    positional.pop(0) if positional else combine_values([arguments]), match[2]
                )
            )
    unused_arguments = positional if UNKNOWN_TEXT in template.text and not end else []
    return _add_template_taints(
        template,
        concatenate_strings([*fragments, _make_text_fragment(template.text[end:]), *unused_arguments]),
    )


def apply_str_format(
    template: AbstractValue, positional: Sequence[AbstractValue], keywords: Mapping[str, AbstractValue]
) -> AbstractValue:
    """Return the value of `template.format(*positional, **keywords)`."""
    all_arguments = combine_values([*positional, *keywords.values()])
    fragments, unnumbered = [], iter(positional)
    try:
        for text, field, format_spec, conversion in Formatter().parse(template.text):
            fragments.append(_make_text_fragment(text))
            if field is not None:
                numbered = dict(zip(map(str, range(len(positional))), positional, strict=True))
                value = (
                    {**numbered, **keywords}.get(field, all_arguments)
                    if field
                    else next(unnumbered, all_arguments)
                )
                fragments.append(apply_format_conversion(value, conversion or (format_spec or "")[-1:]))
    except ValueError:
        fragments = [_make_text_fragment(template.text), all_arguments]
    return _add_template_taints(
        template,
        concatenate_strings([*fragments, all_arguments] if template.text == UNKNOWN_TEXT else fragments),
    )


def _make_text_fragment(text: str) -> AbstractValue:
    return AbstractValue(text=text, is_constant=UNKNOWN_TEXT not in text)


def _add_template_taints(template: AbstractValue, result: AbstractValue) -> AbstractValue:
    combined = combine_values((template, result))
    return result._replace(taints=combined.taints, tags=combined.tags)


def join_path(fragments: Sequence[AbstractValue]) -> AbstractValue:
    """Return fragments joined as a path, where an absolute fragment discards everything before it."""
    trailing_fragments = [add_traits(fragment, frozenset({h.HAS_PREFIX})) for fragment in fragments[1:]]
    taints = (
        t._replace(traits=t.traits - {h.NORMALIZED_PATH})
        for t in combine_values([*fragments[:1], *trailing_fragments]).taints
    )
    # A component joined to a fixed directory is not treated as an operator setting.
    if fragments and fragments[0].text.startswith("/"):
        taints = (
            t._replace(traits=t.traits - {h.PATH.name, h.IS_SETTING}) if h.IS_SETTING in t.traits else t
            for t in taints
        )
    text = "/".join(fragment.text for fragment in fragments)[:_MAX_TEXT_LENGTH]
    return AbstractValue(
        taints=frozenset(taints), tags=combine_values(fragments).tags, text=text or UNKNOWN_TEXT
    )
