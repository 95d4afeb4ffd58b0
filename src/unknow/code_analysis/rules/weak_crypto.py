"""Detect broken algorithms, and predictable IVs and salts."""

import ast
import re

from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.domain.taint import UNKNOWN_TEXT, AbstractValue, combine_values
from unknow.code_analysis.modules import LOOP_NODE_TYPES, iter_ancestors
from unknow.code_analysis.rules.command_injection import format_command_line, get_executed_command
from unknow.code_analysis.rules.key_strength import get_entropy_bytes
from unknow.code_analysis.tables import algorithms as crypto_tables
from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, split_identifier_words

_MIN_SALT_BYTES = 8
_PASSWORD_KEYWORDS = compile_keyword_pattern("password passwd pwd passphrase pin")
_USER_KEYWORDS = compile_keyword_pattern("user username email login account")
_IDENTITY_KEYWORDS = compile_keyword_pattern(
    "user username email name id login account password key secret born birth* dob phone date tenant device"
)
_STORED_VALUE_KEYWORDS = compile_keyword_pattern("salt hash* iv nonce stored record(?!.(id|n))")
_NON_SECURITY_KEYWORDS = compile_keyword_pattern(
    "cache* etag dedup* duplicate* colou?r bucket shard* gravatar pwned breach*"
)
_SECURITY_KEYWORDS = compile_keyword_pattern("password sign* token secret auth* integrity tamper*")
_SIGNING_KEYWORDS = compile_keyword_pattern("sign signed signature mac authenticat* tamper*")


def check_call(call: CallSite) -> None:
    """Check the algorithm, IV and salt of call, and record its cryptographic effects."""
    if call.method in ("encrypt", "encryptor", "Encrypter", "encrypt_and_digest"):
        call.frame.record_effect("encrypted", call.node)
        if call.method == "encryptor" and "reused-iv" in call.receiver.tags and call.frame.function:
            call.report_finding("iv", 329, "The cipher is created once, so every message gets the same IV.")
    elif call.method in ("decrypt", "decryptor", "Decrypter", "decrypt_and_verify"):
        call.frame.record_effect("decrypted", call.node)
        if call.method == "decrypt" and "has-tag" in call.receiver.tags:
            call.frame.record_effect("unverified", call.node, "A message with a tag is decrypted")
    if _uses_broken_algorithm(call):
        call.report_finding(
            "algorithm", 327, f"`{call.display_name}` uses a broken algorithm, mode or protocol."
        )
    if call.dotted_name in crypto_tables.HASH_CONSTRUCTORS:
        _check_hash(call)
    elif call.dotted_name.startswith("hashlib.") and call.method == "update":
        call.frame.record_effect(
            "hashed",
            call.node,
            "salted" if call.get_argument("0").is_constant else "",
            call.get_argument("0"),
        )
    elif (
        call.dotted_name in ("hmac.new", "hmac.digest")
        and call.get_argument("0").is_constant
        and is_password(call.get_argument("1 msg"))
    ):
        call.report_finding("salt", 760, "Every password is hashed with the same salt.")
    elif (command := get_executed_command(call)) and "openssl" in (text := format_command_line(command)):
        if crypto_tables.BROKEN_ALGORITHM_NAMES.search(split_identifier_words(text)):
            call.report_finding("algorithm", 327, "The command uses a broken algorithm or mode.")
        if re.search(r" -iv [0-9a-fA-F]{16}", text) and " -d " not in text:
            call.report_finding("iv", 329, "The IV is a constant.")
    for iv in call.get_arguments(
        crypto_tables.IV_ARGUMENTS.get(call.dotted_name) or "iv IV initialization_vector"
    )[:1]:
        _check_iv(call, iv)
    if selectors := crypto_tables.SALT_ARGUMENTS.get(call.dotted_name):
        call.frame.record_effect("derived", call.node)
        _check_salt(call, call.get_argument(selectors))


def _uses_broken_algorithm(call: CallSite) -> bool:
    if call.dotted_name in crypto_tables.BROKEN_ALGORITHM_CALLS or any(
        crypto_tables.BROKEN_CONSTANTS.search(v.dotted_name) for v in call.arguments if v.dotted_name
    ):
        return True
    match call.method:
        case "encrypt" if call.get_argument("1 padding").dotted_name.endswith("PKCS1v15()"):
            return True
        case "new" if call.dotted_name == "Crypto.Cipher.AES.new":
            return call.get_argument("1 mode").int_constants == [1]  # ECB.
        case "sign" if _get_algorithm_name(call.get_argument("2")).split() in (["sha1"], ["sha", "1"]):
            return True
        case "pow":  # RSA with no padding.
            return (
                len(call.positional) == 3
                and bool(call.get_argument("0").taints)
                and "encrypt" in call.frame.name
            )
        case "encode" if call.dotted_name == "codecs.encode":
            return call.get_argument("1").text.startswith("rot") and "encrypt" in call.frame.description_words
        case "set_ciphers":
            return bool(crypto_tables.WEAK_CIPHER_SUITES.search(call.get_argument("0").text))
        case "crc32" | "adler32":
            return bool(_SIGNING_KEYWORDS.search(call.frame.description_words))
        case "encode" if "jwt" in call.dotted_name:
            return _get_algorithm_name(call.get_argument("2 algorithm")).split() == ["none"]
    selectors = crypto_tables.DIGEST_ARGUMENTS.get(call.dotted_name) or (
        crypto_tables.ALGORITHM_KEYWORDS if call.keywords else ""
    )
    # In a list of schemes, only the first is used for new hashes.
    return any(
        crypto_tables.BROKEN_ALGORITHM_NAMES.search(_get_algorithm_name((v.items or (v,))[0]))
        for v in call.get_arguments(selectors)
    )


def _get_algorithm_name(value: AbstractValue) -> str:
    last_component = "" if value.dotted_name.startswith("?") else value.dotted_name.rpartition(".")[2]
    return split_identifier_words(" ".join([last_component, *value.string_constants]).lower())


def _check_iv(call: CallSite, iv: AbstractValue) -> None:
    if reason := _describe_predictability(iv) or (
        "is generated once per instance" if "instance-attribute" in iv.tags else ""
    ):
        call.frame.record_effect("fixed iv", call.node, reason)
    elif _is_generated_before_loop(call, iv):
        call.frame.record_effect("input iv", call.node, "is generated once for all iterations of a loop")
    elif "key-part" in iv.tags or ("key" in iv.tags and not iv.taints):
        call.frame.record_effect("input iv", call.node, "is derived from the key")
    elif _is_derived_from_parameter(iv):
        call.frame.record_effect("input iv", call.node, "is derived from the input")


def _check_salt(call: CallSite, salt: AbstractValue) -> None:
    frame_values = combine_values(call.frame.state.variables.values())
    reason = _describe_predictability(salt)
    if "instance-attribute" in salt.tags and any(map(_USER_KEYWORDS.search, _get_taint_names(frame_values))):
        reason = "is the same for every user"
    elif (
        call.dotted_name != "bcrypt.hashpw" and (get_entropy_bytes(salt) or _MIN_SALT_BYTES) < _MIN_SALT_BYTES
    ):
        reason = "is short enough to precompute all its values"
    elif _is_derived_from_parameter(salt) and (
        "hashlib" in salt.tags or all(map(_IDENTITY_KEYWORDS.search, _get_taint_names(salt)))
    ):
        reason = reason or "is derived from the input"
    if reason:
        call.report_finding("salt", 760, f"The salt of `{call.display_name}` {reason}.")


def _describe_predictability(value: AbstractValue) -> str:
    """Return why the IV or salt value is predictable, or "" if it is not."""
    if value.string_constants or (value.is_constant and not value.constants):
        return "is a constant"
    if "evaluated-once" in value.tags:
        return "is generated once and reused"
    if "random" in value.tags:
        return ""
    if value.tags & {"weak-random", "clock", "predictable"}:
        return "comes from the clock, a counter, the host or `random`"
    is_setting = any(tag.startswith("variable:") for tag in value.tags)
    return "is the same in every call" if is_setting and not value.taints else ""


def _is_generated_before_loop(call: CallSite, iv: AbstractValue) -> bool:
    loop = next(
        (ancestor for ancestor in iter_ancestors(call.node) if isinstance(ancestor, LOOP_NODE_TYPES)), None
    )
    if loop is None or "random" not in iv.tags:
        return False
    iv_names = {
        n.id
        for n in ast.walk(call.node)
        if isinstance(n, ast.Name) and call.frame.state.variables.get(n.id) == iv
    }
    return bool(
        iv_names - {n.id for n in ast.walk(loop) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    )


def _is_derived_from_parameter(value: AbstractValue) -> bool:
    """Return whether value derives from a parameter, other than one that passes a stored salt or IV."""
    if not value.taints or "random" in value.tags or not all(t.source.name for t in value.taints):
        return False
    return not any(map(_STORED_VALUE_KEYWORDS.search, _get_taint_names(value)))


def _get_taint_names(value: AbstractValue) -> list[str]:
    return [
        split_identifier_words(" ".join((t.source.name, *(s for s in t.access_path if "(" not in s))))
        for t in value.taints
    ]


def _check_hash(call: CallSite) -> None:
    is_new = call.dotted_name == "hashlib.new"
    data = call.get_argument("1 data" if is_new else "0 data string")
    algorithm = (
        _get_algorithm_name(call.get_argument("0 name"))
        if is_new
        else call.dotted_name.removesuffix(".new").rpartition(".")[2].lower()
    )
    purpose = call.frame.description_words
    is_not_for_security = call.get_argument("usedforsecurity").constant is False
    is_harmless = (is_not_for_security and not is_password(data)) or bool(
        _NON_SECURITY_KEYWORDS.search(purpose)
    )
    if crypto_tables.BROKEN_HASHES.intersection(algorithm.split()) and not is_not_for_security:
        is_note = is_harmless and not (_SECURITY_KEYWORDS.search(purpose) and "pwned" not in purpose)
        call.report_finding("algorithm", 327, f"`{call.display_name}` is a broken hash.", is_note=is_note)
    is_keyed = any(tag.startswith("variable:") for tag in data.tags)
    if is_keyed and data.taints and algorithm in ("sha256", "sha512") and _SIGNING_KEYWORDS.search(purpose):
        call.report_finding("algorithm", 327, "A hash of a secret and a message is not a MAC. Use `hmac`.")
    if "hashlib" in data.tags and any(
        isinstance(ancestor, ast.For) for ancestor in iter_ancestors(call.node)
    ):
        call.frame.record_effect("stretched", call.node)
    if not is_harmless:
        call.frame.record_effect(
            "hashed",
            call.node,
            "salted" if data.text.strip(UNKNOWN_TEXT + ":$") else "",
            combine_values([data]),
        )


def is_password(value: AbstractValue) -> bool:
    """Return whether value has a taint that is named like a password."""
    return any(_PASSWORD_KEYWORDS.search(split_identifier_words(taint.name)) for taint in value.taints)
