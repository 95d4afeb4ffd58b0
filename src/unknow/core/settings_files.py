"""Read YAML and JSON settings into pydantic models. Errors never quote a value, which may be a secret."""

import re
from pathlib import Path

import yaml
from pydantic import BaseModel, ValidationError
from yaml._yaml import CParser
from yaml.composer import Composer
from yaml.resolver import BaseResolver

from unknow.core.config import get_error_message
from unknow.core.errors import UnknowError
from unknow.core.json_files import parse_json
from unknow.core.text_files import read_text

type FieldPath = tuple[str | int, ...]

MAX_VALUES = 500_000
MAX_DEPTH = 30
MAX_REPORTED_ERRORS = 5
EXPORT_PREFIX = '{"targets": [\n'
"""The start of an exported targets file. It is valid YAML too, but parsing it as JSON is much faster."""
_NULL_SCALARS = ("", "~", "null")
_NUMBER_SIGN = re.compile(r"[ \t]+#\d")
_COLON = re.compile(r"\s*:")
_MESSAGES_BY_ERROR_TYPE = {
    "missing": "is required",
    "extra_forbidden": "is not a known setting",
    "model_type": "should be a mapping of `key: value` lines",
    "list_type": "should be a list, as in [a, b]",
    "tuple_type": "should be a list, as in [a, b]",
    "string_type": "should be text. Put quotes around a value that holds a colon or brackets",
    "too_short": "is empty, or holds only keys without a value",
    "union_tag_invalid": "is not one of the known kinds",
}


def read_settings[M: BaseModel](path: Path, schema: type[M]) -> M:
    """Read and validate a YAML or JSON settings file.

    Args:
        path: The file. Null values in it count as omitted.
        schema: The pydantic model of its contents.

    Returns:
        The validated model.

    Raises:
        UnknowError: The file is unreadable or invalid. The message names the line and field where known.
    """
    text = read_text(path)
    reader = _YamlReader(path, text)
    is_json = path.suffix.lower() == ".json" or text.startswith(EXPORT_PREFIX)
    content = _remove_nulls(parse_json(text, path)) if is_json else reader.read()
    try:
        return schema.model_validate({} if content is None else content)
    except ValidationError as error:
        messages = [
            _format_validation_error(
                path,
                reader.line_numbers,
                details["loc"],
                _MESSAGES_BY_ERROR_TYPE.get(details["type"]) or get_error_message(details),
            )
            for details in error.errors()[:MAX_REPORTED_ERRORS]
        ]
        # Chaining would put pydantic's message, which holds the input, in tracebacks.
        raise UnknowError("\n".join(messages)) from None


def _format_validation_error(
    path: Path, line_numbers: dict[FieldPath, int], field_path: FieldPath, cause: str
) -> str:
    line = next(
        (
            line_numbers[field_path[:end]]
            for end in range(len(field_path), 0, -1)
            if field_path[:end] in line_numbers
        ),
        None,
    )
    location = f"{path}, line {line}" if line else str(path)
    name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in field_path).lstrip(".")
    return ": ".join(filter(None, (location, name, cause)))


def _remove_nulls(value: object) -> object:
    if isinstance(value, dict):
        return {key: _remove_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_remove_nulls(item) for item in value if item is not None]
    return value


class _Composer(Composer, CParser, BaseResolver):
    """libyaml's parser, which alone accepts `?` inside braces, with PyYAML's composer.

    libyaml's own composer crashes on deep nesting.
    """

    def __init__(self, text: str) -> None:
        CParser.__init__(self, text)
        Composer.__init__(self)
        BaseResolver.__init__(self)


class _YamlReader:
    """Builds values from the YAML node tree, so that `no` and `007` are not coerced to False and 7."""

    def __init__(self, path: Path, text: str) -> None:
        self.line_numbers: dict[FieldPath, int] = {}
        self._path = path
        # Text copied from a web page has no-break spaces. libyaml's offsets do not count a leading BOM.
        self._text = text.replace("\u00a0", " ").lstrip("\ufeff")
        self._remaining_value_count = MAX_VALUES

    def read(self) -> object:
        """Return the document as nested dicts, lists and strings, or None if it is empty."""
        try:
            root = _Composer(self._text).get_single_node()
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            # PyYAML quotes the name of an alias.
            cause = re.sub(r"^but |(?<=alias) .*", "", error.problem or "")
            if error.context_mark and error.context_mark.line + 1 != line:
                cause += f", in the part that starts on line {error.context_mark.line + 1}"
            raise UnknowError(
                f"{self._path}, line {line}: not valid YAML: {cause}. "
                "Indent with spaces, and put quotes around values that hold punctuation."
            ) from None
        except yaml.reader.ReaderError as error:
            line = self._text.encode().count(b"\n", 0, error.position) + 1
            raise UnknowError(f"{self._path}, line {line}: YAML allows no control characters.") from None
        except RecursionError:
            raise UnknowError(f"{self._path}: nested too deeply.") from None
        return None if root is None else self._convert_node(root, ())

    def _convert_node(self, node: yaml.Node, field_path: FieldPath) -> object:
        self._remaining_value_count -= 1
        if self._remaining_value_count < 0 or len(field_path) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise self._create_error(node, f"more than {limits} once aliases are expanded")
        if not node.tag.startswith("tag:yaml.org,2002:"):
            raise self._create_error(node, "a value that starts with ! needs quotes")
        self.line_numbers[field_path] = node.start_mark.line + 1
        if isinstance(node, yaml.MappingNode):
            return self._convert_mapping(node, field_path)
        if isinstance(node, yaml.SequenceNode):
            items: list[object] = []
            for child in node.value:
                if (item := self._convert_node(child, (*field_path, len(items)))) is not None:
                    items.append(item)
            return items
        return (
            self._convert_plain_scalar(node)
            if isinstance(node, yaml.ScalarNode) and not node.style
            else node.value
        )

    def _convert_plain_scalar(self, node: yaml.ScalarNode) -> str | None:
        """Reject plain scalars that YAML silently truncates, such as `order #4711` and `&x9k`."""
        start, end = node.start_mark.index, node.end_mark.index
        if _NUMBER_SIGN.match(self._text, end):
            raise self._create_error(
                node, "a value that holds # needs quotes. For a comment, put a space after #"
            )
        if not node.value and self._text.startswith("&", start, end):
            raise self._create_error(node, "a value that starts with & needs quotes")
        return None if node.value in _NULL_SCALARS else node.value

    def _convert_mapping(self, node: yaml.MappingNode, field_path: FieldPath) -> dict[str, object]:
        values: dict[str, object] = {}
        for key, child in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._create_error(key, "a key must be plain text")
            # YAML reads {answer: Oslo, Norway} as the answer Oslo and an empty key.
            if node.flow_style and not _COLON.match(self._text, key.end_mark.index):
                raise self._create_error(
                    key, "a key in { } has no colon. Put quotes around a value with a comma"
                )
            if key.value in values:
                first_line = self.line_numbers[(*field_path, key.value)]
                raise self._create_error(
                    key, f"duplicate key {key.value!r}, first given on line {first_line}"
                )
            values[key.value] = self._convert_node(child, (*field_path, key.value))
            self.line_numbers[(*field_path, key.value)] = key.start_mark.line + 1
        return {key: value for key, value in values.items() if value is not None}

    def _create_error(self, node: yaml.Node, cause: str) -> UnknowError:
        return UnknowError(f"{self._path}, line {node.start_mark.line + 1}: {cause}.")
