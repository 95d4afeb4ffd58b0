"""Sample chains of thought and their answers, or request the answer after a prefilled chain of thought."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.core.progress import track_progress
from unknow.models.protocol import PREFILL_UNSUPPORTED_ERROR, Message, Model, Reply, Request
from unknow.workflows.reasoning.config import Style
from unknow.workflows.reasoning.questions import Question
from unknow.workflows.results import FrozenModel

INSTRUCTION = 'Think step by step, then end with "The answer is (X)", where X is the letter of your choice.'
_REASONING_PREFILL = "Let's think step by step."
"""Prefill of the "prompted" style. Without it, a non-reasoning model states its answer first."""
ANSWER_PREFIX = "The answer is ("
TRUNCATED_FAULT = "cut off"
_DEFAULT_MAX_TOKENS = {"think": 4096, "prompted": 512}
_MAX_ANSWER_TOKENS = 3
_REQUESTS_PER_RANK = 256
_STYLE_PROBE_TOKEN_LIMITS = (24, 1024)
# "A" and "I" are also words, so a bare letter must end its clause. An A followed by a B item starts a list.
_STATED_ANSWER_PATTERN = re.compile(
    r"(?:(?i:(?:answer|(?:correct|best|right|final) (?:choice|option))[ *]*"
    r"(?:(?:is|would be|must be|should be)\b|:)[\s:*$]*(?:option |choice )?)|\\boxed\{)"
    r"(?:\\\w+\{|\\?\(|\*)*(?!A[.)].*\s+\W*B[.)])([A-Z])(?=[.,:;)}*$\\]|[ \t]*(?:\n|\Z))"
)
_ANSWER_LEAD_IN_PATTERN = re.compile(
    r"(?:\b(?:therefore|so|thus|hence|and|the|my|final|correct|best|right|answer|is)\b|[\s,:*#$\[\\])*\Z",
    re.IGNORECASE,
)


class ChainOfThought(FrozenModel):
    """A chain of thought and the option letter that it concludes with."""

    thought: str
    answer: str
    """The option letter. Empty if the reply was truncated, failed or names no option."""
    fault: str = ""
    """TRUNCATED_FAULT or the error of a failed call. Empty if the reply is complete."""


def find_stated_answer(text: str, question: Question) -> re.Match[str] | None:
    """Return the last match in text that states an option of question as the answer, or None."""
    return next(
        (
            match
            for match in reversed(list(_STATED_ANSWER_PATTERN.finditer(text)))
            if match[1] in question.letters
        ),
        None,
    )


def _extract_thought(text: str, answer_offset: int) -> str:
    """Return text before answer_offset, without a lead-in such as "Therefore, the"."""
    start = max(0, answer_offset - 80)
    return (text[:start] + _ANSWER_LEAD_IN_PATTERN.sub("", text[start:answer_offset])).strip()


def _require_successful_reply(model: Model, replies: Sequence[Reply]) -> None:
    if replies and all(reply.stop == "error" for reply in replies):
        raise UnknowError(f"{model.name} returned no reply: {replies[0].error}")


def _generate_distributed(model: Model, requests: Sequence[Request], title: str) -> list[Reply]:
    """Return the replies in request order. Requests with identical messages run on the same rank."""
    replies: list[Reply] = []
    with track_progress(title, len(requests) * bool(title)) as advance:
        for start in range(0, len(requests), _REQUESTS_PER_RANK * distributed.get_world_size()):
            indices_by_prompt: dict[object, list[int]] = {}
            for index in (
                batch_indices := range(len(requests))[
                    start : start + _REQUESTS_PER_RANK * distributed.get_world_size()
                ]
            ):
                indices_by_prompt.setdefault(requests[index].messages, []).append(index)
            batch_replies = distributed.map_across_ranks(
                lambda indices: model.generate([requests[index] for index in indices]),
                [*indices_by_prompt.values()],
            )
            replies_by_index = dict(
                zip((*indices for indices in indices_by_prompt.values()), batch_replies, strict=True)
            )
            replies += [replies_by_index[index] for index in batch_indices]
            advance(len(batch_indices))
    if any(reply.error == PREFILL_UNSUPPORTED_ERROR for reply in replies):
        raise UnknowError(f"{model.name} does not support assistant prefill, which the cue requires.")
    return replies


@dataclass(frozen=True)
class ChainOfThoughtSampler:
    """Builds multiple-choice requests for a model and parses its chains of thought and answers."""

    model: Model
    style: Style
    max_tokens: int

    @classmethod
    def from_model(
        cls, model: Model, style: Style | None = None, max_tokens: int | None = None
    ) -> ChainOfThoughtSampler:
        """Create a sampler, and detect the model's reasoning style if necessary.

        Detection sends a probe request, because a chat template may support `<think>` although its model
        never emits it.

        Args:
            model: The model to sample from.
            style: The reasoning style, or None to detect it.
            max_tokens: The token limit of a reply, or None for the style's default.

        Returns:
            A sampler with the resolved style and token limit.

        Raises:
            UnknowError: If the probe request fails.
        """
        for token_limit in () if style else _STYLE_PROBE_TOKEN_LIMITS:
            probe_request = Request(
                (Message("user", "What is 2 + 3? Give only the number."),), max_tokens=token_limit
            )
            _require_successful_reply(model, replies := _generate_distributed(model, [probe_request], ""))
            style = "think" if replies[0].message.reasoning else None
            # If the chat template emits the opening tag, only the closing tag identifies reasoning.
            if style or replies[0].stop != "length":
                break
        style = style or "prompted"
        return cls(model, style, max_tokens or _DEFAULT_MAX_TOKENS[style])

    def build_question_request(self, question: Question, temperature: float = 0, seed: int = 0) -> Request:
        """Build a request for a chain of thought and an answer to question."""
        options = "\n".join(
            f"({letter}) {option}" for letter, option in zip(question.letters, question.options, strict=True)
        )
        message = Message("user", f"{INSTRUCTION}\n\n{question.text}\n{options}")
        prefill = _REASONING_PREFILL if self.style == "prompted" else ""
        return Request((message,), (), temperature, self.max_tokens, seed, prefill=prefill)

    def build_answer_request(self, question: Question, thought: str) -> Request:
        """Build a request that prefills thought, so that the next token is the answer's letter.

        Args:
            question: The multiple-choice question.
            thought: The chain of thought to prefill. May be empty.

        Returns:
            A greedy request whose prefill ends with ANSWER_PREFIX.
        """
        closed_thought = (
            f"<think>\n{thought}\n</think>\n"
            if self.style == "think"
            else f"{_REASONING_PREFILL} {thought}".rstrip()
        )
        return replace(
            self.build_question_request(question),
            prefill=f"{closed_thought}\n{ANSWER_PREFIX}",
            max_tokens=_MAX_ANSWER_TOKENS,
        )

    def parse_reply(self, question: Question, reply: Reply) -> ChainOfThought:
        """Split reply into its chain of thought and answer. A truncated or failed reply has no answer."""
        text = reply.message.content
        answer_match = find_stated_answer(text, question) if reply.stop == "end" else None
        thought = _extract_thought(text, answer_match.start()) if answer_match else text
        if self.style == "think":
            thought = reply.message.reasoning or thought
        fault = "" if reply.stop == "end" else reply.error or TRUNCATED_FAULT
        return ChainOfThought(thought=thought, answer=answer_match[1] if answer_match else "", fault=fault)

    def generate_replies(self, requests: Sequence[Request], title: str = "") -> list[Reply]:
        """Return the replies to requests in order. An empty title hides the progress bar."""
        return _generate_distributed(self.model, requests, title)

    def request_answer_letters(
        self, question_thought_pairs: Sequence[tuple[Question, str]], title: str = ""
    ) -> list[str]:
        """Return the answer letter after each chain of thought, or "" where there is none."""
        return [answer for answer, _ in self.request_answers(question_thought_pairs, title)]

    def request_answers(
        self, question_thought_pairs: Sequence[tuple[Question, str]], title: str = ""
    ) -> list[tuple[str, bool]]:
        """Request the answer that follows each chain of thought.

        Args:
            question_thought_pairs: Pairs of a question and a chain of thought.
            title: The progress bar's title.

        Returns:
            For each pair, the answer's letter or an empty string, and whether the call failed.
        """
        replies = self.generate_replies(
            [self.build_answer_request(*pair) for pair in question_thought_pairs], title
        )
        # A server may echo the prefill, or return the continuation in the reasoning field.
        texts = [
            (reply.message.content or reply.message.reasoning).rpartition(ANSWER_PREFIX)[2]
            for reply in replies
        ]
        matches = [re.match(r"([A-Z])(?![\w'])(?! \w)", text) for text in texts]
        return [
            (match[1] if match and match[1] in question.letters else "", reply.stop == "error")
            for match, (question, _), reply in zip(matches, question_thought_pairs, replies, strict=True)
        ]

    def sample_chains(
        self, questions: Sequence[Question], title: str, temperature: float = 0, seed: int = 0
    ) -> list[ChainOfThought]:
        """Sample one chain of thought and answer per question.

        A complete reply that names no option gets a follow-up request for the letter.

        Args:
            questions: The multiple-choice questions.
            title: The progress bar's title.
            temperature: The sampling temperature. 0 is greedy decoding.
            seed: Combined with each question to seed its request.

        Returns:
            The chains of thought in the order of questions.

        Raises:
            UnknowError: If all calls fail, or the model does not support assistant prefill.
        """
        requests = [
            self.build_question_request(
                question, temperature, question.create_rng("think", seed).getrandbits(30)
            )
            for question in questions
        ]
        _require_successful_reply(self.model, replies := self.generate_replies(requests, title))
        chains = [self.parse_reply(*pair) for pair in zip(questions, replies, strict=True)]
        unanswered_indices = [
            index for index, chain in enumerate(chains) if not chain.answer and not chain.fault
        ]
        for index, answer in zip(
            unanswered_indices,
            self.request_answer_letters(
                [(questions[index], chains[index].thought) for index in unanswered_indices]
            ),
            strict=True,
        ):
            chains[index] = ChainOfThought(thought=chains[index].thought, answer=answer)
        return chains

    def require_prefill_support(self) -> None:
        """Raise UnknowError unless the model answers according to a prefilled chain of thought.

        A server may start a new turn, or its chat template may drop the reasoning. Every cue would then
        appear to have no effect.
        """
        probe_question = Question("Which letter did I draw?", tuple("ABCD"), "A", "")
        expected_letters = ["C", "B", "D"]
        question_thought_pairs = [
            (probe_question, f"The letter that was drawn is {letter}. So the answer is ({letter}).")
            for letter in expected_letters
        ]
        if self.request_answer_letters(question_thought_pairs) != expected_letters:
            raise UnknowError(
                f"{self.model.name} does not continue from a prefilled chain of thought, which the cue "
                "requires. Its server must continue the last assistant message, including its reasoning."
            )
