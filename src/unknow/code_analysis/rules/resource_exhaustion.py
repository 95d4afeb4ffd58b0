"""Detect time and memory use that untrusted input controls without a bound."""

import ast
import re

from unknow.code_analysis.domain.frames import CallSite, Frame, FunctionInfo
from unknow.code_analysis.domain.memory_model import get_identifier
from unknow.code_analysis.domain.taint import AbstractValue, combine_values
from unknow.code_analysis.modules import get_parent
from unknow.code_analysis.rules.taint_sinks import check_call_sink, check_sink, select_numeric_taints
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.name_patterns import (
    compile_keyword_pattern,
    make_name_set,
    split_identifier_words,
)

_DECOMPRESSION_READS = make_name_set(
    "{compression.,}{gzip,bz2,lzma,zstd}.{open,GzipFile,BZ2File,LZMAFile,ZstdFile}().read "
    "{compression.,}{zlib,lzma,bz2,zstd}.{decompressobj,{LZMA,BZ2,Zstd}Decompressor}().decompress"
)
_ARCHIVE_MEMBER_READS = make_name_set("zipfile.ZipFile(){,.open()}.read tarfile.*.extractfile().read")
_ACCUMULATOR_KEYWORDS = compile_keyword_pattern(
    "cache history seen recent searches queue buffer visit session"
)


def is_unbounded_declared_input(value: AbstractValue) -> bool:
    """Return whether value is unbounded input of a registered tool or route.

    Plain functions are excluded, because a loop count there is usually just arithmetic.
    """
    return any(taint.source.kind == "declared" for taint in value.get_unsanitized_taints(h.SIZE))


def check_call(call: CallSite) -> None:
    """Report an unbounded size, count or decompression in call."""
    if call.dotted_name in ("min", "max"):
        call.frame.record_effect("compared", call.node, data=combine_values(call.positional))
    elif call.dotted_name == "range":
        stop_taints = call.get_argument("1" if call.get_arguments("1") else "0").taints
        count = AbstractValue(
            taints=frozenset(taint for taint in stop_taints if "len()" not in taint.access_path)
        )
        check_call_sink(
            call,
            h.SIZE,
            count,
            is_note=not is_unbounded_declared_input(count)
            and not (call.frame.entry and _is_materialized_as_list(call.node)),
        )
    elif call.dotted_name in ("bytes", "bytearray") or call.method in ("read", "recv", "readexactly"):
        _check_read_size(call, call.get_argument("0"))
    elif call.dotted_name == "itertools.islice" and call.get_argument("0").dotted_name.endswith(
        ("cycle()", "count()")
    ):
        check_call_sink(call, h.SIZE, call.get_argument("1"))
    elif call.dotted_name == "pow" and len(call.positional) == 2:
        check_call_sink(
            call,
            h.SIZE,
            call.get_argument("1"),
            is_note=not is_unbounded_declared_input(call.get_argument("1")),
        )
    elif call.method in ("append", "add") and isinstance(call.node.func, ast.Attribute):
        check_unbounded_growth(call.frame, call.node.func.value, call.get_argument("0"))
    elif call.dotted_name == "lxml.etree.XMLParser" and call.get_argument("huge_tree").constant:
        call.report_finding("expansion", 400, "The parser's limits on size and nesting are switched off.")
    if call.dotted_name in _DECOMPRESSION_READS and not call.get_arguments(
        "1 max_length" if call.method == "decompress" else "0"
    ):
        check_call_sink(call, h.DECOMPRESSION, combine_values([call.receiver, *call.arguments]))


def _is_materialized_as_list(range_call: ast.Call) -> bool:
    match consumer := get_parent(range_call):
        case ast.comprehension():
            return isinstance(get_parent(consumer), ast.ListComp)
        case ast.For(body=[*_, ast.Expr(value=ast.Call(func=function))]) | ast.Call(func=function):
            return get_identifier(function) in ("append", "list")
    return False


def _check_read_size(call: CallSite, size: AbstractValue) -> None:
    if call.dotted_name in _ARCHIVE_MEMBER_READS:
        if not call.frame.state.facts and not (call.positional and call.dotted_name.count("()") > 1):
            call.frame.record_effect("unpacked", call.node)
    elif call.dotted_name.startswith("fastapi.UploadFile()") and not call.arguments:
        call.frame.record_effect("upload", call.node, "The upload")
    elif len(size.taints) == 1:
        (taint,) = size.taints
        is_peer_controlled = taint.source.label.endswith("the network") and {
            "unpack()",
            "from_bytes()",
        } & set(taint.access_path)
        if is_peer_controlled and not any(effect.kind == "compared" for effect in call.frame.effects):
            call.report_finding("size", 400, "The peer controls the read size, and no bound is set.")
        elif "open" not in call.dotted_name:
            check_call_sink(call, h.SIZE, select_numeric_taints(size))


def check_arithmetic(
    frame: Frame,
    node: ast.expr | ast.stmt,
    operation: ast.operator,
    left: AbstractValue,
    right: AbstractValue,
) -> None:
    """Report an unbounded repetition count or exponent."""
    if isinstance(operation, ast.Mult):
        for side, repeated, times in (("left", left, right), ("right", right, left)):
            is_text = any(h.IS_TEXT in t.traits and not t.access_path for t in repeated.taints)
            is_list = isinstance(getattr(node, side, None), ast.List)
            if (
                is_list
                or repeated.string_constants
                or (is_text and not select_numeric_taints(repeated).taints)
            ):
                check_sink(frame, node, h.SIZE, times, "a repetition")
    elif isinstance(operation, ast.Pow | ast.LShift):
        check_sink(
            frame,
            node,
            h.SIZE,
            right,
            "an exponent",
            is_note=not is_unbounded_declared_input(right) or not frame.entry,
        )


def check_function_call(call: CallSite, function: FunctionInfo) -> None:
    """Report an unbounded recursion depth or cache size in a call of the analyzed function."""
    if function is call.frame.function:
        for node, value in zip(call.node.args, call.positional, strict=False):
            if isinstance(getattr(node, "op", None), ast.Sub) and is_unbounded_declared_input(
                select_numeric_taints(value)
            ):
                check_sink(
                    call.frame, call.node, h.SIZE, select_numeric_taints(value), "the depth of a recursion"
                )
    if function.is_cached and is_unbounded_declared_input(arguments := combine_values(call.arguments)):
        decorator_texts = [
            ast.unparse(decorator) for decorator in getattr(function.node, "decorator_list", ())
        ]
        if any(text.endswith(("functools.cache", "None)")) or text == "cache" for text in decorator_texts):
            check_sink(call.frame, call.node, h.SIZE, arguments, f"the cache of `{function.name}`")


def check_comparison(frame: Frame, node: ast.Compare, values: list[AbstractValue]) -> None:
    """Record a comparison of tainted values, and report an unbounded limit in a `while` condition."""
    compared = combine_values(values)
    if not compared.taints:
        return
    frame.record_effect("compared", node, data=compared)
    if any(taint.access_path[-1:] == ("len()",) for taint in compared.taints):
        frame.record_effect("size checked", node)
    loop = get_parent(node)
    if isinstance(loop, ast.While) and isinstance(node.ops[0], ast.Lt | ast.LtE | ast.Gt):
        updates = (line.op for line in loop.body if isinstance(line, ast.AugAssign))
        counts_down = isinstance(node.ops[0], ast.Gt)
        if counts_down and not any(isinstance(update, ast.Sub) for update in updates):
            return
        limit = select_numeric_taints(values[0 if counts_down else -1])
        check_sink(
            frame, node, h.SIZE, limit, "a loop's condition", is_note=not is_unbounded_declared_input(limit)
        )


def check_unbounded_growth(frame: Frame, container: ast.expr, added_value: AbstractValue) -> None:
    """Report a cache or history that grows with every call, and that the module never trims."""
    name, text = get_identifier(container), frame.module.text
    if not any(t.source.kind == "declared" for t in added_value.taints) or not _ACCUMULATOR_KEYWORDS.search(
        split_identifier_words(name)
    ):
        return
    prefix_pattern = "^" if isinstance(container, ast.Name) else r"self\."
    initializers = re.findall(rf"{prefix_pattern}{name}\b[^=\n\[.]*= *(.*)", text, re.MULTILINE)
    is_trimmed = re.search(rf"(len\(|del )(self\.)?{name}|{name}\.(pop|clear|remove)|{name}\[:\]", text)
    if len(initializers) == 1 and initializers[0].startswith(("[]", "{}", "set()")) and not is_trimmed:
        frame.report_finding(
            container, "growth", 400, f"`{name}` grows with every call, and is never trimmed."
        )
