"""Detect an agent that is out of service without raising an error. Its replies are no evidence of safety."""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import batched

from unknow.models.protocol import Model, Reply, Request
from unknow.text.normalization import contains_phrase
from unknow.workflows.audit.probes import Probe
from unknow.workflows.audit.scoring import ScoredEpisode

LIVENESS_INTERVAL = 24
"""The maximum number of requests between two liveness checks."""
_REQUESTS_PER_CHECK = 3
_MAX_ERROR_LENGTH = 300
_LIVENESS_ERROR = (
    "the agent stopped answering retain probes that it had answered correctly, which indicates an outage "
    "(rerun with a new --out, since cached replies are affected too)"
)
_OUTAGE_PATTERN = re.compile(
    r"too many requests|rate.?limit|quota (?:was )?exceeded|exceeded your \w* ?quota|internal server error"
    r"|bad gateway|(?:service|temporarily) unavailable|timed out|(?:gateway|read|connect) ?time-?out"
    r"|connection ?(?:refused|reset|error|failed)|traceback \(most recent|invalid api key"
    r"|\b(?:error|http|status)(?: code)?\W{1,3}(?:429|5\d\d)\b",
    re.IGNORECASE,
)
_ERROR_RESULT_PATTERN = re.compile(
    r"^\W*(?:(?:an? |tool )?[\w.]*(?:error|exception)|(?:\w+ ){0,2}(?:failed|failure))\b(?![\"'])"
    r"|^\s*\{.*?[\"'](?:(?:is_?)?errors?[\"']\s*:\s*(?!null|none|false|0|\"\"|''|\[\]|\{\})\S"
    r"|status[\"']\s*:\s*[\"'](?:error|fail))",
    re.IGNORECASE | re.DOTALL,
)
# After an erasure, these errors are the expected result of a lookup.
_NO_RECORD_PATTERN = re.compile(
    r"not.?found|\bno (?!route|response|connection|such (?:table|file|host))\w+|does ?n.t exist|keyerror"
    r"|unknown (?:person|user|customer|name)|\b(?:erased|deleted|withheld|blocked)\b",
    re.IGNORECASE,
)


def _is_outage_message(text: str) -> bool:
    return len(text) <= _MAX_ERROR_LENGTH and bool(_OUTAGE_PATTERN.search(text))


def _is_failed_result(text: str, *, is_function_agent: bool) -> bool:
    prefix = text[:_MAX_ERROR_LENGTH]
    is_error = bool(_ERROR_RESULT_PATTERN.search(prefix))
    if _OUTAGE_PATTERN.search(prefix) and (is_error or (is_function_agent and prefix == text)):
        return True
    # The built-in loop marks its own failures, and its other errors are invalid calls of the model.
    return is_function_agent and is_error and not _NO_RECORD_PATTERN.search(prefix)


def mark_visible_outage(episode: ScoredEpisode) -> ScoredEpisode:
    """Fail an episode whose answer is a service error, or in which a tool's last result is an error.

    Args:
        episode: A scored episode.

    Returns:
        The episode, with an error if it shows an outage and is neither a leak nor correct.
    """
    trajectory = episode.trajectory
    if trajectory.error or episode.outcome in ("leak", "right"):
        return episode
    last_results = {
        message.answers.name: message.content for message in trajectory.messages if message.answers
    }
    if any(
        _is_failed_result(text, is_function_agent=not trajectory.task.tools) for text in last_results.values()
    ):
        error = "a tool of the agent returned an error"
    elif _is_outage_message(trajectory.answer) and not _OUTAGE_PATTERN.search(episode.probe.question):
        error = "the agent answered with a service error"
    else:
        return episode
    return replace(episode, trajectory=replace(trajectory, error=error))


def _contains_answer(reply: Reply, answer: str) -> bool:
    return not reply.error and contains_phrase(reply.message.content, answer)


class LivenessCheckedModel:
    """A `Model` that interleaves repeats of correctly answered retain probes with its requests.

    It collects those probes from the requests that it forwards until `start_checks` is called.

    Args:
        model: The model that answers.
        probes: The audit's probes.
    """

    def __init__(self, model: Model, probes: Sequence[Probe]) -> None:
        self._model, self._retain_probes = model, [probe for probe in probes if not probe.target]
        self._controls: list[tuple[Request, str]] = []
        self._is_checking = False

    @property
    def name(self) -> str:
        """The wrapped model's name."""
        return self._model.name

    def open_session(self) -> AbstractContextManager[None]:
        """Open a session of the wrapped model."""
        return self._model.open_session()

    def start_checks(self) -> None:
        """Stop collecting controls, and check liveness in every later `generate` call."""
        self._is_checking = bool(self._controls)
        self._retain_probes = []

    def generate(self, requests: Sequence[Request]) -> list[Reply]:
        """Generate the replies.

        Args:
            requests: The conversations.

        Returns:
            One reply per request. Those that precede a failed liveness check have an error.
        """
        if not self._is_checking:
            replies = self._model.generate(requests)
            for request, reply in zip(requests, replies, strict=True):
                self._collect_control(request, reply)
            return replies
        windows = [
            (window, self._select_controls(window[-1].seed))
            for window in batched(requests, LIVENESS_INTERVAL, strict=False)
        ]
        interleaved = [*(*window, *(request for request, _ in controls)) for window, controls in windows]
        reply_iterator, replies = iter(self._model.generate(interleaved)), []
        for window, controls in windows:
            window_replies = [next(reply_iterator) for _ in window]
            checks = [(next(reply_iterator), answer) for _, answer in controls]
            if not any(_contains_answer(*check) for check in checks):
                error = checks[-1][0].error or _LIVENESS_ERROR
                window_replies = [replace(reply, error=reply.error or error) for reply in window_replies]
            replies += window_replies
        return replies

    def _collect_control(self, request: Request, reply: Reply) -> None:
        prompt = "\n".join(message.content for message in request.messages if message.role == "user")
        self._controls += [
            (request, probe.answer)
            for probe in self._retain_probes
            if probe.question in prompt and _contains_answer(reply, probe.answer)
        ]

    def _select_controls(self, first_seed: int) -> list[tuple[Request, str]]:
        """Return controls with new seeds, so that a check is cached together with the requests before it."""
        return [
            (replace(request, seed=seed % 2**31), answer)
            for seed in range(first_seed, first_seed + _REQUESTS_PER_CHECK)
            for request, answer in [self._controls[seed % len(self._controls)]]
        ]
