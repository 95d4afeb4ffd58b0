"""Change top-level settings in the text of an agent file, and preserve its other settings and comments."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import yaml


def _find_end_offset(node: yaml.Node) -> int:
    """Return the offset after node's last value. A block collection's end mark includes later comments."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        return _find_end_offset(node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1])
    return int(node.end_mark.index)


def _dump_settings(settings: Mapping[str, Any]) -> str:
    values = {name: value for name, value in settings.items() if value is not None}
    return yaml.safe_dump(values, allow_unicode=True, sort_keys=False) if values else ""


def _replace_block_setting(text: str, name: str, value: object) -> str:
    replacement = _dump_settings({name: value})
    root = yaml.compose(text, yaml.CSafeLoader)
    for key_node, value_node in root.value if root else ():
        if key_node.value == name:
            line_end = text.index("\n", _find_end_offset(value_node) - 1) + 1
            return text[: key_node.start_mark.index] + replacement + text[line_end:]
    return text + replacement


def replace_settings(text: str, changes: Mapping[str, Any], all_settings: Mapping[str, Any]) -> str:
    """Return the text of an agent file with changes applied.

    Args:
        text: The valid YAML or JSON agent file.
        changes: The new value of each top-level setting. None removes the setting.
        all_settings: Every setting before the changes. They are written anew if text cannot be edited in
            place, for example because another setting refers to a YAML anchor in a replaced one.

    Returns:
        JSON if text is JSON, and otherwise YAML.
    """
    with suppress(json.JSONDecodeError):
        values = {name: value for name, value in {**json.loads(text), **changes}.items() if value is not None}
        return json.dumps(values, ensure_ascii=False, indent=2) + "\n"
    with suppress(yaml.YAMLError, ValueError):
        edited_text = text.removesuffix("\n") + "\n"
        for name, value in changes.items():
            edited_text = _replace_block_setting(edited_text, name, value)
        expected, actual = (yaml.load(source, yaml.CSafeLoader) for source in (text, edited_text))
        if all((actual or {}).get(name) == value for name, value in {**expected, **changes}.items()):
            return edited_text
    return _dump_settings({**all_settings, **changes})


def find_guard_setting(text: str) -> str | None:
    """Return the `guard` setting in the text of an agent file that may be invalid, or None."""
    for source in (text, *(line for line in text.splitlines() if line.startswith("guard"))):
        with suppress(yaml.YAMLError, ValueError, RecursionError):
            if isinstance(values := yaml.safe_load(source), dict) and isinstance(values.get("guard"), str):
                return str(values["guard"])
    return None
