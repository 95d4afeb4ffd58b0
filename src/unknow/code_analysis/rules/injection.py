"""Detect tainted data in table-defined sinks, deserializers, URLs and paths."""

import ast

from unknow.code_analysis.domain.frames import CallSite, Frame
from unknow.code_analysis.domain.taint import NONE, UNKNOWN_TEXT, AbstractValue, combine_values
from unknow.code_analysis.rules.query_injection import is_raw_sql_argument, select_operator_injectable_parts
from unknow.code_analysis.rules.taint_sinks import check_call_sink, check_sink, select_taints_with_traits
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables import sinks
from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, split_identifier_words

URL_KEYWORDS = compile_keyword_pattern("url uri link href endpoint webhook")
_URL_PATH_KEYWORDS = compile_keyword_pattern("path subpath endpoint resource route")
_FILE_OPERATION_KEYWORDS = compile_keyword_pattern(
    "read load open save parse upload imread imwrite delete remove"
)
_SAFE_LOADERS = ("SafeLoader", "BaseLoader")


def check_call(call: CallSite) -> None:
    """Report tainted data that reaches a sink argument of call."""
    for hazard, selectors in sinks.SINKS.get_all(call.dotted_name):
        for value in call.get_arguments(selectors):
            is_literal = hazard is h.REGEX and call.get_argument("regex").constant is False
            if not is_literal and (hazard is not h.SQL or is_raw_sql_argument(call, value)):
                check_call_sink(
                    call, hazard, select_operator_injectable_parts(value) if hazard is h.NOSQL else value
                )
            if hazard is h.CODE and "decoded" in value.tags and not value.taints:
                call.report_finding(
                    "concealed", 506, f"`{call.display_name}` runs code that is stored in encoded form."
                )
    _check_joined_path(call)
    if call.method == "query" and call.get_arguments("engine"):  # Only pandas has that option.
        check_call_sink(call, h.CODE, call.get_argument("0"))
    if (url := get_request_destination(call)) is not None:
        check_url_injection(call.frame, call.node, url, f"`{call.display_name}`")
        _check_redirects(call, url)
        check_call_sink(call, h.HOST, combine_values(call.get_arguments("proxies proxy")))
    if call.dotted_name == "?chosen":
        check_call_sink(call, h.REFLECTION, call.callee)
    _check_deserializer(call)


def _check_joined_path(call: CallSite) -> None:
    if selectors := sinks.JOINED_PATH_SINKS.get(call.dotted_name):
        check_call_sink(
            call,
            h.PATH,
            select_taints_with_traits(combine_values(call.get_arguments(selectors)), h.HAS_PREFIX),
        )
    elif (
        "/" in (path := call.get_argument("0")).text
        and path.taints
        and _FILE_OPERATION_KEYWORDS.search(split_identifier_words(call.method))
    ):
        check_call_sink(
            call,
            h.PATH,
            select_taints_with_traits(path, h.HAS_PREFIX)
            if call.method == "read"
            else select_path_joined_taints(path),
        )


def select_path_joined_taints(path: AbstractValue) -> AbstractValue:
    """Return the taints of path that were appended by a path join rather than by concatenation."""
    return AbstractValue(
        taints=frozenset(t for t in path.taints if h.HAS_PREFIX in t.traits and h.RELATIVE not in t.traits)
    )


def get_request_destination(call: CallSite) -> AbstractValue | None:
    """Return the URL or host that call contacts, or None if it is not a network request."""
    if selectors := sinks.HTTP_CALLS.get(call.dotted_name):
        url = call.get_argument(selectors)
        return url.items[0] if url.items else url
    if call.method == "setopt" and call.get_argument("0").dotted_name.endswith(".URL"):
        return call.get_argument("1")
    if call.dotted_name in sinks.POSSIBLE_HTTP_CALLS:
        url = call.get_argument("0 url")
        if url.text.startswith(("http", "/", f"{UNKNOWN_TEXT}/")) or any(
            URL_KEYWORDS.search(split_identifier_words(t.name)) for t in url.taints
        ):
            return url
    return None


def check_url_injection(frame: Frame, node: ast.expr | ast.stmt, url: AbstractValue, sink_label: str) -> None:
    """Report tainted data that controls the host of url or, failing that, its path."""
    if not check_sink(frame, node, h.HOST, url, sink_label):
        in_path = select_taints_with_traits(url, h.IN_URL_PATH).taints
        paths = frozenset(
            taint for taint in in_path if _URL_PATH_KEYWORDS.search(split_identifier_words(taint.name))
        )
        check_sink(
            frame, node, h.URL_PATH, AbstractValue(taints=paths or in_path), sink_label, is_note=not paths
        )


def _check_redirects(call: CallSite, url: AbstractValue) -> None:
    """Report a request to any public host that follows redirects, which can lead to a private address."""
    redirect_option = call.get_arguments("allow_redirects follow_redirects")
    follows_by_default = (
        call.dotted_name.startswith(("requests.", "aiohttp.", "urllib.request.url")) and call.method != "head"
    )
    if redirect_option[0].constant if redirect_option else follows_by_default:
        for taint in (
            select_taints_with_traits(url, h.PUBLIC_ADDRESS).taints
            - select_taints_with_traits(url, h.ALLOWLISTED_HOST).taints
        ):
            message = (
                f"{taint.source.label} is checked for a private address, but a redirect to one is followed."
            )
            call.report_finding("host", 918, message)


def _check_deserializer(call: CallSite) -> None:
    data = call.get_argument("0 stream file f source text")
    if call.dotted_name in ("yaml.load", "yaml.load_all"):
        loader = call.get_argument("1 Loader")
        bases: list[str] = [
            *getattr(loader_class, "get_library_bases", list)() for loader_class in loader.targets
        ]
        is_safe = any(name.endswith(_SAFE_LOADERS) for name in (loader.dotted_name, *bases))
        check_call_sink(call, h.DESERIALIZATION, NONE if is_safe else data)
    elif (call.dotted_name == "numpy.load" and call.get_argument("allow_pickle").constant) or (
        call.dotted_name == "torch.load" and call.get_argument("weights_only").constant is False
    ):
        check_call_sink(call, h.DESERIALIZATION, data)
    elif (
        call.dotted_name == "torch.load" and "weights_only" not in call.keywords
    ):  # Safe only from version 2.6 on.
        check_call_sink(
            call, h.DESERIALIZATION, data, is_note=all(taint.source.kind == "stored" for taint in data.taints)
        )
    elif (
        call.get_argument("allow_dangerous_deserialization").constant
        or call.get_argument("safe_mode").constant is False
    ):
        check_call_sink(call, h.DESERIALIZATION, call.get_argument("0"))
    elif call.method == "recv_pyobj":
        call.report_finding("object", 502, "What the peer sends is unpickled, which can run code.")
    elif call.dotted_name == "ruamel.yaml.YAML" and call.get_argument("typ").text == "unsafe":
        call.report_finding("object", 502, "This YAML loader can run code while it loads.")
    elif (
        call.dotted_name == "lxml.etree.XMLParser" and call.get_argument("resolve_entities").constant is True
    ) or (
        call.method == "setFeature"
        and "external" in call.get_argument("0").dotted_name
        and call.get_argument("1").constant
    ):
        call.report_finding("entity", 611, "The XML parser reads external entities.")
