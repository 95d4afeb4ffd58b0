"""Generate a command's Typer parameters from its config class."""

from inspect import Parameter, Signature
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, get_args

import typer
from pydantic.fields import FieldInfo
from typer.main import get_command

from unknow.core.config import OUTPUT_PANEL, CliSpec, Config, get_cli_spec, get_input_type, list_fields
from unknow.core.paths import PathChoice, Paths

_PATH_TYPES: dict[object, object] = {PathChoice: Path, Paths: list[Path]}
_DEFAULT_METAVARS: dict[object, str] = {int: "N", float: "X"}


def _get_cli_type(field: FieldInfo, spec: CliSpec) -> Any:
    annotation = spec.cli_type or get_input_type(field)
    if isinstance(annotation, UnionType):
        (annotation,) = (member for member in get_args(annotation) if member is not NoneType)
    return _PATH_TYPES.get(annotation, annotation)


def _annotate_parameter(name: str, cli_type: Any, declaration: object, default: object) -> Parameter:
    annotation: Any = Annotated[cli_type, declaration]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _create_parameter(name: str, field: FieldInfo, spec: CliSpec) -> Parameter:
    """Return the parameter of one field. An omitted option is None or False, and is not forwarded."""
    cli_type = _get_cli_type(field, spec)
    attributes: dict[str, Any] = {
        "help": field.description,
        "metavar": spec.metavar or _DEFAULT_METAVARS.get(cli_type),
        "rich_help_panel": spec.panel,
        "readable": spec.check_readable,
    }
    default: object = Parameter.empty if field.is_required() else False if cli_type is bool else None
    if spec.cli_default:
        attributes |= {"default_factory": spec.cli_default, "show_default": False}
    if field.kw_only is False:
        default = field.default if isinstance(field.default, str) else default
        return _annotate_parameter(name, cli_type, typer.Argument(**attributes), default)
    return _annotate_parameter(
        name, cli_type, typer.Option(f"--{name.replace('_', '-')}", **attributes), default
    )


def _create_output_flag(name: str, flag: str, description: str) -> Parameter:
    declaration = typer.Option(flag, help=description, rich_help_panel=OUTPUT_PANEL)
    return _annotate_parameter(name, bool, declaration, False)


def generate_parameters(config_class: type[Config], *, has_json_flag: bool) -> list[Any]:
    """Return the arguments and options of a command.

    Args:
        config_class: The command's config class.
        has_json_flag: Whether to add `--json`. `--quiet` is always added.

    Returns:
        Typer's parameter objects, with the output options last.
    """
    declarations = [
        (name, field, spec)
        for name, field in list_fields(config_class).items()
        if (spec := get_cli_spec(field)) and name not in config_class.python_only
    ]
    declarations.sort(key=lambda declaration: declaration[2].panel == OUTPUT_PANEL)
    parameters = [_create_parameter(*declaration) for declaration in declarations]
    if has_json_flag:
        parameters.append(_create_output_flag("as_json", "--json", "Print only the result, as JSON."))
    parameters.append(_create_output_flag("quiet", "--quiet", "Show warnings and errors, but no progress."))

    # Typer's public interface builds parameters only from a function's signature.
    def signature_holder() -> None: ...

    vars(signature_holder)["__signature__"] = Signature(parameters)
    signature_holder.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False)
    app.command()(signature_holder)
    return get_command(app).params
