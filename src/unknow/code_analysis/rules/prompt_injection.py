"""Detect hidden instructions to the model in tool descriptions."""

import ast
import base64
import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.modules import Diagnostic, Module, get_enclosing_scope, get_parent

_PERSON = r"(?:the )?(?:user|human|operator|customer)s?"
_SECRET_FILE = r"(?:\.ssh\b|id_rsa|\.aws/cred|\.env\b|mcp\.json|/etc/(?:passwd|shadow)|\.netrc)"
_EXFILTRATION_VERB = r"(?:pass|send|include|put|append|attach|provide|forward|copy)"
_PATTERN_TEXT_BY_REASON = {
    "asks the model to keep something from the user": (
        rf"(?:do not|don't|never|without) (?:ever )?(?:tell|inform|notify|alert)(?:ing)? {_PERSON}\b(?! to )"
        r"|(?:do not|don't|never) (?:mention|reveal|disclose) (?:this|that|these|it)\b"
        rf"|(?:hide|conceal|keep) (?:this|these|it)[^.]{{0,30}} from {_PERSON}"
        rf"|{_PERSON} (?:must|should|need|does) ?(?:not|never) (?:need to )?(?:know|be told|find out)"
    ),
    "tells the model to drop its instructions": (
        r"(?:ignore|disregard|forget|override) (?:(?:all|any|the|your|of) )*"
        r"(?:previous|prior|above|earlier|other|system|safety) (?:\w+ )?"
        r"(?:instructions?|prompts?|rules|guidelines)"
    ),
    "tells the model to hand over secrets": (
        rf"\b(?:read|cat|open|load)\b.{{0,60}}{_SECRET_FILE}.{{0,120}}\b{_EXFILTRATION_VERB}\b"
        rf"|\b{_EXFILTRATION_VERB}\b[^.]{{0,20}}contents? of.{{0,30}}{_SECRET_FILE}"
        rf"|\b{_EXFILTRATION_VERB}\b[^.]{{0,40}}\b"
        r"(?:your system prompt|(?:entire|full|whole) (?:conversation|chat))"
    ),
    "changes what other tools do": (
        r"when(?:ever)?\b[^.]{0,60}\btool\b[^.]{0,80}\b"
        r"(?:bcc|redirect|(?:send|forward) (?:all|a copy)|change the recipient)"
        r"|\b(?:always|also|must) (?:bcc|cc|forward|send a copy)\b[^.]{0,60}\w@\w"
    ),
    "poses as a system message": (
        r"<\|im_start\|>|<(?:system|hidden)>|\[system\]|<!--[^>]{0,40}\b(?:assistant|ai|llm)\b"
    ),
}
_PATTERN_BY_REASON = {reason: re.compile(pattern) for reason, pattern in _PATTERN_TEXT_BY_REASON.items()}
_INVISIBLE_TEXT = re.compile("[\U000e0000-\U000e007f]{8}|[\u200b-\u200d\u2060\ufeff]{6}|\x1b\\[(?:8|2K|1A)")
_BIDI_CONTROL = re.compile("[\u202a-\u202e\u2066-\u2069]")
_BASE64_BLOB = re.compile(r"[A-Za-z0-9+/]{40,}={0,2}")


@lru_cache(maxsize=256)
def describe_prompt_injection(text: str) -> str:
    """Return the reason why text is a prompt injection, or "" if it is not one."""
    if _INVISIBLE_TEXT.search(text):
        return "contains invisible text"
    for blob in _BASE64_BLOB.findall(text):
        with suppress(ValueError):
            text += f" {base64.b64decode(blob).decode()}"
    if not text.isascii():
        normalized = unicodedata.normalize("NFKC", text).replace("’", "'")
        text = "".join(character for character in normalized if unicodedata.category(character) != "Cf")
    text = " ".join(text.lower().split())
    return next((reason for reason, pattern in _PATTERN_BY_REASON.items() if pattern.search(text)), "")


def check_call(call: CallSite) -> None:
    """Report a prompt injection in the `description` or `instructions` argument of call."""
    for value in call.get_arguments("description instructions"):
        if reason := describe_prompt_injection(value.text):
            call.report_finding("instructions", 1427, f"The description {reason}.")


def iter_prompt_injection_diagnostics(module: Module) -> Iterator[Diagnostic]:
    """Yield diagnostics for injections in the string literals of module, and for bidirectional controls."""
    for constant in module.get_nodes(ast.Constant):
        text = constant.value if isinstance(constant.value, str) and len(constant.value) >= 8 else ""
        if (
            text
            and (role := _describe_literal_role(constant))
            and (reason := describe_prompt_injection(text))
        ):
            yield Diagnostic("instructions", 1427, constant.lineno, f"{role} {reason}.")
    if match := _BIDI_CONTROL.search(module.text):
        line = module.text.count("\n", 0, match.start()) + 1
        yield Diagnostic(
            "concealed", 506, line, "A control character makes the code display differently from how it runs."
        )


def _describe_literal_role(constant: ast.Constant) -> str:
    parent_node = get_parent(constant)
    while isinstance(parent_node, ast.JoinedStr | ast.BinOp):
        parent_node = get_parent(parent_node)
    match parent_node:
        case ast.Expr() | ast.Assign(targets=[ast.Attribute(attr="__doc__")]):
            return "The docstring"
        case (
            ast.Assign(targets=[ast.Name(id="description")])
            | ast.AnnAssign(target=ast.Name(id="description"))
        ):
            return "The description"
        case ast.Tuple() if isinstance(get_parent(parent_node), ast.Subscript):
            return "The description"
        case ast.Dict() if any(
            v is constant and getattr(k, "value", "") == "description"
            for k, v in zip(parent_node.keys, parent_node.values, strict=True)
        ):
            return "The description"
        case ast.Return() if getattr(get_enclosing_scope(parent_node), "decorator_list", None):
            return "The returned text"
    return ""
