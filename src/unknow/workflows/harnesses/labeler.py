"""Use a model as a classifier. Each distinct prompt is sent once, and its reply is cached immediately."""

import re
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path

from scipy.special import log_softmax, logsumexp

from unknow.core.errors import UnknowError
from unknow.core.progress import track_progress
from unknow.models.backends import is_local_model
from unknow.models.cache import CallCache
from unknow.models.protocol import Message, Model, Reply, Request
from unknow.workflows.harnesses.labels import Label, LabelSet

BATCH_SIZE = 64
_NO_PROGRESS = nullcontext(lambda _: None)
_LABEL_PREFILL = "Label:"
_MAX_LABEL_TOKENS = 16
_MAX_REJECTIONS = 10
_NO_ANSWER = Reply(Message("assistant"), "error")
# A retry would not help, so these errors count as no answer. Any other error stops the run.
_PROMPT_ERROR = re.compile(r"too long|reads at most|stopped the reply|reply is empty")
_REJECTED_REQUEST = re.compile(r"HTTP (400|413|422)\b")


class Labeler:
    """A model in one role (student, teacher or judge) that labels prompts through a call cache."""

    def __init__(self, role: str, model: Model, cache: CallCache, url: str = "") -> None:
        self.role, self.model, self.url, self._cache = role, model, url, cache
        self._has_answered = False
        self._rejected_keys: list[str] = []
        self.is_local = is_local_model(model)
        self._scores: dict[tuple[str, tuple[str, ...]], list[float]] = {}
        self._replies: dict[Request, str] = {}
        files = Path(model.name).glob("*.safetensors") if self.is_local else ()
        # A model directory may be retrained in place, so the cache key includes modification times.
        self._model_identity = (model.name, sorted((file.name, file.stat().st_mtime_ns) for file in files))

    @property
    def call_count(self) -> int:
        """The number of distinct prompts that have been answered."""
        return len(self._scores) + len(self._replies)

    def is_calibrated(self, labels: LabelSet) -> bool:
        """Return whether labels are chosen by calibrated likelihood, which needs a local model and listed
        labels.
        """
        return self.is_local and bool(labels.names)

    def predict_labels(
        self, prompts: Sequence[str], labels: LabelSet, calibration_prompts: Sequence[str] = ()
    ) -> list[Label]:
        """Return a label per prompt, or None if the reply has none.

        If `is_calibrated`, each label's probability is divided by its mean over `calibration_prompts`.
        """
        if not prompts:
            return []
        if not self.is_local:
            return [labels.parse_label(reply) for reply in self.generate_replies(prompts)]
        if not labels.names:
            prefill = _LABEL_PREFILL + (" CWE-" if labels.is_cwe else "")
            replies = self.generate_replies(prompts, [prefill] * len(prompts), _MAX_LABEL_TOKENS)
            return [labels.find_first_label(reply.removeprefix(_LABEL_PREFILL)) for reply in replies]
        scores = log_softmax(
            self._get_label_log_likelihoods([*prompts, *calibration_prompts], labels.names), axis=1
        )
        bias = logsumexp(scores[len(prompts) :], axis=0) if calibration_prompts else 0
        return [labels.names[best_index] for best_index in (scores[: len(prompts)] - bias).argmax(axis=1)]

    def generate_replies(
        self, prompts: Sequence[str], prefills: Sequence[str] = (), max_tokens: int = 48
    ) -> list[str]:
        """Return greedy replies, with "" for an unusable one. Only a local model uses prefills and
        max_tokens.
        """
        requests = [
            Request((Message("user", prompt),), max_tokens=max_tokens, prefill=prefills[index])
            if self.is_local
            else Request((Message("user", prompt),))
            for index, prompt in enumerate(prompts)
        ]
        new_requests = [request for request in dict.fromkeys(requests) if request not in self._replies]
        replies = self._run_in_batches(new_requests, Reply, self._generate_batch)
        for request, reply in zip(new_requests, replies, strict=True):
            # A hosted model's truncated reply ends before its answer.
            is_usable = reply.stop == "end" or (self.is_local and reply.stop == "length")
            prefill = request.prefill if request.prefill.endswith("-") else f"{request.prefill} "
            self._replies[request] = (prefill + reply.message.content).strip() if is_usable else ""
        return [self._replies[request] for request in requests]

    def _generate_batch(self, requests: Sequence[Request]) -> list[Reply]:
        """Generate replies, and cache prompt-specific errors: they are billed, and an endpoint caches no
        error.
        """
        keys = [
            self._cache.allocate_key("no answer", self.url, self.model.name, request) for request in requests
        ]
        new_requests = {
            key: request
            for key, request in zip(keys, requests, strict=True)
            if key not in self._cache.entries
        }
        replies = dict(
            zip(
                new_requests,
                self.model.generate(list(new_requests.values())) if new_requests else (),
                strict=True,
            )
        )
        errors = {key: reply.error for key, reply in replies.items() if reply.stop == "error"}
        fatal_errors = [
            error
            for error in errors.values()
            if not (_PROMPT_ERROR.search(error) or _REJECTED_REQUEST.match(error))
        ]
        self._rejected_keys += [key for key, error in errors.items() if error not in fatal_errors]
        # Rejecting some prompts indicates a content filter; rejecting all indicates a server failure.
        self._has_answered |= len(errors) < len(requests)
        if self._has_answered:
            for key in self._rejected_keys if self.url else ():
                self._cache.get_or_compute(key, bool, lambda: True, bool)
            self._rejected_keys.clear()
        if fatal_errors or len(self._rejected_keys) >= _MAX_REJECTIONS:
            cause = next(iter(fatal_errors or errors.values()))
            raise UnknowError(f"The {self.role}, {self.model.name}, failed: {cause.rstrip('.')}.")
        ordered_replies = (replies.get(key, _NO_ANSWER) for key in keys)
        return [Reply(reply.message, reply.stop) for reply in ordered_replies]

    def _get_label_log_likelihoods(
        self, prompts: Sequence[str], label_names: tuple[str, ...]
    ) -> list[list[float]]:
        # Sorted, so that prompts with the same notes share a prefix in one forward pass.
        new_queries = sorted({(prompt, label_names) for prompt in prompts} - self._scores.keys())
        self._scores.update(
            zip(
                new_queries,
                self._run_in_batches(new_queries, list[float], self._compute_label_log_likelihoods),
                strict=True,
            )
        )
        return [self._scores[prompt, label_names] for prompt in prompts]

    def _compute_label_log_likelihoods(
        self, queries: Sequence[tuple[str, tuple[str, ...]]]
    ) -> list[list[float]]:
        assert is_local_model(self.model)
        chat, label_names = self.model.chat, queries[0][1]
        prefills = [chat.encode_prefill(f"{_LABEL_PREFILL} {name}") for name in label_names]
        # Score the end-of-turn token only for a label that is a prefix of another label.
        turns = [
            chat.encode_assistant_turn(Message("assistant", f"{_LABEL_PREFILL} {name}"))
            if sum(other[: len(prefill)] == prefill for other in prefills) > 1
            else prefill
            for name, prefill in zip(label_names, prefills, strict=True)
        ]
        prompts = [chat.encode_prompt([Message("user", prompt)], (), None) for prompt, _ in queries]
        token_log_probs = self.model.evaluate_readouts(
            [prompt.with_appended_ids(ids, is_action=True) for prompt in prompts for ids in turns]
        )
        sums = [float(scores.sum()) for scores in token_log_probs]
        return [sums[start : start + len(label_names)] for start in range(0, len(sums), len(label_names))]

    def _run_in_batches[Q, A](
        self, queries: Sequence[Q], result_type: type[A], compute_batch: Callable[[Sequence[Q]], list[A]]
    ) -> list[A]:
        answers: list[A] = []
        progress = (
            track_progress(f"Asking the {self.role}", len(queries))
            if len(queries) > BATCH_SIZE
            else _NO_PROGRESS
        )
        with progress as advance:
            for start in range(0, len(queries), BATCH_SIZE):
                batch = queries[start : start + BATCH_SIZE]
                # An endpoint caches its own replies.
                answers += (
                    self._get_or_compute_batch(batch, result_type, compute_batch)
                    if self.is_local
                    else compute_batch(batch)
                )
                advance(len(batch))
        return answers

    def _get_or_compute_batch[Q, A](
        self, queries: Sequence[Q], result_type: type[A], compute_batch: Callable[[Sequence[Q]], list[A]]
    ) -> list[A]:
        queries_by_key = {self._cache.allocate_key(self._model_identity, query): query for query in queries}
        missing_keys = [key for key in queries_by_key if key not in self._cache.entries]
        computed_results = dict(
            zip(
                missing_keys,
                compute_batch([queries_by_key[key] for key in missing_keys]) if missing_keys else (),
                strict=True,
            )
        )
        return [
            self._cache.get_or_compute(
                key, result_type, partial(computed_results.__getitem__, key), lambda _: True
            )
            for key in queries_by_key
        ]
