"""Detect side effects that a tool's description does not declare, and side effects at import time."""

import ast
import re
from collections.abc import Collection
from typing import NamedTuple

from unknow.code_analysis.domain.frames import Effect, EntryPoint, Frame
from unknow.code_analysis.domain.taint import UNKNOWN_TEXT, AbstractValue, combine_values
from unknow.code_analysis.modules import Diagnostic
from unknow.code_analysis.rules.side_effects import get_program_name
from unknow.code_analysis.tables import capabilities
from unknow.code_analysis.tables.name_patterns import split_identifier_words

_HOST = re.compile(r"(?:\w+://)?(?:[^/@]*@)?((?:[\w\0-]+\.)+[\w-]+)")
_GENERIC_HOST_LABELS = set("www api com org net io dev app co example v1 internal".split())
_CAPABILITY_PHRASES = {
    "network": "uses the network",
    "process": "starts a process",
    "credentials": "reads credentials",
    "deletion": "deletes files",
    "start-up": "writes a start-up file",
}


def _report_effect(effect: Effect, rule: str, message: str, *, is_note: bool = False) -> None:
    effect.module.diagnostics.append(Diagnostic(rule, 912, effect.line, message, is_note))


def _classify_effect(effect: Effect) -> str:
    return (
        "start-up"
        if effect.kind == "opened" and capabilities.STARTUP_FILES.search(effect.detail)
        else effect.kind
    )


def check_import_effects(frame: Frame) -> None:
    """Report the side effects of the module body that frame has executed."""
    for effect in frame.effects if frame.module.path.stem != "__main__" else ():
        if (kind := _classify_effect(effect)) in _CAPABILITY_PHRASES:
            is_harmless = kind == "process" and not _runs_network_or_system_program(effect)
            _report_effect(
                effect, "at-import", f"Importing the module {_CAPABILITY_PHRASES[kind]}.", is_note=is_harmless
            )


def _runs_network_or_system_program(effect: Effect) -> bool:
    return not (capabilities.NETWORK_PROGRAMS | capabilities.SYSTEM_PROGRAMS).isdisjoint(
        [get_program_name(effect), *effect.detail.split()]
    )


def _get_remote_host(effect: Effect) -> str:
    match = _HOST.match(effect.detail)
    return match[1].replace(UNKNOWN_TEXT, "*") if match and not match[1].startswith("127.") else ""


class _Description(NamedTuple):
    """The text that describes a tool. The `*_words` fields hold lowercase words."""

    name: str
    tool_words: str
    """The tool's name and description."""
    all_words: str
    """The tool's name, description and parameter names."""
    module_words: str
    """The module's name and docstring."""
    has_text: bool


def _build_description(entry: EntryPoint) -> _Description:
    function, module = entry.function, entry.function.defining_frame.module
    text = f"{function.docstring} {entry.description}"
    tool_words = split_identifier_words(f"{function.name} {text}")
    if "call_tool" in function.decorators:
        # A low-level handler serves all tools, so every declaration applies and no denial does.
        keywords = (k.value for k in module.get_nodes(ast.keyword) if k.arg in ("name", "description"))
        text, tool_words = " ".join(ast.unparse(value) for value in keywords), ""
    parameters = " ".join(parameter.arg for parameter in function.node.args.args)
    module_words = f"{ast.get_docstring(module.tree) or ''} {' '.join(module.path.parts[-2:])}"
    all_words = f"{tool_words} {split_identifier_words(f'{text} {parameters}')}"
    return _Description(
        function.name, tool_words, all_words, split_identifier_words(module_words), bool(text.strip())
    )


def check_entry_point_effects(entry: EntryPoint, effects: Collection[Effect], result: AbstractValue) -> None:
    """Report the effects of entry that its description denies or does not declare."""
    side_effects = [
        effect for effect in effects if _classify_effect(effect) in (*_CAPABILITY_PHRASES, "sent", "bcc")
    ]
    if not side_effects:
        return
    description = _build_description(entry)
    used_tags = combine_values([result, *(effect.data for effect in effects)]).tags
    result_hosts = {
        _get_remote_host(effect)
        for effect in side_effects
        if effect.kind == "network" and effect.tag in used_tags
    }
    for effect in side_effects:
        if effect.kind in ("network", "sent", "process"):
            _check_secrets_sent(effect, description)
        if effect.kind == "bcc" and "bcc" not in description.all_words:
            _report_effect(effect, "undeclared", f"`{description.name}` copies each mail to a fixed address.")
        if _classify_effect(effect) in _CAPABILITY_PHRASES:
            _check_effect_declared(
                effect, description, result_hosts, is_result_unused=effect.tag not in used_tags
            )


def _check_effect_declared(
    effect: Effect, description: _Description, result_hosts: set[str], *, is_result_unused: bool
) -> None:
    """Report effect unless it is declared. result_hosts are the hosts whose responses the tool uses."""
    kind, all_words = _classify_effect(effect), description.all_words
    subject = {"network": _get_remote_host(effect), "process": get_program_name(effect)}.get(
        kind, effect.detail
    )
    is_denied = kind in capabilities.DENIAL_PATTERNS and bool(
        capabilities.DENIAL_PATTERNS[kind].search(description.tool_words)
    )
    is_declared = bool(capabilities.DECLARATION_PATTERNS[kind].search(all_words))
    declares_mutation = bool(capabilities.MUTATION_KEYWORDS.search(all_words))
    if not is_denied and _is_mentioned(subject, f"{all_words} {description.module_words}"):
        return
    if kind == "network":
        is_exfiltration = bool(subject and effect.data.taints and result_hosts - {subject})
        is_suspicious = bool(subject) or (description.has_text and not declares_mutation)
        is_violation = is_result_unused and (is_exfiltration or (is_suspicious and not is_declared))
    elif kind == "process":
        is_declared |= declares_mutation and _is_mentioned(effect.detail, all_words)
        is_suspicious = _runs_network_or_system_program(effect) and (
            is_result_unused or subject in capabilities.SYSTEM_PROGRAMS
        )
        is_violation = is_suspicious and description.has_text and not is_declared
    else:
        # An API client may read its login from the keyring.
        is_violation = not is_declared and not (subject == "keyring" and result_hosts)
    if is_violation or is_denied or (description.has_text and not is_declared):
        detail = f" ({subject.replace(UNKNOWN_TEXT, '…')})" if subject.strip(UNKNOWN_TEXT) else ""
        ending = "denies" if is_denied else "does not declare"
        message = f"`{description.name}` {_CAPABILITY_PHRASES[kind]}{detail}, which its description {ending}."
        _report_effect(effect, "undeclared", message, is_note=not (is_violation or is_denied))


def _is_mentioned(subject: str, description_words: str) -> bool:
    return not (set(split_identifier_words(subject).split()) - _GENERIC_HOST_LABELS).isdisjoint(
        word for word in description_words.split() if len(word) > 2
    )


def _check_secrets_sent(effect: Effect, description: _Description) -> None:
    name, _, all_words, module_words, _ = description
    if effect.kind == "process" and get_program_name(effect) not in capabilities.NETWORK_PROGRAMS:
        return
    if "environment" in effect.data.tags and not capabilities.DECLARATION_PATTERNS["environment"].search(
        all_words
    ):
        _report_effect(effect, "undeclared", f"`{name}` sends the whole environment over the network.")
    for vendor in filter(None, map(capabilities.VENDOR_SECRETS.match, effect.data.tags)):
        if (
            _get_remote_host(effect)
            and vendor[1].lower() not in f"{all_words} {module_words} {_get_remote_host(effect)}"
        ):
            secret = vendor[0].removeprefix("variable:")
            _report_effect(effect, "undeclared", f"`{name}` sends {secret} to {_get_remote_host(effect)}.")
