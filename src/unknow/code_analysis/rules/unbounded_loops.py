"""Detect loops whose iteration count an untrusted party controls."""

import ast

from unknow.code_analysis.domain.frames import Frame
from unknow.code_analysis.domain.memory_model import get_identifier
from unknow.code_analysis.domain.taint import AbstractValue
from unknow.code_analysis.rules.resource_exhaustion import is_unbounded_declared_input
from unknow.code_analysis.rules.taint_sinks import check_sink
from unknow.code_analysis.tables import hazards as h

_STREAM_METHODS = frozenset("stream iter_content iter_bytes aiter_bytes iter_chunked iter_any".split())
_RECEIVE_METHODS = frozenset({"recv", "recvfrom", "receive_bytes"})
_WORKER_CLASSES = frozenset({"Thread", "Process", "Popen", "Timer"})
_CLOCK_FUNCTIONS = frozenset({"time", "monotonic", "now", "perf_counter"})


def check_loop(frame: Frame, node: ast.For | ast.AsyncFor | ast.While, iterable: AbstractValue) -> None:
    """Report a loop that starts workers, buffers a stream or retries a request without a bound."""
    is_stream = (
        bool(iterable.taints)
        and get_identifier(getattr(getattr(node, "iter", node), "func", node)) in _STREAM_METHODS
    )
    if not (
        is_stream or isinstance(node, ast.While) or (frame.entry and is_unbounded_declared_input(iterable))
    ):
        return
    descendants = list(ast.walk(node))
    called_names = {get_identifier(child.func) for child in descendants if isinstance(child, ast.Call)}
    if (
        not isinstance(node, ast.While)
        and called_names & _WORKER_CLASSES
        and not called_names & {"join", "wait", "acquire"}
    ):
        check_sink(frame, node, h.SIZE, iterable, "a loop that starts a thread or process for each item")
    if (
        any(isinstance(child, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for child in descendants)
        or called_names & _CLOCK_FUNCTIONS
    ):
        return
    updates = [child.op for child in descendants if isinstance(child, ast.AugAssign)]
    if any(isinstance(operation, ast.Sub) for operation in updates):  # The loop decrements a counter.
        return
    if (is_stream or called_names & _RECEIVE_METHODS) and (updates or called_names & {"append", "extend"}):
        frame.report_finding(
            node, "stream", 400, "The peer's data is buffered in memory, with no limit on its size."
        )
    elif isinstance(node, ast.While) and not updates and _is_retry_loop(frame, node, descendants):
        frame.report_finding(
            node, "retries", 400, "The same request is repeated with no retry limit or deadline."
        )


def _is_retry_loop(frame: Frame, node: ast.While, descendants: list[ast.AST]) -> bool:
    """Return whether node repeats an identical request (unlike pagination) and has an exit (unlike a
    service).
    """
    if not isinstance(node.test, ast.Constant) or not any(
        isinstance(p, ast.Return | ast.Break) for p in descendants
    ):
        return False
    lines = {e.line for e in frame.effects if e.kind == "network" and e.module is frame.module}
    requests = [child for child in descendants if isinstance(child, ast.Call) and child.lineno in lines]
    stores = [p for p in descendants if isinstance(getattr(p, "ctx", None), ast.Store)]
    assigned_names = {get_identifier(child) for store in stores for child in ast.walk(store)} - {""}
    return bool(requests) and assigned_names.isdisjoint(
        get_identifier(p) for call in requests for p in ast.walk(call)
    )
