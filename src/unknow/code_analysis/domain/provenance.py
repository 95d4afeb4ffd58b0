"""Provenance tags, which record properties of library call results other than taint."""

from unknow.code_analysis.domain import strings
from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.domain.taint import AbstractValue, add_tags
from unknow.code_analysis.tables import sources
from unknow.code_analysis.tables.algorithms import IV_ARGUMENTS

_CALLS_BY_TAG = {
    "random": sources.SECURE_RANDOM_CALLS,
    "weak-random": sources.WEAK_RANDOM_CALLS,
    "clock": sources.CLOCK_CALLS,
    "predictable": sources.PREDICTABLE_VALUE_CALLS,
}


def tag_call_result(call: CallSite, result: AbstractValue) -> AbstractValue:
    """Return result with the provenance tags that call implies."""
    tags = {tag for tag, table in _CALLS_BY_TAG.items() if call.dotted_name in table}
    if call.dotted_name.startswith(("jinja2.", "mako.", "django.template.")):
        escape_option = call.keywords.get("autoescape") or call.keywords.get("default_filters")
        if (
            (escape_option and escape_option.constant is not False)
            or "django" in call.dotted_name
            or "| h}" in call.get_argument("0").text
        ):
            tags.add("escapes")
        if call.method == "get_template" or strings.contains_html_tag(call.get_argument("0").text):
            tags.add("markup")
        tags.update(
            f"unescaped:{name}" for name in strings.find_unescaped_variables(call.get_argument("0").text)
        )
    if call.dotted_name.startswith(("hmac.", "hashlib.")):
        tags.add(call.dotted_name.partition(".")[0])
    if call.dotted_name == "len" and not result.taints:
        tags.add("predictable")
    if call.dotted_name in ("tempfile.mkstemp", "tempfile.NamedTemporaryFile"):
        tags.add(f"temporary:{call.node.lineno}")
        if call.method != "mkstemp" and all(v.constant for v in call.get_arguments("delete delete_on_close")):
            tags.add("removed-on-close")
    if call.dotted_name.startswith("Crypto.") and call.get_argument("1 mode").dotted_name.endswith(
        ("_GCM", "_EAX", "_CCM", "_OCB")
    ):
        tags.add("has-tag")
    if "modes." in call.dotted_name and call.dotted_name in IV_ARGUMENTS:
        tags.add("iv")
    if "random" in tags:
        result = AbstractValue(result.dotted_name, tags=_get_random_length_tags(call))
    return add_tags(result, *tags) if tags else result


def _get_random_length_tags(call: CallSite) -> frozenset[str]:
    size = call.get_argument("0").constant
    if not isinstance(size, int):
        return frozenset()
    bits = {"randbits": size, "generate_key": size, "randbelow": size.bit_length()}.get(call.method, 8 * size)
    return frozenset({f"bytes:{min(bits // 8, 4096)}"})


def tag_if_reused_random(value: AbstractValue, storage_tag: str) -> AbstractValue:
    """Tag a random value that is stored in a module or an object, and therefore reused across calls."""
    if "random" not in value.tags:
        return value
    return add_tags(value, storage_tag, *(["reused-iv"] if "iv" in value.tags else []))
