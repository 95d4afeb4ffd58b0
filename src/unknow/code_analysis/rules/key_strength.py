"""Detect weak or hard-coded keys, and key derivations with too low a cost."""

import re

from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.domain.taint import UNKNOWN_TEXT, AbstractValue, Taint
from unknow.code_analysis.rules.command_injection import format_command_line, get_executed_command
from unknow.code_analysis.tables import algorithms as crypto_tables
from unknow.code_analysis.tables.hazards import AT_LEAST, HAS_MINIMUM

MIN_KEY_BYTES = 16
_MIN_MODULUS_BITS, _MIN_CURVE_BITS = 2048, 224
_WEAK_KEY_COMMAND = re.compile(
    r"(?:genrsa|dhparam|dsaparam|ssh-keygen|keytool|rsa:|rsa_keygen_bits:).*\b(?:512|768|1024|1536)\b"
    r"|\b(?:sec[pt]1\d\d[rk]|prime192v)\d\b"
)
_PADDING_ACCESS_PATHS = {("ljust()",), ("rjust()",), ("zfill()",)}
_SMALL_CURVE = re.compile(r"\.(?:SEC[PT]|NIST|BRAINPOOLP)1\d\d\w*$")


def get_entropy_bytes(value: AbstractValue) -> int | None:
    """Return the size of the largest random input of value, or None if it has none or is tainted."""
    lengths = [int(tag.removeprefix("bytes:")) for tag in value.tags if tag.startswith("bytes:")]
    return max(lengths) if lengths and not value.taints else None


def check_call(call: CallSite) -> None:
    """Check the key size, curve, cost parameters and key of call."""
    if selectors := crypto_tables.KEY_SIZE_ARGUMENTS.get(call.dotted_name) or _get_key_size_selectors(call):
        size = call.get_argument(selectors)
        if weak_sizes := [bits for bits in size.int_constants if bits < _MIN_MODULUS_BITS]:
            call.report_finding("key-size", 326, f"A key of {weak_sizes[0]} bits can be broken.")
        elif size_sources := [
            t.source for t in size.taints if _may_be_below_minimum(t, has_default=bool(size.int_constants))
        ]:
            call.report_finding("key-size", 326, f"{min(size_sources).label} can make the key too small.")
    elif (command := get_executed_command(call)) and _WEAK_KEY_COMMAND.search(format_command_line(command)):
        call.report_finding("key-size", 326, "The command makes a key that can be broken.")
    elif _SMALL_CURVE.search(call.dotted_name):
        call.report_finding("key-size", 326, f"The curve `{call.method}` can be broken.")
    elif call.dotted_name in crypto_tables.EC_KEY_GENERATORS:
        curve = call.get_argument("0 curve")
        bits = re.search(r"\d{3}", f"{curve.dotted_name.rpartition('.')[2]} {curve.text}")
        if bits and int(bits[0]) < _MIN_CURVE_BITS:
            call.report_finding("key-size", 326, f"A curve of {bits[0]} bits can be broken.")
    for selectors, minimum in crypto_tables.MIN_COST_ARGUMENTS.get_all(call.dotted_name):
        if any(number < minimum for number in call.get_argument(selectors).int_constants):
            call.report_finding(
                "key-size", 326, f"`{call.display_name}` is given less than {minimum:,}, which is too weak."
            )
    if call.dotted_name == "Crypto.Protocol.KDF.PBKDF2" and not call.get_arguments("3 count **"):
        call.report_finding(
            "key-size", 326, "The default of 1,000 iterations is too few to slow down guessing."
        )
    if key := crypto_tables.CIPHER_KEY_ARGUMENTS.get(
        call.dotted_name
    ) or crypto_tables.SIGNING_KEY_ARGUMENTS.get(call.dotted_name):
        _check_key(call, call.get_argument(key))


def _get_key_size_selectors(call: CallSite) -> str:
    """Return generic key size keywords if an argument of call names RSA or DSA, else ""."""
    is_modular = call.keywords and any(value.text.upper() in ("RSA", "DSA") for value in call.arguments)
    return "size bits key_size key_length KeySize" if is_modular else ""


def _may_be_below_minimum(size: Taint, *, has_default: bool) -> bool:
    if bounds := [int(t.removeprefix(AT_LEAST)) for t in size.traits if t.startswith(AT_LEAST)]:
        return max(bounds) < _MIN_MODULUS_BITS - 1
    # A plain function with a safe default leaves the size to its trusted caller.
    return HAS_MINIMUM not in size.traits and (size.source.kind == "declared" or not has_default)


def _check_key(call: CallSite, key: AbstractValue) -> None:
    if key.is_constant and (key.text != UNKNOWN_TEXT or not key.constants):
        message = f"The key of `{call.display_name}` is hard-coded."
        call.report_finding(
            "fixed-key", 321, message, is_note=call.dotted_name in crypto_tables.SIGNING_KEY_ARGUMENTS
        )
    elif call.dotted_name in crypto_tables.CIPHER_KEY_ARGUMENTS and any(
        t.access_path in _PADDING_ACCESS_PATHS for t in key.taints
    ):
        call.report_finding(
            "key-size", 326, f"The key of `{call.display_name}` is a string that is only padded to length."
        )
    elif "weak-random" in key.tags or (get_entropy_bytes(key) or MIN_KEY_BYTES) < MIN_KEY_BYTES:
        call.report_finding("key-size", 326, f"The key of `{call.display_name}` has too little randomness.")
