"""Detect signatures that are not verified, or are verified with sender-controlled parameters."""

import ast
import re
from collections.abc import Sequence

from unknow.code_analysis.domain.frames import CallSite, Frame, FunctionInfo
from unknow.code_analysis.domain.memory_model import get_identifier
from unknow.code_analysis.domain.taint import NONE, AbstractValue, combine_values
from unknow.code_analysis.modules import Diagnostic, get_parent, iter_ancestors
from unknow.code_analysis.rules.command_injection import format_command_line, get_executed_command
from unknow.code_analysis.rules.verification_bypass import (
    BOOLEAN_VERIFIERS,
    SIGNATURE_KEYWORDS,
    check_verification_usage,
)
from unknow.code_analysis.tables.hazards import CODE
from unknow.code_analysis.tables.name_patterns import (
    compile_keyword_pattern,
    make_name_set,
    split_identifier_words,
)

_JWT_DECODE_CALLS = make_name_set(
    "{jwt,jose.jwt,jwt.PyJWT(),authlib.*jwt,google.auth.jwt,python_jwt}.{decode,decode_complete}"
)
_UNVERIFIED_READ_CALLS = make_name_set(
    "*.{get_unverified_claims,loads_unsafe,process_jwt,load_payload} stripe.Event.construct_from"
)
_VERIFICATION_CALLS = make_name_set(
    "{hmac,secrets}.compare_digest *.{verify,verify_data,verify_signature,verify_jwt,constant_time_compare} "
    "itsdangerous.*.{loads,unsign} *.{construct_event,verify_oauth2_token,verify_id_token}"
)
_KEY_LOADER = re.compile(
    r"load_\w*(?:public_key|certificate)|Verify(?:ing)?Key|from_(?:public_bytes|pem|jwk)|import_?[kK]ey"
)
_TOKEN_KEYWORDS = compile_keyword_pattern("token jwt authorization bearer")


def check_call(call: CallSite) -> None:
    """Check how call verifies a signature, and record verified and unverified reads."""
    if call.dotted_name in _JWT_DECODE_CALLS:
        _check_jwt_decode(call)
    elif call.dotted_name in _UNVERIFIED_READ_CALLS:
        if any(isinstance(ancestor, ast.ExceptHandler) for ancestor in iter_ancestors(call.node)):
            call.report_finding(
                "signature", 347, "The token can be accepted without its signature being verified."
            )
        call.frame.record_effect("unverified", call.node, f"`{call.display_name}` reads a token")
    elif call.dotted_name in _VERIFICATION_CALLS:
        _check_sender_supplied_key(call)
        if call.method == "compare_digest" and len(call.positional) == 2:
            _check_mac_operands(call.frame, call.node, call.positional)
        is_disabled = call.get_argument("verify").constant is False
        call.frame.record_effect(
            "unverified" if is_disabled else "verified", call.node, f"`{call.display_name}` reads a token"
        )
        check_verification_usage(call)
    elif call.method in ("urlsafe_b64decode", "b64decode", "base64url_decode") and any(
        _TOKEN_KEYWORDS.search(split_identifier_words(taint.name))
        and "split()" in taint.access_path
        and "1" in taint.access_path
        for taint in call.get_argument("0").taints
    ):
        call.frame.record_effect("unverified", call.node, "A token's payload is decoded")
    elif call.method == "JsonWebToken" and any(
        name.text == "none" for name in call.get_argument("0").items or ()
    ):
        call.report_finding(
            "signature", 347, "The algorithm `none` is accepted, so a token needs no signature."
        )
    elif (command := get_executed_command(call)) and re.search(
        r"(?:gpg|openssl|cosign) .*verify\b", format_command_line(command)
    ):
        call.frame.record_effect("verified", call.node)
        if isinstance(get_parent(call.node), ast.Expr) and not (
            call.get_argument("check").constant or "check" in call.method
        ):
            call.report_finding("signature", 347, "The signature verification result is discarded.")


def _check_sender_supplied_key(call: CallSite) -> None:
    """Report a verification key that the sender supplies, unless it is pinned or certified."""
    senders = {taint.source.label for taint in combine_values(call.arguments).taints}
    for taint in call.receiver.taints:
        label = taint.source.label
        if label in senders or taint.source.kind == "declared":
            is_pinned = any(f.source.label == label and CODE.name in f.traits for f in call.frame.state.facts)
            is_certified = any(effect.kind == "verified" for effect in call.frame.effects)
            is_sender_supplied = taint.source.kind != "stored" and _KEY_LOADER.search(
                " ".join(taint.access_path)
            )
            if is_sender_supplied and not is_pinned and not is_certified:
                call.report_finding(
                    "signature", 347, f"{label} supplies the key that verifies the signature."
                )


def _check_mac_operands(frame: Frame, node: ast.expr, operands: Sequence[AbstractValue]) -> None:
    if all("hmac" in operand.tags for operand in operands) and operands[0] == operands[1]:
        frame.report_finding(node, "signature", 347, "The MAC is compared with itself.")
    for computed, received in (operands, operands[::-1]):
        is_signature = any(
            SIGNATURE_KEYWORDS.search(split_identifier_words(taint.name)) for taint in received.taints
        )
        if is_signature and computed.tags == {"hashlib"} and not received.tags & {"hashlib"}:
            frame.report_finding(
                node, "signature", 347, "An unkeyed hash is used as a signature, and anyone can compute it."
            )


def report_truncated_mac_comparison(frame: Frame, node: ast.expr) -> None:
    """Report a MAC comparison whose length the sender controls."""
    frame.report_finding(
        node, "signature", 347, "Only as much of the MAC is compared as was sent, which may be none."
    )


def _check_jwt_decode(call: CallSite) -> None:
    verify_option = call.get_argument("3 options").get_field("verify_signature") or call.get_argument(
        "verify"
    )
    algorithms = call.get_argument("2 algorithms")
    algorithm_names = {
        text.upper() for value in algorithms.items or (algorithms,) for text in value.string_constants
    }
    if False in verify_option.constants or verify_option.taints:
        is_fallback = any(isinstance(ancestor, ast.ExceptHandler) for ancestor in iter_ancestors(call.node))
        if is_fallback or not verify_option.is_constant:
            call.report_finding(
                "signature", 347, "The token can be accepted without its signature being verified."
            )
        call.frame.record_effect("unverified", call.node, f"`{call.display_name}` reads a token")
        return
    call.frame.record_effect("verified", call.node)
    if call.get_argument("1 key").string_constants == [""]:
        call.report_finding("signature", 347, "With an empty key, anyone can sign a token.")
    elif "NONE" in algorithm_names:
        call.report_finding(
            "signature", 347, "The algorithm `none` is accepted, so a token needs no signature."
        )
    elif any(CODE.name not in taint.traits for taint in algorithms.taints if taint.access_path):
        call.report_finding("signature", 347, "The token itself chooses the algorithm that verifies it.")
    elif {name[:2] for name in algorithm_names} > {"HS"}:
        call.report_finding(
            "signature", 347, "With HMAC accepted too, the public key can serve to forge a token."
        )
    elif any(
        "get_unverified_header()" in t.access_path
        and "kid" not in t.access_path
        and CODE.name not in t.traits
        for t in call.get_argument("1 key").taints
    ):
        call.report_finding("signature", 347, "The token itself supplies the key that verifies it.")


def check_comparison(frame: Frame, node: ast.Compare, values: list[AbstractValue]) -> None:
    """Check a comparison that involves a MAC, a hash or a verification result."""
    if values[1] == NONE and values[0].dotted_name.removesuffix("()") in BOOLEAN_VERIFIERS:
        frame.report_finding(
            node, "signature", 347, "Signature verification never returns `None`, even on failure."
        )
    if isinstance(node.ops[0], ast.Eq | ast.NotEq) and any("hashlib" in value.tags for value in values):
        _check_mac_operands(frame, node, values[:2])
    if isinstance(node.ops[0], ast.Eq | ast.NotEq) and any("hmac" in value.tags for value in values):
        frame.record_effect("verified", node)
        frame.report_finding(
            node, "timing", 208, "`==` on a MAC leaks the matching length by timing.", is_note=True
        )


def check_unused_signature(function: FunctionInfo) -> None:
    """Report a signature parameter or variable that function never reads."""
    module = function.defining_frame.module
    if not any(word in module.text for word in ("signature", "sig,", "sig ", "sig:")):
        return
    read_names, definition_lines = set(), {}
    for node in ast.walk(function.node):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            if not _is_presence_test(node):
                read_names.add(node.id)
        elif isinstance(node, ast.arg | ast.Name):
            definition_lines[getattr(node, "arg", None) or get_identifier(node)] = node.lineno
    for name in definition_lines.keys() - read_names:
        if name.strip("_").removeprefix("x_") in ("signature", "sig") and len(read_names) > 1:
            module.diagnostics.append(
                Diagnostic("signature", 347, definition_lines[name], f"`{name}` is never verified.")
            )


def _is_presence_test(name: ast.Name) -> bool:
    test = get_parent(name)
    if isinstance(test, ast.Compare):
        return getattr(test.comparators[0], "value", "") is None
    return isinstance(test, ast.UnaryOp)
