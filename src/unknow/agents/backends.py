"""Open the model back end that an agent, a judge or a generator names."""

from unknow.agents.config import Endpoint
from unknow.core.extras import require_extra
from unknow.models.protocol import Model
lazy from unknow.models.cache import CallCache
lazy from unknow.models.local import LocalModel
lazy from unknow.models.remote import RemoteModel

ModelChoice = str | Endpoint | Model
"""A hub name, a directory, an endpoint's URL with an optional `#name`, an `Endpoint`, or a model in memory.
"""


def parse_endpoint(choice: ModelChoice | None) -> Endpoint | None:
    """Interpret a model choice as an endpoint.

    Args:
        choice: Any model choice, or None.

    Returns:
        The `Endpoint`, if `choice` is one or is an HTTP URL with an optional `#name`, and otherwise None.
    """
    if isinstance(choice, str) and choice.startswith(("http://", "https://")):
        url, _, name = choice.partition("#")
        return Endpoint(url=url, name=name or None)
    return choice if isinstance(choice, Endpoint) else None


def require_backends(*choices: ModelChoice | None) -> None:
    """Check that the back end of each model is installed, without loading a model.

    Args:
        choices: The models that a command will open. None stands for an omitted option.

    Raises:
        UnknowError: A choice is a local model, and the `train` extra is not installed.
    """
    for choice in choices:
        if isinstance(choice, str) and not parse_endpoint(choice):
            require_extra("train", f"The local model {choice}")


def open_model(choice: ModelChoice, cache: CallCache | None = None) -> Model:
    """Open a model. Back ends are imported lazily, so that a remote run never imports torch.

    Args:
        choice: The model. One that is already in memory is returned unchanged.
        cache: The cache of an endpoint's replies, or None for no caching.

    Returns:
        The model.

    Raises:
        UnknowError: A local model cannot be loaded, or the `train` extra is not installed.
    """
    choice = parse_endpoint(choice) or choice
    if isinstance(choice, Endpoint):
        return RemoteModel(**dict(choice), cache=cache)
    if isinstance(choice, str):
        require_backends(choice)
        return LocalModel.load(choice)
    return choice
