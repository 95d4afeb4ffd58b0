"""Turn a function of a config object into a command that takes the config's fields as arguments."""

from collections.abc import Callable
from functools import update_wrapper
from inspect import getdoc, signature
from typing import Protocol, cast

from unknow.core.config import Config, create_signature, list_fields
from unknow.core.errors import UnknowError


class Command[**Arguments, CommandConfig, CommandResult](Protocol):
    """A command's Python function. Its arguments are those of its config class."""

    __name__: str

    def __call__(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> CommandResult: ...

    def run(self, config: CommandConfig, /) -> CommandResult:
        """Run the command with a config object.

        Args:
            config: An instance of the command's config class.

        Returns:
            The same result as a call with the config's fields as arguments.
        """
        ...


class _Decorator[**Arguments, CommandConfig](Protocol):
    def __call__[CommandResult](
        self, run: Callable[[CommandConfig], CommandResult], /
    ) -> Command[Arguments, CommandConfig, CommandResult]: ...


def define_command[**Arguments, CommandConfig: Config](
    constructor: Callable[Arguments, CommandConfig], on_invalid: Callable[[CommandConfig], None] | None = None
) -> _Decorator[Arguments, CommandConfig]:
    """Return a decorator that gives a function of one config object the signature of the config's class.

    Args:
        constructor: The config class. It is typed as a callable so that type checkers see its parameters.
        on_invalid: Receives the unvalidated keywords as a config object, before a validation error is raised.

    Returns:
        The decorator. Its result has the undecorated function as `run`.
    """
    config_class = cast("type[CommandConfig]", constructor)

    def decorate[CommandResult](
        run: Callable[[CommandConfig], CommandResult], /
    ) -> Command[Arguments, CommandConfig, CommandResult]:
        def command(*args: Arguments.args, **kwargs: Arguments.kwargs) -> CommandResult:
            try:
                config = constructor(*args, **kwargs)
            except UnknowError:
                if on_invalid:
                    on_invalid(config_class.model_construct(None, **kwargs))
                raise
            return run(config)

        fields = list_fields(config_class)
        descriptions = "".join(f"\n    {name}: {field.description}" for name, field in fields.items())
        return_type = signature(run).return_annotation
        command_signature = create_signature(config_class).replace(return_annotation=return_type)
        annotations = {name: parameter.annotation for name, parameter in command_signature.parameters.items()}
        update_wrapper(command, run)
        summary, *remainder = (getdoc(run) or "").partition("\n\nReturns:")
        command.__doc__ = "".join([summary, "\n\nArgs:", descriptions, *remainder])
        command.__annotations__ = annotations | {"return": return_type}
        vars(command).update(__signature__=command_signature, run=run)
        return cast("Command[Arguments, CommandConfig, CommandResult]", command)

    return decorate
