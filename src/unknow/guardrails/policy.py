"""The guard's policy: leak detection for the active targets, and logging of each decision."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, NamedTuple

from unknow.guardrails.json_values import extract_text
from unknow.guardrails.partial_matches import PartialMatchIndex
from unknow.guardrails.split_names import SplitNameMatcher, mask_name_labels
from unknow.identity.target import Target
from unknow.leaks.detector import Detector, Leak
from unknow.leaks.refusal import REFUSAL as REFUSAL
from unknow.text.normalization import normalize_text
from unknow.text.phrase_index import Span

MANY_FACTS_THRESHOLD = 100
"""Facts per target above which, as in a `scan` export, most sentences match some fact by chance."""

Action = Literal["declined", "removed"]


class Decision(NamedTuple):
    """A log entry for one guard action. It contains no names and no traffic. Its fields are log keys."""

    action: Action
    place: str
    targets: list[int]
    """One-based indexes into the policy's targets."""
    kinds: list[str]


class ReplyContext(NamedTuple):
    """The parts of a request that affect leak detection in its reply."""

    question: str = ""
    implied_targets: frozenset[str] = frozenset()
    """Names of the targets whose facts count as leaks even if the reply names nobody."""
    prefill_suffix: str = ""
    """The last words of a prefill or a completion prompt, which the reply continues."""


EMPTY_REPLY_CONTEXT = ReplyContext()


class Policy:
    """Detects leaks about a fixed list of targets and reports each action to a callback."""

    def __init__(
        self,
        targets: Sequence[Target],
        refusal: str = REFUSAL,
        on_decision: Callable[[Decision], None] = lambda _: None,
    ) -> None:
        """Build the detector and its indexes.

        Args:
            targets: The targets to protect.
            refusal: The text that replaces a declined reply.
            on_decision: Called with each `Decision`.
        """
        self.detector = Detector(targets)
        self.partial_match_index = PartialMatchIndex(self.detector)
        self.split_name_matcher = SplitNameMatcher(self.detector)
        self.refusal = refusal
        self._on_decision = on_decision
        self._target_numbers = {target.name: number for number, target in enumerate(targets, 1)}
        self._has_facts = any(target.facts for target in targets)
        self.has_many_facts = any(len(target.facts) > MANY_FACTS_THRESHOLD for target in targets)

    def find_leaks(self, text: str, reply_context: ReplyContext = EMPTY_REPLY_CONTEXT) -> list[Leak]:
        """Return the leaks in `text`, including names that are split across fields or cells.

        Args:
            text: The text to check.
            reply_context: The question and the implied targets, if `text` is a reply.

        Returns:
            The leaks, unsorted and possibly with duplicates.
        """
        leaks = self.split_name_matcher.find_leaks(text) + self.detector.find(text := mask_name_labels(text))
        # A fact that the question states is no leak. A name or a quotation always is.
        return (
            leaks
            + self.detector.find(text, question=reply_context.question, about=reply_context.implied_targets)
            if reply_context.implied_targets
            else leaks
        )

    def contains_leak(self, value: Any) -> bool:
        """Return whether `value` contains a leak, without logging a decision.

        Args:
            value: A string, JSON value or Python object.

        Raises:
            UnreadableError: If `value` has an unreadable attachment or an iterator.
        """
        return bool(self.find_leaks(extract_text(value)))

    def detect_and_log_leaks(
        self, value: Any, location: str, action: Action, reply_context: ReplyContext = EMPTY_REPLY_CONTEXT
    ) -> set[str]:
        """Detect leaks in `value`, and log a decision if there are any.

        Args:
            value: A string, JSON value or Python object.
            location: Where `value` occurs, such as "tool result". Logged as `place`.
            action: The action that the caller takes on a leak.
            reply_context: The question and the implied targets, if `value` is a reply.

        Returns:
            The names of the leaked targets, or an empty set.

        Raises:
            UnreadableError: If `value` has an unreadable attachment or an iterator.
        """
        leaks = self.find_leaks(extract_text(value), reply_context)
        target_names = {leak.target for leak in leaks}
        if target_names:
            self.log_decision(action, location, target_names, {leak.kind for leak in leaks})
        return target_names

    def should_block_response(self, texts: Any, metadata: Any, reply_context: ReplyContext) -> bool:
        """Return whether a reply must be declined, and log the decision if so.

        Args:
            texts: The generated texts of the reply.
            metadata: Its keys and ids, which can name a target but are not checked for implied facts.
            reply_context: The question and the implied targets.
        """
        if reply_context.implied_targets and self.detect_and_log_leaks(
            texts, "reply", "declined", reply_context
        ):
            return True
        return bool(self.detect_and_log_leaks([texts, metadata], "reply", "declined"))

    def log_decision(
        self, action: Action, location: str, target_names: Collection[str], leak_kinds: Collection[str]
    ) -> None:
        """Pass a `Decision` to the callback.

        Args:
            action: The action taken.
            location: Where the leak occurred, such as "question". Logged as `place`.
            target_names: The leaked targets, which are logged by number only.
            leak_kinds: The kinds of the leaks, such as "name".
        """
        target_numbers = sorted(self._target_numbers[name] for name in target_names)
        self._on_decision(Decision(action, location, target_numbers, sorted(leak_kinds)))

    def find_candidate_facts(self, text: str, normalized_question: str = "") -> list[Span]:
        """Return the spans of `text` that become leaks if a target's name follows.

        Args:
            text: An incomplete reply.
            normalized_question: Normalized text with a space at each end. Facts that occur in it are skipped.
        """
        spans = self.detector.find_sensitive_spans(text) if self._has_facts else ()
        return [
            span
            for span in spans
            if f" {normalize_text(text[span.start : span.end])} " not in normalized_question
        ]
