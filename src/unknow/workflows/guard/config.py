"""The options of `guard` and `guard-mcp`."""

from collections.abc import Callable, Sequence
from threading import Event

from pydantic import Field

from unknow.core.config import OUTPUT_PANEL, Unvalidated, option
from unknow.core.paths import PathChoice
from unknow.leaks.refusal import REFUSAL
from unknow.workflows.options import TargetOptions

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 8787
DEFAULT_TIMEOUT = 600.0
_SERVING_PANEL = "Serving"


class ServerOptions(TargetOptions):
    """The options that both guards share."""

    port: int = option(
        f"The port to listen on: {DEFAULT_PORT}, or a free one for 0.",
        default=DEFAULT_PORT,
        panel=_SERVING_PANEL,
    )
    host: str = option(
        "The address to listen on. Any other than loopback needs a token.",
        default=DEFAULT_HOST,
        panel=_SERVING_PANEL,
        metavar="ADDRESS",
    )
    token_env: str | None = option(
        "The environment variable with the token that clients must send.",
        default=None,
        panel=_SERVING_PANEL,
        metavar="NAME",
    )
    api_key_env: str | None = option(
        "The environment variable with the upstream's API key. By default, the client's key is forwarded.",
        default=None,
        panel=_SERVING_PANEL,
        metavar="NAME",
    )
    timeout: Unvalidated[float] = option(
        f"The upstream's read timeout, in seconds: {DEFAULT_TIMEOUT:.0f}.",
        default=DEFAULT_TIMEOUT,
        panel=_SERVING_PANEL,
    )
    refusal: str = option(
        "The reply about a target: the same as about a person with no record.",
        default=REFUSAL,
        panel=OUTPUT_PANEL,
        metavar="TEXT",
    )
    log: PathChoice | None = option(
        "Append decisions to this file instead of standard error.",
        default=None,
        panel=OUTPUT_PANEL,
        metavar="FILE",
    )
    on_ready: Callable[[str], object] | None = Field(
        default=None, description="Called with the base URL once the server is listening."
    )
    stop: Unvalidated[Event | None] = Field(default=None, description="An event that stops the server.")


class GuardConfig(ServerOptions):
    """The options of `unknow.guard`."""

    upstream: str = option(
        "The OpenAI-compatible endpoint, ending in /v1.", panel=_SERVING_PANEL, metavar="URL"
    )


class GuardMcpConfig(ServerOptions):
    """The options of `unknow.guard_mcp`. It needs exactly one of `command` and `upstream`."""

    command: Unvalidated[Sequence[str]] = option(
        "The stdio server's command.",
        default=(),
        kw_only=False,
        metavar="[-- COMMAND...]",
        cli_type=list[str],
    )
    upstream: str | None = option(
        "A Streamable HTTP server, instead of a command.", default=None, panel=_SERVING_PANEL, metavar="URL"
    )
