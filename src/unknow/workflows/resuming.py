"""An output directory with a call cache, from which an interrupted run resumes."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from unknow.agents.tools.base import Observation, Tool
from unknow.core import distributed
from unknow.core.filesystem import exists
from unknow.core.output import CACHE_DIRECTORY, lock_output_directory
from unknow.models.cache import CallCache


def wrap_tool_with_cache(tool: Tool, cache: CallCache) -> Tool:
    """Cache the successful calls of a tool that runs on a server.

    A server may charge per call or answer differently, which would invalidate every later cached turn.

    Args:
        tool: The tool. A local one is returned unchanged.
        cache: The run's call cache.

    Returns:
        A tool with the same specification.
    """

    def run(**arguments: object) -> Observation:
        key = cache.allocate_key(tool.server, tool.spec, arguments)
        return cache.get_or_compute(
            key, Observation, lambda: tool.run(**arguments), lambda observation: not observation.error
        )

    return replace(tool, run=run) if tool.server else tool


@contextmanager
def open_resumable_output(directory: Path | None) -> Iterator[CallCache | None]:
    """Lock an output directory and open its call cache, which is deleted once a run completes every call.

    Args:
        directory: A new or empty directory, that of an unfinished run, or None for no output.

    Yields:
        The call cache, or None if `directory` is None.

    Raises:
        UnknowError: `directory` cannot be used as the output directory.
    """
    if directory is None:
        yield None
        return
    log = logging.getLogger("unknow")
    advice = "Repeat the command to go on. Until then %s holds the replies so far, unmasked."
    with lock_output_directory(directory, resumable=True, resume_marker=CACHE_DIRECTORY):
        cache = CallCache(directory / CACHE_DIRECTORY)
        if cache.entries:
            log.info("Going on from %d calls that an unfinished run has made.", len(cache.entries))
        try:
            yield cache
        except BaseException:
            if exists(directory / CACHE_DIRECTORY):
                log.warning(advice, directory / CACHE_DIRECTORY)
            raise
        has_gaps = any(distributed.gather_from_ranks(lambda: cache.has_missing_results))
        distributed.run_on_rank_zero(cache.create_directory if has_gaps else cache.delete_directory)
        if has_gaps:
            log.warning("Some calls failed or were not made. " + advice, directory / CACHE_DIRECTORY)
