"""The name and standard remediation of each CWE."""

from typing import NamedTuple


class Weakness(NamedTuple):
    """The display name and remediation advice for a CWE."""

    name: str
    remedy: str


_WEAKNESSES = {
    20: ("Incomplete validation", "Check the whole value against what is allowed, and reject the rest."),
    22: ("Path traversal", "Resolve the path, then require `path.is_relative_to(base)`."),
    78: ("Command injection", "Pass a list of arguments to a fixed program, with no shell."),
    79: ("Cross-site scripting", "Use `html.escape`, or a template with autoescaping."),
    88: ("Argument injection", "Put `--` before the value, or reject a leading `-`."),
    95: ("Code injection", "Use `ast.literal_eval`, or look the operation up in a fixed table."),
    113: ("Header injection", "Reject or remove both CR and LF."),
    117: ("Log injection", "Log the value with `%r`, or remove CR and LF."),
    208: ("Timing leak", "Compare with `hmac.compare_digest`."),
    259: ("Hard-coded password", "Read it from the environment or a secret store."),
    295: ("Unchecked certificate or host key", "Leave verification on."),
    319: ("Cleartext protocol", "Use its encrypted counterpart."),
    321: ("Hard-coded key", "Read it from the environment or a secret store."),
    326: ("Weak key", "Use 2,048 bits for RSA and DSA, 224 for curves and 128 for symmetric keys."),
    327: ("Broken algorithm", "Use AES-GCM or ChaCha20-Poly1305, SHA-256, and scrypt for passwords."),
    329: ("Predictable IV", "Generate a new one with `os.urandom` for each message."),
    338: ("Predictable secret", "Use the `secrets` module."),
    347: ("Unverified signature", "Verify with a fixed algorithm, and stop when that fails."),
    377: ("Insecure temporary file", "Use `tempfile.mkstemp` or `NamedTemporaryFile`."),
    400: ("Unbounded resources", "Set an upper bound, and reject input that exceeds it."),
    489: ("Debugger left on", "Turn it off."),
    502: ("Unsafe deserialisation", "Use JSON, or `yaml.safe_load`."),
    506: ("Concealed code", "Do not adopt the tool."),
    601: ("Open redirect", "Check the target's host against an allow-list."),
    605: ("Listens on every interface", "Bind to loopback."),
    611: ("XML external entities", "Use defusedxml, or `resolve_entities=False`."),
    643: ("XPath injection", "Bind the value as an XPath variable."),
    732: ("Insecure permissions", "Use 0o600 for files and 0o700 for directories."),
    760: ("Predictable salt", "Generate a new one with `os.urandom` for each password."),
    912: ("Undeclared behaviour", "Remove it, or say so in the tool's description."),
    918: ("Server-side request forgery", "Check the parsed host against an allow-list."),
    943: ("Query injection", "Bind values as parameters, and take names from an allow-list."),
    1333: ("Catastrophic regular expression", "Use `re.escape` on input, and no ambiguous repetition."),
    1427: ("Hidden instructions", "Do not adopt the tool."),
}


def get_weakness(cwe: int) -> Weakness:
    """Look up a CWE.

    Args:
        cwe: The numeric CWE identifier.

    Returns:
        Its name and remedy, or "Other weakness" with an empty remedy if cwe is not listed.
    """
    return Weakness(*_WEAKNESSES.get(cwe, ("Other weakness", "")))
