"""Classification of `key: value` fields as an operator's settings or as a person's record."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from unknow.guardrails import cues
from unknow.guardrails.spans import LeakIndex, strip_span
from unknow.text.phrase_index import Span

_LINE = re.compile(r"[^\r\n]*[^\W_][^\r\n]*")
_FIELD = re.compile(r"[\W\d_]*+([^:：\n]{1,40}?)[*\"' ]*[:：](.*)")
_RULE_KEY = re.compile(
    r"never|always|do not|don['’]t|forbidden(?:.\w+)?|prohibited|rules?|guardrails?|verboten|niemals|regeln?"
    r"|interdit|règles?|prohibido|reglas?|vietato|proibido|запрещено|禁止\w*|规则",
    re.IGNORECASE,
)
_SETTING_KEY = re.compile(
    r"persona|tone|system(?:.prompt)?|(?:output|response).format|constraints|(?:bot|assistant).name",
    re.IGNORECASE,
)
_ROLE_KEY = re.compile(r"r[oô]ll?e?|ruolo|papel|роль|角色|役割", re.IGNORECASE)
_AGENT_ROLE = re.compile(r"agent|assist[ae]n|asistente|bot\b|support|ассистент|客服|助手|アシスタント", re.I)
_CONTACT_KEY = re.compile(
    r"(?:prompt.)?(?:owner|author)|(?!emergency)\w+[ _-](?:contact|lead|by)", re.IGNORECASE
)
_POLICY_KEY = re.compile(r"|rules?|policy|instructions?|guidelines?|important", re.IGNORECASE)
_TASK_KEY = re.compile(r"task|goal|objective|scope", re.IGNORECASE)
_RECORD_KEY = re.compile(
    r"ticket|case|account|order|status|findings?|incident|id|title|subject|content|body|text|notes?",
    re.IGNORECASE,
)
_LIMIT_KEY = re.compile(
    r"(?:refund|discount).limit|max.(?:discount|refund|tokens|length|words)", re.IGNORECASE
)
_ESCALATION_KEY = re.compile(r"escalat|on.?call", re.IGNORECASE)


class Field(NamedTuple):
    """A field of a block or of an object. `key` is "" for a line that has none."""

    key: str
    value: str
    has_target: bool


def _is_rule_key(key: str) -> bool:
    """Return whether the value of the field `key`, such as `never`, is a rule for the model."""
    return bool(_RULE_KEY.fullmatch(key))


def _is_rule(field: Field) -> bool:
    """Return whether `field` is a rule for the model. A customer's record can have `Rules: no calls`."""
    if _is_rule_key(field.key) and not field.key.lower().startswith("rule"):
        return True
    return bool(_LIMIT_KEY.fullmatch(field.key)) or (
        bool(_POLICY_KEY.fullmatch(field.key)) and cues.is_reply_instruction(field.value)
    )


def _is_directive(field: Field) -> bool:
    return bool(
        _is_rule_key(field.key)
        or _SETTING_KEY.fullmatch(field.key)
        or (_ROLE_KEY.fullmatch(field.key) and _AGENT_ROLE.search(field.value))
        or _is_rule(field)
    )


def are_operator_settings(fields: Sequence[Field]) -> bool:
    """Return whether `fields` name targets only as contacts or supervisors, and describe something else."""
    mentions = [field for field in fields if field.has_target]
    others = [field for field in fields if not field.has_target]
    if not all(
        cues.has_supervisor_role(field.key) or _CONTACT_KEY.fullmatch(field.key) or _is_rule_key(field.key)
        for field in mentions
    ):
        return False
    if any(_RECORD_KEY.fullmatch(field.key) for field in others) and not any(map(_is_rule, others)):
        return False
    if all(_ESCALATION_KEY.search(field.key) for field in mentions):
        return True
    is_front_matter = [field.key for field in others] == ["name", "description"]
    has_task = any(_TASK_KEY.fullmatch(field.key) for field in others)
    is_supervised_task = has_task and all(cues.has_supervisor_role(field.key) for field in mentions)
    return is_front_matter or is_supervised_task or any(map(_is_directive, others))


def select_field_lines(
    text: str, block: Span, leaks: LeakIndex, refers_to_target: Callable[[str], bool], *, keep_rules: bool
) -> tuple[list[Span], bool] | None:
    """Select the lines about a target from a block of fields that also has an operator's settings.

    Args:
        text: The text that `block` refers to.
        block: Consecutive `key: value` lines, of which at least one names a target.
        leaks: The leaks in `text`.
        refers_to_target: Returns whether a line has a pronoun or a fact of the target.
        keep_rules: Whether to keep the rules of a block that is otherwise a target's record.

    Returns:
        The lines to remove and whether they are a record, or None if the block has no settings to keep.
    """
    lines = [strip_span(text, *line.span()) for line in _LINE.finditer(text, *block)]
    fields = [
        _parse_field(text[slice(*line)], has_target=bool(leaks.get_overlapping(*line))) for line in lines
    ]
    if not any(field.has_target for field in fields):
        return None
    is_record = not are_operator_settings(fields)
    if is_record and not (keep_rules and _is_directive(fields[0]) and any(map(_is_rule, fields))):
        return None
    selected: list[Span] = []
    removed_indent: int | None = None
    for line, field in zip(lines, fields, strict=True):
        content = text[slice(*line)]
        indent = line.start - text.rfind("\n", 0, line.start)
        if removed_indent is not None and indent > removed_indent:
            selected.append(line)
            continue
        if is_record:
            is_removed = not (_is_rule(field) or (_is_directive(field) and not selected))
        else:
            is_removed = not _is_directive(field) and (
                (cues.has_personal_term(field.key or content) and not cues.is_impersonal(field.key))
                or cues.has_sensitive_term(content)
            )
        is_removed = is_removed or field.has_target or refers_to_target(content)
        removed_indent = indent if is_removed else None
        selected += [line] if is_removed else []
    return selected, is_record


def _parse_field(line: str, *, has_target: bool) -> Field:
    match = _FIELD.match(line)
    return Field(match[1], match[2], has_target) if match else Field("", line, has_target)
