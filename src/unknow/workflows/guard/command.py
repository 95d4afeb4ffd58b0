"""The `guard` and `guard_mcp` commands."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.workflows.guard.config import (
    DEFAULT_HOST,
    DEFAULT_PORT,
    DEFAULT_TIMEOUT,
    GuardConfig,
    GuardMcpConfig,
    ServerOptions,
)
from unknow.workflows.guard.exchange import Gateway
from unknow.workflows.guard.policy_reloader import PolicyReloader
from unknow.workflows.results import FrozenModel
lazy from unknow.workflows.guard.access import AccessControl, parse_upstream_url
lazy from unknow.workflows.guard.mcp_gateway import MCP_PATH, McpGateway
lazy from unknow.workflows.guard.mcp_stdio import run_stdio_proxy
lazy from unknow.workflows.guard.model_gateway import ModelGateway
lazy from unknow.workflows.guard.server import ProxyServer

_log = logging.getLogger(__name__)

_STOP_POLL_SECONDS = 0.05


class GuardResult(FrozenModel):
    """The number of times that the guard took each action before it stopped."""

    declined: int = 0
    removed: int = 0
    failed: int = 0


@define_command(GuardConfig)
def guard(config: GuardConfig) -> GuardResult:
    """Serve a guarded proxy for an OpenAI-compatible endpoint until `stop` is set or a signal arrives.

    `on_ready` receives the base URL. Port 0 selects a free port.

    Returns:
        The number of declined, filtered and failed messages.

    Raises:
        UnknowError: If an option or a targets file is invalid, or the address cannot be bound.
    """
    serve = _prepare_server(config.upstream, config)
    return serve(ModelGateway(_create_policy_reloader(config)), "/v1")


@define_command(GuardMcpConfig)
def guard_mcp(config: GuardMcpConfig) -> GuardResult:
    """Guard an MCP server: a `command` on this process's stdio, or an `upstream` URL as an HTTP proxy.

    Returns:
        The number of declined, filtered and failed messages.

    Raises:
        UnknowError: If an option or a targets file is invalid, or the server cannot start or fails.
    """
    if bool(config.command) == bool(config.upstream) or isinstance(config.command, str):
        raise UnknowError(
            "Pass either the server's command, as separate arguments after `--`, or its URL with --upstream."
        )
    if config.upstream:
        serve = _prepare_server(config.upstream, config)
        return serve(McpGateway(_create_policy_reloader(config)), MCP_PATH)
    if (
        config.token_env
        or config.api_key_env
        or (config.host, config.port, config.timeout) != (DEFAULT_HOST, DEFAULT_PORT, DEFAULT_TIMEOUT)
    ):
        raise UnknowError(
            "--port, --host, --token-env, --api-key-env and --timeout apply only with --upstream. "
            "A server's command is guarded on standard input and output."
        )
    reloader = _create_policy_reloader(config)
    # The reader is never closed, because a thread may still be blocked on it when the server exits.
    reader = os.fdopen(os.dup(0), "rb")
    with _stop_on_signal(), suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb") as writer:
        run_stdio_proxy(reloader, config.command, reader, writer)
    return GuardResult(**reloader.monitor.action_counts)


def _create_policy_reloader(config: ServerOptions) -> PolicyReloader:
    return PolicyReloader(config.targets, config.target, config.refusal, config.log)


def _prepare_server(upstream: str, config: ServerOptions) -> Callable[[Gateway, str], GuardResult]:
    """Validate the server options before the slow loading of targets, and return a function that serves."""
    host, port, timeout = config.host, config.port, config.timeout
    if not 0 <= port < 1 << 16:
        raise UnknowError("--port must be between 0 and 65535.")
    if not 0 < timeout < float("inf"):
        raise UnknowError("--timeout must be a number of seconds above 0.")
    url, access_control = (
        parse_upstream_url(upstream),
        AccessControl(host, config.token_env, config.api_key_env),
    )
    stop_event = config.stop or threading.Event()

    async def listen_until_stopped(gateway: Gateway, path: str) -> None:
        async with ProxyServer(gateway, url, access_control, timeout).listen(host, port) as bound_port:
            address = f"http://{f'[{host}]' if ':' in host else host}:{bound_port}{path}"
            _log.info("Listening on %s", address)
            if config.on_ready:
                config.on_ready(address)
            while not stop_event.is_set():
                await asyncio.sleep(_STOP_POLL_SECONDS)

    def serve_gateway(gateway: Gateway, path: str) -> GuardResult:
        with _stop_on_signal(stop_event):
            asyncio.run(listen_until_stopped(gateway, path))
        return GuardResult(**gateway.reloader.monitor.action_counts)

    return serve_gateway


@contextmanager
def _stop_on_signal(stop_event: threading.Event | None = None) -> Iterator[None]:
    """On SIGINT or SIGTERM, set `stop_event`, or exit the block if it is None. Only the main thread gets
    signals.
    """

    def handle_signal(*_: object) -> None:
        if stop_event is None:
            raise KeyboardInterrupt
        stop_event.set()

    signal_numbers = (
        (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    )
    previous_handlers = {
        signal_number: signal.signal(signal_number, handle_signal) for signal_number in signal_numbers
    }
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        for signal_number, handler in previous_handlers.items():
            signal.signal(signal_number, handler)
