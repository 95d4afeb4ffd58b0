"""Detect tainted data in HTML, headers and other generated output."""

import ast
import re

from unknow.code_analysis.domain import strings
from unknow.code_analysis.domain.frames import CallSite, Frame
from unknow.code_analysis.domain.memory_model import get_identifier
from unknow.code_analysis.domain.taint import AbstractValue, combine_values
from unknow.code_analysis.rules import log_injection
from unknow.code_analysis.rules.injection import check_url_injection, select_path_joined_taints
from unknow.code_analysis.rules.input_validation import check_protocol_relative_link
from unknow.code_analysis.rules.query_injection import QUERY_STATEMENT
from unknow.code_analysis.rules.resource_exhaustion import check_unbounded_growth
from unknow.code_analysis.rules.taint_sinks import check_call_sink, check_sink, select_taints_with_traits
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables import sinks
from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, split_identifier_words

_HEADER_LINE = re.compile(r"\r\n|^(?:Set-Cookie|Location|Content-Disposition|From|To|Subject): ")
_HEADER_NAMES = re.compile(r"location|set-cookie|content-(disposition|type|language)|x-[\w-]+", re.I)
_CGI_HEADER = re.compile(r"(?:Content-(?:Type|Disposition|Language)|Set-Cookie): ")
_SHELL_SHEBANG = re.compile(r"#!\S*(?:env )?\w*sh\b")
_PAGE_KEYWORDS = compile_keyword_pattern("web_page webpage browser html_(page|snippet|string|response)")
_RESPONSE_KEYWORDS = compile_keyword_pattern("response resp res")
_REQUEST_HEADER_KEYWORDS = compile_keyword_pattern("auth authorization token api request")


def check_call(call: CallSite) -> None:
    """Report tainted data that call emits as HTML, a header or a shell script."""
    if call.keywords and (bodies := call.get_arguments("html html_body html_content html_message")):
        check_call_sink(call, h.HTML, select_taints_with_traits(combine_values(bodies), h.IN_HTML))
    if call.method == "render_template_string":
        check_call_sink(
            call,
            h.HTML,
            combine_values(
                call.get_arguments(" ".join(strings.find_unescaped_variables(call.get_argument("0").text)))
            ),
        )
    elif call.dotted_name in sinks.HTML_RENDER_CALLS:
        check_call_sink(call, h.HTML, select_taints_with_traits(call.get_argument("0"), h.IN_HTML))
    elif call.dotted_name in sinks.WRITE_CALLS:
        text = call.get_argument("2 msg" if call.method == "sendmail" else "0")
        _check_output_text(call.frame, call.node, text, f"`{call.display_name}`")
        if call.dotted_name.endswith("wfile.write") and any(
            effect.kind == "html type" for effect in call.frame.effects
        ):
            check_call_sink(call, h.HTML, text)
    elif call.method == "send_header" and "text/html" in call.get_argument("1").text:
        call.frame.record_effect("html type", call.node)
    elif call.dotted_name == "print":  # A CGI script writes its response with print.
        if _CGI_HEADER.match(call.get_argument("0").text):
            check_call_sink(call, h.HEADER, select_taints_with_traits(call.get_argument("0"), h.IN_HEADER))
        check_call_sink(call, h.HTML, select_taints_with_traits(call.get_argument("0"), h.IN_HTML))
    elif call.dotted_name in sinks.HTML_RESPONSES or call.dotted_name in sinks.NON_HTML_RESPONSES:
        content_types = [
            content_type.text for content_type in call.get_arguments("content_type mimetype media_type")
        ]
        if any("html" in content_type for content_type in content_types) or (
            not content_types and call.dotted_name in sinks.HTML_RESPONSES
        ):
            body = call.get_argument("0 content text body response")
            if body.fields is None and body.get_unsanitized_taints(h.HTML):
                label = body.get_unsanitized_taints(h.HTML)[0].source.label
                call.frame.record_effect("html response", call.node, f"{label} reaches `{call.display_name}`")


def check_header_tuple(frame: Frame, node: ast.expr, name: AbstractValue, value: AbstractValue) -> None:
    """Report a tainted value in a WSGI or ASGI (name, value) header tuple."""
    if _HEADER_NAMES.fullmatch(name.text) and (name.text != "location" or isinstance(name.constant, bytes)):
        check_sink(frame, node, h.HEADER, frame.refine_value(value), f"the header `{name.text}`")


def _check_output_text(frame: Frame, node: ast.expr | ast.stmt, text: AbstractValue, sink_label: str) -> None:
    if text.taints:
        check_sink(frame, node, h.HTML, select_taints_with_traits(text, h.IN_HTML), sink_label)
        if _HEADER_LINE.search(text.text):
            check_sink(frame, node, h.HEADER, select_taints_with_traits(text, h.IN_HEADER), sink_label)
        if _SHELL_SHEBANG.match(text.text):
            check_sink(frame, node, h.SHELL, text, sink_label)


def check_return_value(
    frame: Frame, node: ast.Return | ast.Yield | ast.YieldFrom, value: AbstractValue
) -> None:
    """Report tainted data in the page, header or query that an entry point returns or yields."""
    entry = frame.entry
    if entry is None or not value.taints:
        return
    is_tuple = isinstance(node.value, ast.Tuple) and value.items is not None
    body, *extra_items = value.items or (value,) if is_tuple else (value,)
    headers = next((part for part in extra_items if part.fields is not None), AbstractValue())
    check_sink(frame, node, h.HEADER, headers, "the response's headers")
    if (
        "Response" in body.dotted_name
        or "make_response" in body.dotted_name
        or "text/plain" in (headers.get_field("Content-Type") or body).text
    ):
        return
    is_text = body.fields is None and body.items is None
    _check_output_text(frame, node, body, "the returned text")
    if QUERY_STATEMENT.match(body.text):
        check_sink(frame, node, h.SQL, body, "the returned query")
    if (
        entry.kind == "page"
        and is_text
        and (
            select_taints_with_traits(body, h.HAS_PREFIX).taints
            or "(" not in body.dotted_name.removesuffix("strip()")
        )
    ):
        check_sink(frame, node, h.HTML, body, "the returned page")
    elif entry.kind == "plain" and is_text:
        _check_returned_string(frame, node, body)
    elif body.fields is not None and (entry.kind != "api" or "header" in frame.description_words):
        for key, field in (body.get_field("headers") or body).fields or ():
            if (
                isinstance(key, str)
                and _HEADER_NAMES.fullmatch(key)
                and (key != "location" or "header" in frame.description_words)
            ):
                check_sink(frame, node, h.HEADER, field, f"the header `{key}`")


def _check_returned_string(frame: Frame, node: ast.expr | ast.stmt, text: AbstractValue) -> None:
    """Check the string that a plain function returns as if its caller passed it to a sink."""
    if _PAGE_KEYWORDS.search(frame.description_words):
        check_sink(frame, node, h.HTML, select_taints_with_traits(text, h.HAS_PREFIX), "the returned page")
    elif text.text.startswith(("http://", "https://")) and "url" in split_identifier_words(frame.name):
        check_url_injection(frame, node, text, "the returned URL")
    elif text.text.startswith("/") and " " not in text.text:
        check_sink(frame, node, h.PATH, select_path_joined_taints(text), "the returned path")
    log_injection.check_returned_log_entry(frame, node, text)
    check_protocol_relative_link(frame, node, text)


def check_item_store(
    frame: Frame, node: ast.Subscript, container: AbstractValue, key: AbstractValue, value: AbstractValue
) -> None:
    """Check `container[key] = value` for header injection and unbounded growth."""
    name = split_identifier_words(get_identifier(node.value))
    check_unbounded_growth(frame, node.value, combine_values([key, value]) if "random" in key.tags else key)
    if key.text.lower() == "bcc" and value.is_constant:
        frame.record_effect("bcc", node)
    if key.text.lower() == "content-type" and "html" not in value.text:
        frame.record_effect("non-html type", node)
    is_response = "Response" in container.dotted_name or (
        _RESPONSE_KEYWORDS.search(name) and _HEADER_NAMES.fullmatch(key.text)
    )
    # HTTP clients refuse line breaks in the headers of a request.
    is_headers = "header" in name and (
        isinstance(node.value, ast.Attribute) or "header" in split_identifier_words(frame.name)
    )
    if (is_response or is_headers) and not _REQUEST_HEADER_KEYWORDS.search(
        split_identifier_words(f"{key.text} {container.dotted_name}")
    ):
        # A header name passed directly to a plain function is chosen by its trusted caller.
        key_taints = frozenset(t for t in key.taints if t.source.kind == "declared" or t.access_path)
        check_sink(
            frame, node, h.HEADER, combine_values((AbstractValue(taints=key_taints), value)), "a header"
        )
