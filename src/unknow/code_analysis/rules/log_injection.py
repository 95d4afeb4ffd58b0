"""Detect tainted text in logs, where a line break can forge an entry."""

import ast
import re
from functools import lru_cache

from unknow.code_analysis.domain import strings
from unknow.code_analysis.domain.frames import CallSite, Frame
from unknow.code_analysis.domain.taint import UNKNOWN_TEXT, AbstractValue, combine_values, make_sequence
from unknow.code_analysis.rules.taint_sinks import check_call_sink, check_sink, select_taints_with_traits
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables import sinks
from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, split_identifier_words

_LOG_KEYWORDS = compile_keyword_pattern("log logfile audit journal")
_LOGGING_DESCRIPTION = re.compile(r"\b(?:log(?! in| out)|logs|audit|journal)\b")
_LOG_LEVEL_PREFIX = re.compile(r"[\0 \[]*(?:DEBUG|INFO|WARN|WARNING|ERROR|AUDIT)\b")
_ESCAPING_FORMATTER = re.compile(
    r"^class (\w+)\((?:logging\.)?(?:Formatter|Filter)\):\n(?:(?:[ \t].*)?\n)*?"
    r"[ \t].*(?:(?:replace|sub)\(.*\\[nx]|json\.dumps|unicode.escape)",
    re.MULTILINE,
)


def check_call(call: CallSite) -> None:
    """Report tainted text that call writes to a logger or a log file."""
    if call.dotted_name in sinks.LOG_CALLS:
        _check_logger_call(call)
    elif call.method in ("write", "writelines", "write_text") and "csv" not in call.dotted_name:
        file, text = (
            (call.get_argument("0"), call.get_argument("1"))
            if call.dotted_name == "os.write"
            else (call.receiver, call.get_argument("0"))
        )
        if text.taints and (_is_log_file(call.frame, file) or _is_log_entry(text)):
            check_call_sink(call, h.LOG, text)
    elif call.dotted_name == "print" and (text := combine_values(call.positional)).taints:
        if (
            _LOG_KEYWORDS.search(split_identifier_words(call.frame.name))
            or _is_log_file(call.frame, call.get_argument("file"))
            or _is_log_entry(call.get_argument("0"))
        ):
            check_call_sink(call, h.LOG, text)
    elif (
        call.method == "append"
        and _is_single_line(call.get_argument("0").text)
        and _LOG_KEYWORDS.search(split_identifier_words(call.display_name))
    ):
        check_call_sink(call, h.LOG, call.get_argument("0"))


def _check_logger_call(call: CallSite) -> None:
    call.frame.record_effect("logged", call.node)
    if not any(value.taints for value in call.arguments) or _has_escaping_formatter(call.frame.module.text):
        return
    message, *values = call.positional[call.method == "log" :] or [call.get_argument("msg")]
    if call.dotted_name.startswith("loguru.") and values:
        message = strings.apply_str_format(message, values, call.keywords)
    elif values:
        message = strings.apply_percent_format(message, make_sequence(values))
    formatted_extras = (
        v for key, v in call.get_argument("extra").fields or () if f"%({key})s" in call.frame.module.text
    )
    check_call_sink(call, h.LOG, combine_values([message, *formatted_extras]))


@lru_cache(maxsize=16)
def _has_escaping_formatter(source: str) -> bool:
    """Return whether source creates a formatter or filter that keeps each log record on one line."""
    formatter_match = _ESCAPING_FORMATTER.search(source)
    return (
        bool(formatter_match and source.count(f"{formatter_match[1]}(") > 1)
        or "JSONRenderer(" in source
        or "JsonFormatter()" in source
    )


def _is_single_line(text: str) -> bool:
    return text.endswith("\n") and text.count("\n") == 1


def _is_log_file(frame: Frame, file: AbstractValue) -> bool:
    if file.dotted_name == "sys.stderr" and frame.entry and frame.entry.kind != "plain":
        return True  # A server logs to stderr.
    has_known_type = file.dotted_name[:1] not in ("", "?")
    return bool(
        _LOG_KEYWORDS.search(split_identifier_words(f"{file.text} {file.dotted_name}"))
        or (has_known_type and _LOGGING_DESCRIPTION.search(frame.description_words))
    )


def _is_log_entry(text: AbstractValue) -> bool:
    """Return whether text is a single line that starts with a log level or a timestamp."""
    has_timestamp = "clock" in text.tags and text.text.startswith(
        (f"{UNKNOWN_TEXT} ", f"{UNKNOWN_TEXT}\t", f"[{UNKNOWN_TEXT}] ")
    )
    return (has_timestamp or bool(_LOG_LEVEL_PREFIX.match(text.text))) and "\n" not in text.text[:-1]


def check_returned_log_entry(frame: Frame, node: ast.stmt | ast.expr, text: AbstractValue) -> None:
    """Report tainted text in a log entry that a plain function returns for its caller to write."""
    is_log_function = _LOG_KEYWORDS.search(split_identifier_words(frame.name)) and "\n" not in text.text[:-1]
    if (is_log_function or _is_log_entry(text)) and not any(
        e.kind in ("logged", "opened") for e in frame.effects
    ):
        check_sink(
            frame, node, h.LOG, select_taints_with_traits(text, h.HAS_PREFIX), "the returned log entry"
        )
