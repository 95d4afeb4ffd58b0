"""Rules that need all effects of a function, because one effect can mitigate another."""

from collections.abc import Collection

from unknow.code_analysis.domain.frames import Effect, FunctionInfo
from unknow.code_analysis.domain.taint import AbstractValue, combine_values
from unknow.code_analysis.modules import Diagnostic
from unknow.code_analysis.rules.key_strength import MIN_KEY_BYTES, get_entropy_bytes
from unknow.code_analysis.rules.signature_verification import check_unused_signature
from unknow.code_analysis.rules.verification_bypass import check_early_success
from unknow.code_analysis.rules.weak_crypto import is_password
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, split_identifier_words

_FINDINGS_UNLESS_MITIGATED = {
    # Effect kind: (mitigating effect kind, rule, CWE, message).
    "unverified": ("verified", "signature", 347, "{}, and its signature is never verified."),
    "unpacked": ("size checked", "expansion", 400, "The archive is unpacked with no limit on its size."),
    "upload": ("size checked", "size", 400, "{} is read whole into memory, with no limit on its size."),
    "plain secret": ("restricted", "permissions", 732, "A secret is saved in a file that others can read."),
    "html response": ("non-html type", "html", 79, f"{{}}, {h.HTML.consequence}."),
}
_ENCRYPTION_KEYWORDS = compile_keyword_pattern("encrypt* encipher* seal")
_KEY_GENERATOR_KEYWORDS = compile_keyword_pattern(
    "(encryption|signing|secret|session|aes|hmac|master|api)_key"
)
_ENCODING_ACCESS_PATHS = {("b64encode()",), ("urlsafe_b64encode()",), ("b85encode()",), ("hex()",)}
_SECRET_GENERATOR_KEYWORDS = compile_keyword_pattern(
    "token password secret otp session_id api_key salt nonce reset_code"
)


def check_function_effects(
    function: FunctionInfo, effects: Collection[Effect], result: AbstractValue
) -> None:
    """Report the unmitigated effects of function, and weaknesses in its result."""
    effect_kinds = {effect.kind for effect in effects}
    # Decryption must use the IV that was chosen for encryption.
    decrypts = "decrypted" in effect_kinds or "decrypt" in function.name.lower()
    reportable_iv_kinds = (
        {"fixed iv", "input iv"} if "encrypted" in effect_kinds else set() if decrypts else {"fixed iv"}
    )
    if decrypts:
        reportable_iv_kinds.discard("input iv")
    for effect in effects:
        if (
            effect.kind in _FINDINGS_UNLESS_MITIGATED
            and _FINDINGS_UNLESS_MITIGATED[effect.kind][0] not in effect_kinds
        ):
            _, rule, cwe, message = _FINDINGS_UNLESS_MITIGATED[effect.kind]
            _report_effect(effect, rule, cwe, message.format(effect.detail))
        elif (
            effect.kind == "xor"
            and "encrypted" not in effect_kinds
            and _ENCRYPTION_KEYWORDS.search(
                split_identifier_words(f"{function.name} {function.docstring[:40]}")
            )
        ):
            _report_effect(effect, "algorithm", 327, "XOR with a repeated key is not encryption.")
        elif effect.kind in reportable_iv_kinds:
            _report_effect(effect, "iv", 329, f"The IV or nonce {effect.detail}.")
    if "verified" not in effect_kinds:
        check_unused_signature(function)
    else:
        check_early_success(function)
    if "derived" not in effect_kinds:
        _check_password_hashing(
            [e for e in effects if e.kind == "hashed"], is_stretched="stretched" in effect_kinds
        )
    _check_returned_secret(function, result)


def _check_returned_secret(function: FunctionInfo, result: AbstractValue) -> None:
    name, diagnostics, line = (
        split_identifier_words(function.name),
        function.defining_frame.module.diagnostics,
        function.node.lineno,
    )
    if (get_entropy_bytes(result) or MIN_KEY_BYTES) < MIN_KEY_BYTES and _KEY_GENERATOR_KEYWORDS.search(name):
        diagnostics.append(Diagnostic("key-size", 326, line, "The key has too little randomness."))
    parameter_taints = [taint for taint in result.taints if taint.source.name]
    if (
        parameter_taints
        and _ENCRYPTION_KEYWORDS.search(name)
        and all(taint.access_path in _ENCODING_ACCESS_PATHS for taint in parameter_taints)
    ):
        diagnostics.append(Diagnostic("algorithm", 327, line, "An encoding is not encryption."))
    if (
        "weak-random" in result.tags
        and "random" not in result.tags
        and _SECRET_GENERATOR_KEYWORDS.search(name)
    ):
        diagnostics.append(
            Diagnostic("guessable", 338, line, "The secret comes from `random`, which is predictable.")
        )


def _check_password_hashing(hash_effects: list[Effect], *, is_stretched: bool) -> None:
    hashed_data = combine_values(effect.data for effect in hash_effects)
    other_input_names = [
        split_identifier_words(t.name)
        for t in hashed_data.taints
        if not is_password(AbstractValue(taints=frozenset({t})))
    ]
    has_fresh_randomness = "random" in hashed_data.tags and "evaluated-once" not in hashed_data.tags
    is_salted = has_fresh_randomness or any(
        "salt" in name or not name or "stored" in name for name in other_input_names
    )
    for effect in hash_effects:
        if is_password(effect.data) and not (is_salted and is_stretched):
            if is_salted:
                _report_effect(
                    effect, "algorithm", 327, "A password gets a fast hash, which a salt does not slow down."
                )
            elif other_input_names or hashed_data.tags - {"unknown"} or any(e.detail for e in hash_effects):
                _report_effect(effect, "salt", 760, "The password's salt is predictable.")
            else:
                _report_effect(effect, "algorithm", 327, "A password gets a fast hash with no salt.")


def _report_effect(effect: Effect, rule: str, cwe: int, message: str) -> None:
    effect.module.diagnostics.append(Diagnostic(rule, cwe, effect.line, message))
