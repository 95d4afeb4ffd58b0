"""Open the models of snapshots, and cache recently used local models and their replies."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

lazy from huggingface_hub import try_to_load_from_cache

from unknow.agents.backends import ModelChoice, open_model, parse_endpoint, require_backends
from unknow.agents.config import read_agent_config
from unknow.core.errors import UnknowError
from unknow.models.protocol import Model, Reply, Request
from unknow.workflows.evolution.agent_state import compute_repr_digest
from unknow.workflows.evolution.suite import Suite

_MAX_CACHED_MODELS = 2
_MAX_CACHED_REPLIES = 20_000


class _ReplyCachingModel:
    """Caches a local model's replies: they are deterministic, and a swap leaves most requests unchanged."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._replies: dict[str, Reply] = {}

    @property
    def name(self) -> str:
        return self._model.name

    def open_session(self) -> AbstractContextManager[None]:
        return self._model.open_session()

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        if len(self._replies) > _MAX_CACHED_REPLIES:
            self._replies.clear()
        keys = [
            compute_repr_digest(
                replace(request, history=None, seed=request.seed if request.temperature else 0)
            )
            for request in requests
        ]
        if uncached_requests := {
            key: request for key, request in zip(keys, requests, strict=True) if key not in self._replies
        }:
            self._replies.update(
                zip(uncached_requests, self._model.generate(list(uncached_requests.values())), strict=True)
            )
        return [self._replies[key] for key in keys]


class ModelCache:
    """A least-recently-used cache of local models, keyed by content digest."""

    def __init__(self) -> None:
        self._loaded: dict[str, Model] = {}

    def open_cached_model(self, content_digest: str, choice: ModelChoice) -> Model:
        """Return the model for choice. Endpoints are not cached."""
        if not isinstance(choice, str) or parse_endpoint(choice):
            return open_model(choice)
        model = self._loaded.pop(content_digest, None)
        if len(self._loaded) >= _MAX_CACHED_MODELS:
            del self._loaded[next(iter(self._loaded))]
        self._loaded[content_digest] = model or _ReplyCachingModel(open_model(choice))
        return self._loaded[content_digest]


def require_agent_backends(
    agent_path: Path, suites: Sequence[Suite | None], writer: ModelChoice | None = None
) -> None:
    """Check that the back ends of an agent's model, its suites' judges and `writer` are installed.

    Args:
        agent_path: The agent file. If it is unreadable, taking its snapshot reports that.
        suites: The suites that will run. None stands for an unused suite.
        writer: The model that proposes changes, if there is one.

    Raises:
        UnknowError: One of the models is local, and the `train` extra is not installed.
    """
    agent_model = None
    with suppress(UnknowError):
        agent_model = read_agent_config(agent_path).model
    require_backends(agent_model, writer, *(suite.settings.judge for suite in suites if suite))


def resolve_hub_revision(model_name: str, revision: str) -> str:
    """Return the hub cache directory of a model's revision, or model_name if its weights are not cached."""
    require_backends(model_name)
    config_path = try_to_load_from_cache(model_name, "config.json", revision=revision)
    has_weights = isinstance(config_path, str) and any(Path(config_path).parent.glob("*.safetensors"))
    return str(Path(str(config_path)).parent) if has_weights else model_name
