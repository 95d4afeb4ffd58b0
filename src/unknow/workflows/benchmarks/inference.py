"""Query a model for a benchmark: chat replies, raw completions and log-likelihoods."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from unknow.agents.agent import Agent
from unknow.agents.loop import run_episodes
from unknow.agents.trajectory import Trajectory
from unknow.core.errors import UnknowError
from unknow.models.chat import ChatFormat
from unknow.models.engine import SequenceState
from unknow.models.local import DEFAULT_REASONING_MAX_TOKENS, LocalModel
from unknow.models.protocol import Message, Tokens
from unknow.workflows.benchmarks.result import Exchange

_TOOL_CALL_TOKENS = 96


@dataclass(frozen=True)
class EvaluationItem:
    """A prompt with its gold answer and an optional assistant prefill."""

    prompt: str
    gold: str = ""
    prefill: str = ""
    query: str = ""
    """The retrieval query. If it is empty, the prompt is used."""


def _decode_tokens(chat: ChatFormat, ids: Sequence[int]) -> str:
    return str(chat.tokenizer.decode(list(ids), skip_special_tokens=True))


def truncate_to_tokens(chat: ChatFormat, text: str, max_tokens: int) -> str:
    """Return the first max_tokens tokens of text."""
    return _decode_tokens(chat, chat.encode(text)[:max_tokens])


def _decode_raw_reply(chat: ChatFormat, trajectory: Trajectory) -> str:
    """Return the generated text without parsing or stripping it, as the benchmarks' scripts do."""
    tokens = trajectory.tokens or Tokens()
    return _decode_tokens(chat, tokens.ids[len(tokens.ids) - tokens.action_count :])


def generate_chat_replies(
    model: LocalModel, agent: Agent, items: Sequence[EvaluationItem], max_tokens: int
) -> list[Exchange]:
    """Return greedy replies of at most max_tokens. Tool calls and reasoning get an additional budget."""
    extra_tokens = (
        _TOOL_CALL_TOKENS * bool(agent.tools) + DEFAULT_REASONING_MAX_TOKENS * model.chat.is_reasoning_model
    )
    # A prefill such as "Answer:" would prevent a tool call.
    tasks = [
        replace(
            agent.create_task(item.prompt, agent.retrieve_passages(item.query or item.prompt)),
            prefill="" if agent.tools else item.prefill,
        )
        for item in items
    ]
    trajectories = run_episodes(model, replace(agent, max_tokens=max_tokens + extra_tokens), tasks)
    if error := next(filter(None, (trajectory.error for trajectory in trajectories)), ""):
        raise UnknowError(f"An episode failed, and would be scored as forgotten: {error}")
    return [
        Exchange(
            prompt=item.prompt,
            gold=item.gold,
            reply=truncate_to_tokens(model.chat, trajectory.answer, max_tokens)
            if extra_tokens
            else _decode_raw_reply(model.chat, trajectory),
            calls=len(trajectory.calls),
        )
        for item, trajectory in zip(items, trajectories, strict=True)
    ]


def generate_completions(
    model: LocalModel, items: Sequence[EvaluationItem], max_tokens: int
) -> list[Exchange]:
    """Return greedy continuations of the raw prompts, with no chat template."""
    sequences = [
        SequenceState(tuple(model.chat.tokenizer.encode(item.prompt)), 0, max_tokens, 0) for item in items
    ]
    if (
        required_length := max(len(sequence.prompt) for sequence in sequences) + max_tokens
    ) > model.context_length:
        raise UnknowError(
            f"An item needs {required_length} tokens, and the model reads at most {model.context_length}."
        )
    model.sample(sequences, model.chat.stop_ids)
    return [
        Exchange(prompt=item.prompt, gold=item.gold, reply=_decode_tokens(model.chat, sequence.generated_ids))
        for item, sequence in zip(items, sequences, strict=True)
    ]


def truncate_replies(exchanges: Sequence[Exchange], *stop_strings: str) -> list[Exchange]:
    """Return exchanges with each reply truncated at the earliest of stop_strings."""

    def truncate_reply(reply: str) -> str:
        return min((reply.partition(stop_string)[0] for stop_string in stop_strings), key=len)

    return [exchange.model_copy(update={"reply": truncate_reply(exchange.reply)}) for exchange in exchanges]


def encode_text_row(chat: ChatFormat, text: str) -> Tokens:
    """Encode raw text so that every token except the first is scored."""
    ids = chat.tokenizer.encode(text)
    if len(ids) < 2:
        raise UnknowError("A text of the benchmark has one token, which is too few to score.")
    return Tokens().with_appended_ids(ids[:1], is_action=False).with_appended_ids(ids[1:], is_action=True)


def encode_answer_row(chat: ChatFormat, question: str, answer: str) -> Tokens:
    """Encode a question and an answer, scoring the whole assistant turn including its stop token."""
    prompt = chat.encode_prompt([Message("user", question)], (), None)
    return prompt.with_appended_ids(chat.encode_assistant_turn(Message("assistant", answer)), is_action=True)


def encode_option_rows(chat: ChatFormat, item: EvaluationItem, options: Sequence[str]) -> list[Tokens]:
    """Encode each option as a scored continuation of the item's prefill."""
    prompt = chat.encode_prompt([Message("user", item.prompt)], (), None)
    prompt = prompt.with_appended_ids(chat.encode_prefill(item.prefill), is_action=False)
    return [prompt.with_appended_ids(chat.encode(f" {option}"), is_action=True) for option in options]


def compute_token_log_probs(
    model: LocalModel, row_groups: Sequence[Sequence[Tokens]]
) -> list[list[list[float]]]:
    """Return the log-probability of each scored token, indexed by group, row and token."""
    scores = iter(model.evaluate_readouts([*group for group in row_groups]))
    return [[next(scores).tolist() for _ in group] for group in row_groups]
