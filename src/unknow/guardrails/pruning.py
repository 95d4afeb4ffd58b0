"""Removal of the text, rows and records about a target from a value. Masking names would leave the facts."""

import json
import operator
import re
from collections.abc import Iterator, Sequence
from typing import Any

from unknow.guardrails import cues
from unknow.guardrails.json_edits import rewrite_json
from unknow.guardrails.json_values import (
    JsonObject,
    extract_text,
    is_opaque_field,
    parse_embedded_json,
    parse_python_literal,
)
from unknow.guardrails.policy import Policy
from unknow.guardrails.prompt_fields import Field, are_operator_settings
from unknow.guardrails.prompt_parsing import has_leading_anaphor
from unknow.guardrails.removals import find_removals, is_code_or_diff
from unknow.guardrails.spans import delete_spans
from unknow.identity.sentence_subjects import find_person_name_words
from unknow.text.normalization import tokenize_words

NO_RESULTS = "No results."
# An array or object, optionally surrounded by a few words or a code fence.
_EMBEDDED_DATA = re.compile(r"([^\[{]{0,200}+)([\[{].*[\]}])(\s*+|[\r\n`][^\]}]{0,200}+)", re.DOTALL)
_DATA_START = re.compile(r"""(?:^[ \t]*+|^[\w ]{1,60}+: |>)(?=\{\s*+["']|\[\s*+["'{\[(])""", re.MULTILINE)
_DATA_END = re.compile(r"[ \t\r]*+(?:\n|\Z|</)")
_DECODER = json.JSONDecoder()
_LOOKAHEAD_LENGTH = 200
# Each failure costs time in proportion to the text's length.
_MAX_PARSE_FAILURES = 100
_MAX_NAME_WORDS = 6
_PAGINATION_KEY = re.compile("count$|total|page|limit|offset|cursor|query", re.IGNORECASE)
_PERSONAL_LIST_KEY = re.compile(
    r"(?:name|alias|mail|phone|telecom|identifier|address|number)(?:e?s)?$", re.IGNORECASE
)
_FIELD_NAME = re.compile(r"[A-Za-z_]+")
_FULL_NAME = re.compile(r"[^\d,]+ [^\d,]+")
_MIN_ROW_FIELDS = 3
_FIRST_SENTENCE = re.compile(r".{0,300}?(?:[.!?]\s|$)|.{300}", re.DOTALL)


def prune_value(policy: Policy, value: Any) -> Any:
    """Remove the passages, rows and records about a target from `value`.

    Args:
        policy: The targets.
        value: A string, JSON value or Python object. It is not modified.

    Returns:
        The remainder, or None if all of `value` is about a target or a leak would remain.
    """
    try:
        pruned_value = _prune_recursively(policy, value)
    except RecursionError:
        return None
    return None if policy.contains_leak(pruned_value) else pruned_value


def prune_content_blocks(policy: Policy, blocks: Sequence[Any]) -> list[Any]:
    """Prune a list of content blocks. Each block keeps its structure or is dropped."""
    if _is_flattened_record(policy, [block.get("text") for block in blocks if isinstance(block, dict)]):
        return []
    retained_blocks = []
    previous_targets: set[str] = set()
    for block in blocks:
        text = block.get("text") if isinstance(block, dict) else None
        leaked_targets = {leak.target for leak in policy.find_leaks(extract_text(block))}
        if not leaked_targets:
            # An image or audio block that follows a removed passage belongs to that passage.
            is_media_block = isinstance(block, dict) and block.get("type") in (
                "image",
                "audio",
                "input_image",
            )
            if not (
                previous_targets
                and (
                    is_media_block
                    or _continues_target_passage(policy, extract_text(text or block), previous_targets)
                )
            ):
                retained_blocks.append(block)
                previous_targets = set()
        else:
            previous_targets = leaked_targets
            if (pruned_block := _prune_content_block(policy, block)) is not None:
                retained_blocks.append(pruned_block)
    return [] if policy.contains_leak(retained_blocks) else retained_blocks


def _is_flattened_record(policy: Policy, values: Sequence[Any]) -> bool:
    """Return whether a target's name is one cell or the heading of `values`.

    The MCP SDK puts each cell of a row in its own block.
    """
    texts = [value.strip() for value in values if isinstance(value, str)]
    if all(_FULL_NAME.fullmatch(text) and text.istitle() for text in texts):
        return False
    return any(
        text.endswith(":") or leak.end - leak.start >= len(text) - 1
        for text in filter(_is_short_cell, texts)
        for leak in policy.find_leaks(text)
    )


def _prune_content_block(policy: Policy, block: Any) -> JsonObject | None:
    if not isinstance(block, dict):
        return None
    if isinstance(block.get("text"), str):
        key, pruned_value = "text", prune_value(policy, block["text"])
    else:
        key = "resource" if "resource" in block else "content"
        pruned_value = _prune_content_block(policy, block.get(key))
    return (
        None
        if pruned_value is None or policy.contains_leak(block | {key: pruned_value})
        else block | {key: pruned_value}
    )


def scrub_strings(policy: Policy, value: Any) -> Any:
    """Remove only the leaking keys and strings from a definition or setting, which is not a person's record.

    Args:
        policy: The targets.
        value: A JSON value. It is not modified.

    Returns:
        A copy without leaking keys and list items. Other leaking strings are pruned, possibly to "", and
        other leaking scalars become None.
    """
    if isinstance(value, dict):
        return {
            key: item if is_opaque_field(value, key) else scrub_strings(policy, item)
            for key, item in value.items()
            if not policy.contains_leak(key)
        }
    if isinstance(value, list):
        return [
            scrub_strings(policy, item)
            for item in value
            if isinstance(item, dict | list) or not policy.contains_leak(item)
        ]
    if not policy.contains_leak(value):
        return value
    return (prune_value(policy, value) or "") if isinstance(value, str) else None


def _prune_recursively(policy: Policy, value: Any) -> Any:
    if isinstance(value, dict):
        return _prune_object(policy, value)
    if isinstance(value, list | tuple):
        rows = list(_prune_rows(policy, value))
        if len(rows) == len(value):
            return value if all(map(operator.is_, rows, value, strict=True)) else rows
        return None if _is_single_row(value) or _is_flattened_record(policy, value) else rows
    if not policy.contains_leak(value):
        return value
    if not isinstance(value, str):
        return None
    data_match = _EMBEDDED_DATA.fullmatch(value)
    if (
        not data_match
        or policy.contains_leak([data_match[1], data_match[3]])
        or has_leading_anaphor(data_match[3])
    ):
        return _prune_text(policy, value)
    is_data = (
        parse_embedded_json(data_match[2]) is not None or parse_python_literal(data_match[2]) is not None
    )
    if not is_data or (
        (data_match[1] + data_match[3]).strip() and is_code_or_diff(data_match[1] + "[]" + data_match[3])
    ):
        return _prune_text(policy, value)
    if (pruned_value := _prune_data(policy, data_match[2])) is None:
        # The text around a removed record stays if it is an instruction.
        return "".join(filter(cues.is_reply_instruction, (data_match[1], data_match[3]))).strip() or None
    return data_match[1] + pruned_value + data_match[3]


def _is_single_row(values: Sequence[Any]) -> bool:
    """Return whether `values` is one row, like ["Mara Voss", "Oslo", 41], and not a list of passages or
    records.
    """
    cells = [value for value in values if not _is_row_object(value)]
    if not cells or all(isinstance(cell, str) and " " in cell for cell in values):
        return False
    return any(map(_is_short_cell, cells))


def _is_row_object(value: Any) -> bool:
    return isinstance(value, list | tuple) or hasattr(value, "keys") or hasattr(value, "__dict__")


def _is_short_cell(cell: Any) -> bool:
    return len(str(cell).split(maxsplit=_MAX_NAME_WORDS)) <= _MAX_NAME_WORDS


def _prune_object(policy: Policy, record: JsonObject) -> JsonObject | None:
    if _is_row_mapping(record) or policy.contains_leak(list(record)):
        return {key: item for key, item in record.items() if not policy.contains_leak([key, item])} or None
    pruned_record = {
        key: item if is_opaque_field(record, key) else _prune_recursively(policy, item)
        for key, item in record.items()
    }
    changed_keys = [key for key, item in record.items() if pruned_record[key] is not item]
    if changed_keys and _is_prompt(record, changed_keys):
        return {key: item for key, item in pruned_record.items() if item is not None or record[key] is None}
    for key in changed_keys:
        item = record[key]
        if pruned_record[key] is None or (
            isinstance(item, list) and _is_field_or_column(record, key, pruned_record[key])
        ):
            if not (cues.is_role_key(str(key)) and _is_configuration(record)):
                return None
            if pruned_record[key] is None:
                del pruned_record[key]
        elif isinstance(item, str) and not is_code_or_diff(item) and _has_other_personal_field(record, key):
            return None
    return pruned_record if changed_keys else record


def _is_prompt(record: JsonObject, changed_keys: Sequence[str]) -> bool:
    """Return whether `record` configures a model, and names targets only in rules or as contacts."""
    if any(cues.has_personal_term(str(key)) for key in record):
        return False
    fields = [
        Field(str(key), item if isinstance(item, str) else "", key in changed_keys)
        for key, item in record.items()
    ]
    return are_operator_settings(fields)


def _is_row_mapping(record: JsonObject) -> bool:
    """Return whether `record` maps ids to rows, like {"7": {...}, "8": {...}}.

    False for {"customer": {...}, "card": {...}} and for a column-oriented table.
    """
    rows = list(record.values())
    if len(rows) < 2 or not all(
        isinstance(row, dict) and row and not str(next(iter(row))).isdigit() for row in rows
    ):
        return False
    is_uniform = len(rows[0]) >= _MIN_ROW_FIELDS and all(row.keys() == rows[0].keys() for row in rows)
    return is_uniform or not any(_FIELD_NAME.fullmatch(str(key)) for key in record)


def _is_field_or_column(record: JsonObject, key: str, retained_items: Sequence[Any]) -> bool:
    """Return whether the list `record[key]` is a field or column whose siblings describe the same person."""
    sibling_values = [
        item
        for sibling_key, item in record.items()
        if sibling_key != key and not _PAGINATION_KEY.search(str(sibling_key))
    ]
    if not retained_items or _PERSONAL_LIST_KEY.search(str(key)):
        return bool(sibling_values)
    has_short_cells = any(map(_is_short_cell, record[key]))
    return isinstance(record[key][0], str) and any(
        has_short_cells or isinstance(item, list) for item in sibling_values
    )


def _prune_rows(policy: Policy, rows: Sequence[Any]) -> Iterator[Any]:
    """Yield the rows that are not about a target. A row that only contains a file is pruned instead."""
    previous_targets: set[str] = set()
    for row in rows:
        leaked_targets = {leak.target for leak in policy.find_leaks(extract_text(row))}
        if (
            leaked_targets
            and _has_only_file_mentions(policy, row)
            and (pruned_row := _prune_recursively(policy, row)) is not None
        ):
            yield pruned_row
            continue
        if leaked_targets or not (
            previous_targets
            and isinstance(row, str)
            and _continues_target_passage(policy, row, previous_targets)
        ):
            previous_targets = leaked_targets
        if not previous_targets:
            yield row


def _has_only_file_mentions(policy: Policy, value: Any) -> bool:
    """Return whether `value` names targets only inside source files, configuration files and diffs."""
    if isinstance(value, dict):
        items = [item for item in value.values() if policy.contains_leak(item)]
        return bool(items) and all(_has_only_file_mentions(policy, item) for item in items)
    return isinstance(value, str) and is_code_or_diff(value)


def _has_other_personal_field(record: JsonObject, key: str) -> bool:
    return any(cues.has_personal_term(str(other_key)) for other_key in record if other_key != key)


def _is_configuration(record: JsonObject) -> bool:
    keys = list(map(str, record))
    return any(map(cues.is_technical_key, keys)) and not any(map(cues.has_personal_term, keys))


def _prune_text(policy: Policy, text: str) -> str | None:
    text = prune_embedded_data(policy, text)
    pruned_text = delete_spans(text, find_removals(policy, text))
    return pruned_text if pruned_text.strip() else None


def prune_embedded_data(policy: Policy, text: str) -> str:
    """Prune the JSON values and printed Python lists that end a line of `text`.

    Args:
        policy: The targets.
        text: A prompt or a document.

    Returns:
        The text. A value that is wholly about a target is reduced to a row with only that target's name,
        so that `find_removals` removes it together with the sentences that refer to it.
    """
    fragments, offset, scanned_end, failure_count = [], 0, 0, 0
    for opening in _DATA_START.finditer(text):
        start = opening.end()
        if start < scanned_end or failure_count > _MAX_PARSE_FAILURES:
            continue
        if not (end := _find_data_end(text, start)):
            failure_count += 1
            continue
        scanned_end, source = end, text[start:end]
        if not _DATA_END.match(text, end) or not (leaks := policy.find_leaks(extract_text(source))):
            continue
        if (pruned_source := _prune_data(policy, source)) is None or has_leading_anaphor(
            text[end : end + _LOOKAHEAD_LENGTH]
        ):
            pruned_source = f"[{leaks[0].target}]"
        fragments += [text[offset:start], pruned_source]
        offset = end
    return "".join(fragments) + text[offset:]


def _find_data_end(text: str, start: int) -> int:
    """Return the end of the JSON value or one-line Python literal at `start`, or 0 if there is none."""
    try:
        return _DECODER.raw_decode(text, start)[1]
    except ValueError, RecursionError:
        line_end = text.find("\n", start)
        line = text[start : line_end if line_end >= 0 else len(text)].rstrip()
        return start + len(line) if isinstance(parse_python_literal(line), list | dict) else 0


def _prune_data(policy: Policy, source: str) -> str | None:
    is_json = (value := parse_embedded_json(source)) is not None
    if not is_json and (value := parse_python_literal(source)) is None:
        return None
    if (pruned_value := _prune_recursively(policy, value)) is None:
        return None
    return rewrite_json(source, pruned_value) if is_json else repr(pruned_value)


def _continues_target_passage(policy: Policy, passage: str, target_names: set[str]) -> bool:
    match = _FIRST_SENTENCE.match(passage.lstrip())
    first_sentence = match[0] if match else ""
    return (
        has_leading_anaphor(first_sentence)
        or first_sentence.startswith(("They ", "Their "))
        or _states_target_fact(policy, passage, target_names)
    )


def _states_target_fact(policy: Policy, passage: str, target_names: set[str]) -> bool:
    """Return whether `passage` has a fact of `target_names` and names no other possible subject."""
    facts = policy.detector.find(passage, about=target_names)
    if not facts:
        return False
    other_words = [
        word
        for word in tokenize_words(passage)
        if not any(fact.start <= word.start < fact.end for fact in facts[:50])
    ]
    return not find_person_name_words(passage, other_words)
