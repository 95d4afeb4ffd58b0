"""Buffering of a streamed reply until each chunk is known to be safe.

Chunks are released unchanged and in order. A chunk that could become part of a match is buffered. Once the
reply contains a match or a candidate fact, the remainder is buffered to the end and checked like an
unstreamed reply. If most sentences contain a candidate fact, each is buffered only while the detector could
still attribute it to a name.
"""

import re
from collections import Counter, deque
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from unknow.guardrails.policy import Policy, ReplyContext
from unknow.text.normalization import normalize_text

_CONTEXT_CHARACTERS = 64
_MAX_PENDING_CHARACTERS = 2000
# After this many chunks on other channels, as when the answer follows the reasoning, a channel is idle and no
# quotation is in progress.
_IDLE_CHUNK_COUNT = 32
_MIN_ATTRIBUTION_WINDOW = 100
_SENTENCE_TERMINATOR = re.compile(r"[.!?\n。！？]")
# Excludes the period after an initial or a title.
_SENTENCE_END = re.compile(r"(?<=[a-z]{3}|..[0-9)])[.!?]+\s|(?<=\S)[\n。！？]")
_WHITESPACE = re.compile(r"\s")


class TextDelta(NamedTuple):
    """The text that a chunk appends to one channel, such as the content or the reasoning, of one choice."""

    choice: Hashable
    channel: Hashable
    text: str


@dataclass
class _ChannelState:
    choice: Hashable
    window: str = ""
    """The pending text, preceded by some released text as context."""
    window_start: int = 0
    safe_end: int = 0
    checked_end: int = 0
    """Like `window_start` and `safe_end`, an offset from the start of the channel."""
    last_chunk_number: int = 0
    has_unchecked_text: bool = False
    is_idle: bool = False
    awaits_sentence: bool = False
    """Whether a candidate fact is pending, so that nothing can be released until another sentence ends."""

    @property
    def end(self) -> int:
        """The offset of the end of the channel's text."""
        return self.window_start + len(self.window)


@dataclass
class _BufferedChunk[ChunkT]:
    chunk: ChunkT
    channel_ends: list[tuple[_ChannelState, int]] = field(default_factory=list)
    hold_until_next: bool = False
    hold_until_end: bool = False


class StreamBuffer[ChunkT]:
    """Buffers the chunks of one streamed reply, and releases those that cannot be part of a leak."""

    def __init__(self, policy: Policy, reply_context: ReplyContext) -> None:
        self._policy = policy
        self._reply_context = reply_context
        self._channels: dict[Hashable, _ChannelState] = {}
        self._chunk_counts: Counter[Hashable] = Counter()
        self._buffer: deque[_BufferedChunk[ChunkT]] = deque()
        self._metadata: list[Any] = []
        self._is_holding_until_end = False

    def add_chunk(
        self,
        chunk: ChunkT,
        deltas: Iterable[TextDelta] = (),
        metadata: Any = None,
        *,
        hold_until_next: bool = False,
        hold_until_end: bool = False,
    ) -> None:
        """Append a chunk to the buffer.

        Args:
            chunk: An opaque value, which is returned when it is released.
            deltas: The text that the chunk appends to each channel.
            metadata: The chunk's other content, which no later chunk continues.
            hold_until_next: Whether to release the chunk only together with a later one.
            hold_until_end: Whether to buffer it and all later chunks until the reply ends.
        """
        # A reply with implied targets is checked only when it is complete.
        buffered = _BufferedChunk(
            chunk, [], hold_until_next, hold_until_end or bool(self._reply_context.implied_targets)
        )
        for choice, key, text in deltas:
            channel = self._channels.get((choice, key)) or _ChannelState(
                choice, self._reply_context.prefill_suffix
            )
            self._channels[choice, key] = channel
            channel.window += text
            self._chunk_counts[choice] += not buffered.channel_ends
            channel.last_chunk_number = self._chunk_counts[choice]
            channel.has_unchecked_text, channel.is_idle = True, False
            buffered.channel_ends.append((channel, channel.end))
        if metadata and (
            self._is_holding_until_end or buffered.hold_until_end or self._policy.contains_leak(metadata)
        ):
            self._metadata.append(metadata)
            buffered.hold_until_end = True
        self._buffer.append(buffered)
        self._is_holding_until_end |= buffered.hold_until_end

    def pop_safe_chunks(self) -> list[ChunkT]:
        """Remove and return the leading chunks that are safe to send now."""
        if not self._buffer or self._buffer[0].hold_until_end:
            return []
        if not all(map(self._advance_safe_end, self._channels.values())):
            self._buffer[0].hold_until_end = self._is_holding_until_end = True
            return []
        safe_count = 0
        for chunk_count, buffered in enumerate(self._buffer, 1):
            if buffered.hold_until_end or any(
                end > channel.safe_end for channel, end in buffered.channel_ends
            ):
                break
            safe_count = safe_count if buffered.hold_until_next else chunk_count
        return [self._buffer.popleft().chunk for _ in range(safe_count)]

    def finish_reply(self) -> list[ChunkT] | None:
        """Check the complete reply, and return the buffered chunks, or None if the reply is declined."""
        if not self._buffer:
            return []
        texts = [channel.window for channel in self._channels.values()]
        if self._policy.should_block_response(texts, self._metadata, self._reply_context):
            return None
        return [buffered.chunk for buffered in self._buffer]

    @cached_property
    def _normalized_question(self) -> str:
        return f" {normalize_text(self._reply_context.question)} "

    def _advance_safe_end(self, channel: _ChannelState) -> bool:
        """Advance `channel.safe_end`. Return False if the rest of the reply must be buffered to its end."""
        is_idle = self._chunk_counts[channel.choice] - channel.last_chunk_number > _IDLE_CHUNK_COUNT
        if not channel.has_unchecked_text and (is_idle == channel.is_idle or channel.safe_end == channel.end):
            return True
        channel.has_unchecked_text, channel.is_idle = False, is_idle
        window, new_text = channel.window, channel.window[channel.checked_end - channel.window_start :]
        channel.checked_end = channel.end
        if channel.awaits_sentence and new_text and not _SENTENCE_TERMINATOR.search(new_text):
            return True
        # The other part of the name can follow in any later field.
        if self._policy.split_name_matcher.contains_name_part(window):
            return False
        leaks = self._policy.find_leaks(window)
        facts = self._policy.find_candidate_facts(window, self._normalized_question)
        if self._policy.has_many_facts:
            attribution_start = len(window) if is_idle else _find_attribution_start(window)
            facts = [fact for fact in facts if fact.end > attribution_start]
            channel.awaits_sentence = any(fact.end < len(window) for fact in facts)
        # A match at the end of the window is provisional: "Mara Voss" may become "Mara Vossberg".
        match_ends = [leak.end for leak in leaks] + [
            fact.end for fact in facts if not self._policy.has_many_facts
        ]
        pending_start = self._policy.partial_match_index.find_pending_start(
            window, check_quotations=not is_idle
        )
        pending_start = min([pending_start, *(leak.start for leak in leaks), *(fact.start for fact in facts)])
        if (
            min(match_ends, default=len(window)) < len(window)
            or len(window) - pending_start > _MAX_PENDING_CHARACTERS
        ):
            return False
        channel.safe_end = max(channel.safe_end, channel.window_start + pending_start)
        trim_offset = pending_start - _CONTEXT_CHARACTERS
        if trim_offset > 0 and (whitespace := _WHITESPACE.search(window, trim_offset, pending_start)):
            trim_offset = whitespace.start()
        elif trim_offset < _CONTEXT_CHARACTERS:
            return True
        channel.window, channel.window_start = window[trim_offset:], channel.window_start + trim_offset
        return True


def _find_attribution_start(text: str) -> int:
    """Return the offset before which a later name cannot claim a fact.

    A name applies to its own sentence and the previous one.
    """
    sentence_ends = [match.start() + 1 for match in _SENTENCE_END.finditer(text)]
    return min(sentence_ends[-2] if len(sentence_ends) > 1 else 0, len(text) - _MIN_ATTRIBUTION_WINDOW)
