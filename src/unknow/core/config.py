"""The base class of every command's configuration, and the declaration of its options.

An option is declared once, as a field. `core.command` derives the Python keywords from the fields, and
`cli.options` derives the command-line options.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from inspect import Parameter, Signature
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, dataclass_transform

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, GetPydanticSchema, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails, PydanticUndefined, core_schema

from unknow.core.errors import UnknowError

OUTPUT_PANEL = "Output"


class KeywordError(UnknowError, TypeError):
    """A call has an unknown argument, or lacks a required one."""


@dataclass(frozen=True)
class CliSpec:
    """How a field appears on the command line. `option` documents the attributes."""

    panel: str | None
    metavar: str | None
    cli_type: object
    cli_default: Callable[[], object] | None
    check_readable: bool


@dataclass(frozen=True)
class _InputType:
    annotation: object


if TYPE_CHECKING:

    class Converted[Input, Stored]:
        """The annotation of a field that accepts `Input`, and whose validator converts it to `Stored`.

        Type checkers read a descriptor's `__set__` for the constructor, and its `__get__` for the attribute.
        """

        def __get__(self, instance: object, owner: type | None = None) -> Stored: ...
        def __set__(self, instance: object, value: Input) -> None: ...

else:

    class Converted:
        def __class_getitem__(cls, parameters):
            input_type, stored_type = parameters
            return Annotated[stored_type, _InputType(input_type)]


if TYPE_CHECKING:
    type Unvalidated[T] = T
    """The annotation of a field that the command validates itself. Pydantic stores its value unchanged."""
else:

    class Unvalidated:
        """The runtime form of `Unvalidated[T]`, which disables Pydantic validation of the field."""

        def __class_getitem__(cls, annotation):
            return Annotated[annotation, GetPydanticSchema(lambda *_: core_schema.any_schema())]


def option(
    description: str,
    *,
    default: Any = PydanticUndefined,
    panel: str | None = None,
    metavar: str | None = None,
    cli_type: object = None,
    cli_default: Callable[[], object] | None = None,
    check_readable: bool = True,
    kw_only: bool = True,
    ge: float | None = None,
    gt: float | None = None,
    le: float | None = None,
    lt: float | None = None,
) -> Any:
    """Declare a field of a `Config` that is both a Python keyword and a command-line option.

    Args:
        description: The text of `--help` and of the function's docstring.
        default: The default value. Without one, the option is required.
        panel: The title of the option's section in `--help`.
        metavar: The placeholder of the value in `--help`. Integers default to N, and floats to X.
        cli_type: The type that the command line parses, if the annotation is not a scalar, a `Literal`,
            `PathChoice` or `Paths`. A list type makes the option repeatable.
        cli_default: Computes a default that applies only on the command line.
        check_readable: Whether the command line rejects a path that exists but cannot be read.
        kw_only: False makes the field a positional argument, in Python and on the command line.
        ge: The inclusive lower bound of a number.
        gt: The exclusive lower bound.
        le: The inclusive upper bound.
        lt: The exclusive upper bound.

    Returns:
        The pydantic field. It is typed `Any`, so that it can be assigned to any annotation.
    """
    field: FieldInfo = Field(default, description=description, kw_only=kw_only, ge=ge, gt=gt, le=le, lt=lt)
    field.metadata.append(CliSpec(panel, metavar, cli_type, cli_default, check_readable))
    return field


@dataclass_transform(kw_only_default=True, field_specifiers=(option, Field))
class Config(BaseModel):
    """An immutable group of options, validated on construction. Groups are combined by inheritance.

    Raises:
        UnknowError: A value is invalid. The message names the option.
        KeywordError: An argument is unknown or missing.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    python_only: ClassVar[frozenset[str]] = frozenset()
    """The inherited options that the command line does not offer."""

    def __init__(self, /, *args: object, **keywords: object) -> None:
        names = [name for name, field in type(self).model_fields.items() if field.kw_only is False]
        if len(args) > len(names):
            raise KeywordError(f"Expected at most {len(names)} positional argument(s), but got {len(args)}.")
        positional = dict(zip(names, args, strict=False))
        if duplicates := sorted(positional.keys() & keywords.keys()):
            raise KeywordError(f"{duplicates[0]}: given both by position and by keyword.")
        try:
            super().__init__(**positional, **keywords)
        except ValidationError as error:
            raise _convert_validation_error(error) from None

    @classmethod
    def __pydantic_init_subclass__(cls, **keywords: Any) -> None:
        cls.__signature__ = create_signature(cls)

    @classmethod
    def __pydantic_on_complete__(cls) -> None:
        # Pydantic replaces the signature when it builds the validator, on first use.
        cls.__signature__ = create_signature(cls)

    def extract_group[Group: Config](self, group: type[Group]) -> Group:
        """Extract the options of one base class, which is what results and checkpoints store.

        Args:
            group: A base class of this config.

        Returns:
            An instance of `group` with this config's values, which are not validated again.
        """
        return group.model_construct(**{name: value for name, value in self if name in group.model_fields})


def list_fields(config_class: type[Config]) -> dict[str, FieldInfo]:
    """List the fields of a config class in signature order.

    Args:
        config_class: The class to inspect.

    Returns:
        The fields by name: positional, then required, then those of each base from left to right.
    """

    def list_names(cls: type[Config]) -> list[str]:
        return [*(*list_names(base) for base in cls.__bases__ if issubclass(base, Config)), *cls.model_fields]

    fields = {name: config_class.model_fields[name] for name in list_names(config_class)}
    return dict(
        sorted(fields.items(), key=lambda item: (item[1].kw_only is not False, not item[1].is_required()))
    )


def get_input_type(field: FieldInfo) -> object:
    """Return the type that the constructor accepts for a field.

    Args:
        field: A field of a config class.

    Returns:
        The declared input type, or the field's annotation if it has none.
    """
    input_types = (item.annotation for item in field.metadata if isinstance(item, _InputType))
    return next(input_types, field.annotation)


def get_cli_spec(field: FieldInfo) -> CliSpec | None:
    """Return the command-line declaration of a field.

    Args:
        field: A field of a config class.

    Returns:
        The declaration, or None if the field was not declared with `option`.
    """
    return next((item for item in field.metadata if isinstance(item, CliSpec)), None)


def create_signature(config_class: type[Config]) -> Signature:
    """Return the signature of the constructor of `config_class`."""
    return Signature([_create_parameter(name, field) for name, field in list_fields(config_class).items()])


def _create_parameter(name: str, field: FieldInfo) -> Parameter:
    return Parameter(
        name,
        Parameter.POSITIONAL_OR_KEYWORD if field.kw_only is False else Parameter.KEYWORD_ONLY,
        default=Parameter.empty if field.is_required() else field.default,
        annotation=get_input_type(field),
    )


def validate_model[Model: BaseModel](schema: type[Model], **values: object) -> Model:
    """Construct a pydantic model that is not a `Config` from user input.

    Args:
        schema: The model's class.
        **values: Its fields.

    Returns:
        The validated model.

    Raises:
        UnknowError: A value is invalid. The message names the field.
    """
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        raise _convert_validation_error(error) from None


def get_error_message(details: ErrorDetails) -> str:
    """Return pydantic's message for one error. It never contains the input, which may be a secret."""
    return details["msg"].removeprefix("Value error, ")


def _convert_validation_error(error: ValidationError) -> UnknowError:
    details = error.errors()[0]
    location = ".".join(map(str, details["loc"]))
    error_class = KeywordError if details["type"] in ("missing", "extra_forbidden") else UnknowError
    return error_class(f"{location}{': ' * bool(location)}{get_error_message(details)}.")


def ensure_list(value: Any) -> list[Any]:
    """Convert the value of a repeatable option to a list.

    Args:
        value: A sequence or a single value. A string is a single value.

    Returns:
        A new list.
    """
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else [value]


type Repeatable[T] = Annotated[tuple[T, ...], BeforeValidator(ensure_list)]
"""A tuple that can be given as a single value or as any sequence."""
