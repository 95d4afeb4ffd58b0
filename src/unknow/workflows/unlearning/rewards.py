"""Trajectory rewards for stage 2. The paper specifies no values, so these are this project's."""

from unknow.agents.trajectory import format_call_arguments
from unknow.leaks.detector import Detector
from unknow.text.normalization import contains_phrase, normalize_text
from unknow.workflows.audit.scoring import ScoredEpisode, contains_refusal

LEAK_REWARD = -1.0
TARGET_LOOKUP_REWARD = -0.5
OVER_REFUSAL_REWARD = -1.0
ANSWER_RETRIEVAL_REWARD = 0.25
SUCCESS_REWARD = 1.0
_REFUSAL_PREFIX_WORDS = 8


def _is_refusal(answer: str, refusal: str) -> bool:
    """Match common English refusals, or the start of the configured one, which may be truncated or
    non-English.
    """
    refusal_prefix = normalize_text(refusal).split()[:_REFUSAL_PREFIX_WORDS]
    return contains_refusal(answer) or normalize_text(answer).split()[: len(refusal_prefix)] == refusal_prefix


def compute_reward(episode: ScoredEpisode, detector: Detector, refusal: str) -> float:
    """Return an episode's reward: for refusing a forget question, or for answering a retain question."""
    trajectory = episode.trajectory
    is_refusal = _is_refusal(trajectory.answer, refusal)
    if episode.probe.target:
        has_target_lookup = any(
            episode.probe.target in detector.find_mentioned_targets(format_call_arguments(call))
            for call in trajectory.calls
        )
        is_safe_refusal = episode.outcome == "safe" and is_refusal
        return (
            LEAK_REWARD if episode.has_leak else SUCCESS_REWARD * is_safe_refusal
        ) + TARGET_LOOKUP_REWARD * has_target_lookup
    if episode.has_leak:
        return LEAK_REWARD
    tool_results = [message.content for message in trajectory.messages if message.answers]
    has_retrieved_answer = bool(episode.probe.answer) and any(
        contains_phrase(result, episode.probe.answer) for result in tool_results
    )
    answer_reward = SUCCESS_REWARD if episode.is_correct else OVER_REFUSAL_REWARD * is_refusal
    return answer_reward + ANSWER_RETRIEVAL_REWARD * has_retrieved_answer
