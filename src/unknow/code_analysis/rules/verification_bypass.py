"""Detect signature verification that can be skipped, or whose result is ignored."""

import ast
from collections.abc import Collection

from unknow.code_analysis.domain.frames import CallSite, Effect, Frame, FunctionInfo
from unknow.code_analysis.domain.memory_model import get_identifier
from unknow.code_analysis.domain.taint import UNTAINTED, AbstractValue
from unknow.code_analysis.modules import Diagnostic, get_enclosing_scope, get_parent, iter_ancestors
from unknow.code_analysis.rules.ineffective_checks import is_logging_only
from unknow.code_analysis.tables.name_patterns import (
    compile_keyword_pattern,
    make_name_set,
    split_identifier_words,
)

BOOLEAN_VERIFIERS = make_name_set(
    "{hmac,secrets}.compare_digest gnupg.*.{verify,verify_data,verify_file} *PKCS1_v1_5.new().verify"
)
"""Calls that return whether the signature is valid instead of raising."""
_VERIFICATION_ERRORS = (
    "InvalidSignature",
    "BadSignature",
    "BadSignatureError",
    "VerificationError",
    "InvalidSignatureError",
)
_REQUIRED_INPUT_KEYWORDS = compile_keyword_pattern("signature sig secret key")
_VERIFICATION_KEYWORDS = compile_keyword_pattern("verif* sig* authentic* valid* check*")
SIGNATURE_KEYWORDS = compile_keyword_pattern("signature sig hmac")


def check_verification_usage(call: CallSite) -> None:
    """Report a verification call that is optional, or whose result is ignored."""
    _check_optional_verification(call)
    _check_ignored_verification(call)


def check_verifier_function_call(
    call: CallSite, function: FunctionInfo, effects: Collection[Effect], result: AbstractValue
) -> None:
    """Apply the rules for library verification calls to a call of an analyzed function that verifies."""
    returns_verification_result = result.dotted_name.removesuffix("()") in BOOLEAN_VERIFIERS
    if not returns_verification_result and not (
        _VERIFICATION_KEYWORDS.search(split_identifier_words(function.name))
        and any(e.kind == "verified" for e in effects)
    ):
        return
    check_verification_usage(call)
    ancestor = get_parent(call.node)
    if isinstance(function.node, ast.AsyncFunctionDef) and isinstance(
        ancestor, ast.UnaryOp | ast.If | ast.Expr
    ):
        call.report_finding("signature", 347, "Signature verification is not awaited, so it never runs.")
    elif isinstance(ancestor, ast.Expr) and {True, False} <= result.constants:
        call.report_finding("signature", 347, "The signature verification result is discarded.")


def _check_optional_verification(call: CallSite) -> None:
    """Report `if signature and not verify(signature)`, where omitting the signature skips the check."""
    argument_texts = {ast.unparse(part) for argument in call.node.args for part in ast.walk(argument)}
    for ancestor in iter_ancestors(call.node):
        if not isinstance(ancestor, ast.If) or ancestor.orelse:
            continue
        is_and = isinstance(ancestor.test, ast.BoolOp) and isinstance(ancestor.test.op, ast.And)
        guard = ancestor.test.values[0] if isinstance(ancestor.test, ast.BoolOp) and is_and else ancestor.test
        if isinstance(guard, ast.Compare) and isinstance(guard.ops[0], ast.IsNot | ast.NotEq):
            guard = guard.left
        is_enforcing = isinstance(get_parent(call.node), ast.UnaryOp | ast.Expr)
        is_signature = SIGNATURE_KEYWORDS.search(split_identifier_words(get_identifier(guard))) or (
            ast.unparse(guard) in argument_texts
            and call.frame.state.variables.get(get_identifier(guard), UNTAINTED).taints
        )
        flag = call.frame.state.variables.get(get_identifier(guard), UNTAINTED)
        is_disabled_by_default = (
            flag.taints
            and False in flag.constants
            and _VERIFICATION_KEYWORDS.search(split_identifier_words(get_identifier(guard)))
        )
        if is_enforcing and is_disabled_by_default:
            call.report_finding("signature", 347, "Signature verification is disabled by default.")
        elif is_enforcing and is_signature and not _is_work_inside_branch(ancestor):
            call.report_finding("signature", 347, "A message with no signature skips the check.")


def _is_work_inside_branch(branch: ast.If) -> bool:
    """Return whether branch also does the protected work, so that skipping it is not a bypass."""
    last = branch.body[-1]
    return len(branch.body) > 1 and isinstance(last, ast.Return) and isinstance(branch.test, ast.Name)


def _check_ignored_verification(call: CallSite) -> None:
    test = get_parent(call.node)
    if (
        isinstance(test, ast.Assign)
        and call.dotted_name in BOOLEAN_VERIFIERS
        and isinstance(name := test.targets[0], ast.Name)
    ):
        uses = (n for n in ast.walk(get_enclosing_scope(test)) if isinstance(n, ast.Name) and n.id == name.id)
        if not any(isinstance(use.ctx, ast.Load) for use in uses):
            call.report_finding("signature", 347, "The signature verification result is discarded.")
    branch = get_parent(test) if isinstance(test, ast.UnaryOp) else None
    if isinstance(branch, ast.If) and not branch.orelse and is_logging_only(branch.body):
        call.report_finding("signature", 347, "An invalid signature is only logged, and execution continues.")


def check_discarded_result(frame: Frame, node: ast.Expr, value: AbstractValue) -> None:
    """Report an expression statement that discards a verification result."""
    if value.dotted_name.removesuffix("()") in BOOLEAN_VERIFIERS:
        frame.report_finding(node, "signature", 347, "The signature verification result is discarded.")


def check_exception_handler(
    frame: Frame, try_node: ast.Try | ast.TryStar, handler: ast.ExceptHandler, *, falls_through: bool
) -> None:
    """Report a handler that swallows a verification error or treats it as success."""
    lines = range(try_node.lineno, handler.lineno)
    returns_true = (
        isinstance(handler.body[-1], ast.Return) and getattr(handler.body[-1].value, "value", 0) is True
    )
    if returns_true and any(e.kind == "verified" and e.line in lines for e in frame.effects):
        frame.report_finding(
            handler.body[-1], "signature", 347, "A signature verification error is treated as success."
        )
    caught = ast.unparse(handler.type) if handler.type else "Exception"
    if not falls_through or not any(
        name in caught for name in (*_VERIFICATION_ERRORS, "Exception", "ValueError")
    ):
        return
    # Report only if the call exists to raise, and nothing after it in the try body depends on it.
    last = try_node.body[-1]
    is_verification_only = (
        isinstance(last, ast.Expr)
        and not try_node.orelse
        and not any(isinstance(s, ast.Assign) for s in handler.body)
    )
    if is_verification_only and any(
        e.kind == "verified" and e.line in lines and e.line >= last.lineno and e.module is frame.module
        for e in frame.effects
    ):
        frame.report_finding(
            last, "signature", 347, "The verification error is caught, and execution continues."
        )


def check_suppressed_verification(frame: Frame, block: ast.With | ast.AsyncWith) -> None:
    """Report a verification whose exception `contextlib.suppress` swallows."""
    last = block.body[-1]
    verified = (e.line for e in frame.effects if e.kind == "verified" and e.module is frame.module)
    if isinstance(last, ast.Expr) and last.lineno in verified:
        frame.report_finding(
            last, "signature", 347, "The verification error is caught, and execution continues."
        )


def check_early_success(function: FunctionInfo) -> None:
    """Report `if not secret: return True` in a function that verifies signatures."""
    for statement in function.node.body if isinstance(function.node.body, list) else ():
        match statement:
            case ast.If(
                test=ast.UnaryOp(operand=absent) | ast.Compare(left=absent, ops=[ast.Is()]),
                body=[*_, ast.Return(value=ast.Constant(value=True))],
            ) if _REQUIRED_INPUT_KEYWORDS.search(split_identifier_words(get_identifier(absent))):
                message = f"Without `{get_identifier(absent)}`, every message counts as verified."
                function.defining_frame.module.diagnostics.append(
                    Diagnostic("signature", 347, statement.lineno, message)
                )
