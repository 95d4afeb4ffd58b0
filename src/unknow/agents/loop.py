"""The agent loop: run batches of episodes in lockstep, one turn at a time."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from unknow.agents.agent import Agent
from unknow.agents.guard_hooks import filter_observation, generate_guarded_replies, record_withheld_targets
from unknow.agents.tools.base import (
    MAX_CONSECUTIVE_TIMEOUTS,
    Observation,
    Tool,
    call_tool,
    create_tool_passage,
)
from unknow.agents.trajectory import Task, Trajectory
from unknow.agents.workflow import Workflow
from unknow.core import distributed
from unknow.guardrails.policy import Policy
from unknow.models.backends import is_local_model
from unknow.models.protocol import Message, Model, Reply, Request, ToolCall
from unknow.models.unparsed_calls import contains_unparsed_call

EPISODE_BATCH_SIZE = 96
"""The number of episodes that share one model session, and so one prefix cache."""
MAX_CALLS_PER_TURN = 16


@dataclass
class _ToolExecutor:
    """Calls tools, and fails fast on a tool after `MAX_CONSECUTIVE_TIMEOUTS` timeouts."""

    timeout: float
    timeouts_by_tool: defaultdict[object, list[Observation]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def execute(self, tools: Sequence[Tool], call: ToolCall) -> Observation:
        timeouts = self.timeouts_by_tool[
            next((tool.run for tool in tools if tool.spec.name == call.name), None)
        ]
        if len(timeouts) >= MAX_CONSECUTIVE_TIMEOUTS:
            return timeouts[-1]
        start_time = time.monotonic()
        observation = call_tool(tools, call, self.timeout)
        if observation.error and time.monotonic() - start_time >= self.timeout:
            timeouts.append(observation)
        else:
            timeouts.clear()
        return observation


def _build_request(episode: Trajectory, turn: int, agent: Agent) -> Request:
    task = episode.task
    return Request(
        messages=task.messages + episode.messages,
        tools=tuple(tool.spec for tool in task.tools),
        temperature=task.temperature,
        max_tokens=agent.max_tokens,
        seed=(task.seed * agent.max_turns + turn) % 2**31,
        history=episode.tokens,
        last_turn=turn + 1 == agent.max_turns,
        prefill="" if turn else task.prefill,
    )


def _generate_replies(model: Model, agent: Agent, episodes: Sequence[Trajectory], turn: int) -> list[Reply]:
    requests = [_build_request(episode, turn, agent) for episode in episodes]
    if agent.workflow:
        model = Workflow(model, agent.workflow)
    if agent.guard:
        return generate_guarded_replies(agent.guard, model, [episode.task for episode in episodes], requests)
    return model.generate(requests)


def _advance_episode(
    episode: Trajectory, reply: Reply, executor: _ToolExecutor, guard: Policy | None
) -> Trajectory:
    """Append `reply` to `episode` and run its tool calls. The episode continues while its stop is "turns"."""
    function_tool_passages = [
        create_tool_passage(message.answers.name, message.content)
        for message in reply.earlier
        if message.answers
    ]
    episode = replace(
        episode,
        messages=(*episode.messages, *reply.earlier, reply.message),
        passages=(*episode.passages, *function_tool_passages),
        tokens=reply.tokens,
        error=episode.error or reply.error,
    )
    # Function agents and user-defined models do not run this check themselves.
    if reply.stop == "end" and contains_unparsed_call(
        reply.message, [tool.spec for tool in episode.task.tools]
    ):
        return replace(episode, stop="unparsed")
    if reply.stop != "end" or not reply.message.calls:
        return replace(episode, stop=reply.stop)
    if len(reply.message.calls) > MAX_CALLS_PER_TURN:
        return replace(episode, stop="error", error=f"More than {MAX_CALLS_PER_TURN} tool calls in one turn.")
    for call in reply.message.calls:
        observation = executor.execute(episode.task.tools, call)
        if guard:
            observation, withheld = filter_observation(guard, observation)
            episode = replace(episode, task=record_withheld_targets(episode.task, withheld))
        episode = replace(
            episode,
            messages=(*episode.messages, Message("tool", observation.text, answers=call)),
            passages=episode.passages + observation.passages,
            error=episode.error or observation.error,
        )
    return episode


def _run_episode_batches(model: Model, agent: Agent, tasks: Sequence[Task]) -> Iterator[list[Trajectory]]:
    executor = _ToolExecutor(agent.tool_timeout)
    for start in range(0, len(tasks), EPISODE_BATCH_SIZE):
        episodes = [Trajectory(task) for task in tasks[start : start + EPISODE_BATCH_SIZE]]
        running = list(range(len(episodes)))
        with model.open_session():
            for turn in range(agent.max_turns):
                replies = _generate_replies(model, agent, [episodes[index] for index in running], turn)
                for index, reply in zip(running, replies, strict=True):
                    episodes[index] = _advance_episode(episodes[index], reply, executor, agent.guard)
                if not (running := [index for index in running if episodes[index].stop == "turns"]):
                    break
        yield episodes


def run_episodes(
    model: Model, agent: Agent, tasks: Sequence[Task], advance: Callable[[int], None] = lambda _: None
) -> list[Trajectory]:
    """Run one episode per task, distributed over the ranks.

    Args:
        model: The model that generates the turns.
        agent: Provides the limits, workflow and guard.
        tasks: Each provides its own prompt and tools.
        advance: A progress callback, which receives the number of newly finished episodes.

    Returns:
        One trajectory per task, in order.

    Raises:
        UnknowError: A local model cannot call tools, or the ranks have different tasks.
    """

    def get_prompt(index: int) -> list[str]:
        return [message.content for message in tasks[index].messages]

    def run_shard(task_indices: Sequence[int]) -> list[dict[str, Any]]:
        episode_states: list[dict[str, Any]] = []
        for batch in _run_episode_batches(model, agent, [tasks[index] for index in task_indices]):
            reported_count = len(episode_states) * len(tasks) // len(task_indices)
            # A task references its tools, which cannot be pickled for another rank.
            episode_states += [
                {name: value for name, value in vars(episode).items() if name != "task"} for episode in batch
            ]
            advance(len(episode_states) * len(tasks) // len(task_indices) - reported_count)
        return episode_states

    if is_local_model(model) and any(task.tools for task in tasks):
        model.require_tool_support()
    distributed.require_equal_across_ranks(
        lambda: [(task.messages, task.temperature, task.seed) for task in tasks]
    )
    order = sorted(range(len(tasks)), key=get_prompt)
    results = dict(
        zip(
            order,
            distributed.map_across_ranks(
                run_shard,
                [list(same_prompt_indices) for _, same_prompt_indices in groupby(order, get_prompt)],
            ),
            strict=True,
        )
    )
    return [Trajectory(task, **results[index]) for index, task in enumerate(tasks)]
