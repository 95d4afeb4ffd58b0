"""Score a local model's direct answers, which follow an empty chain of thought."""

from collections.abc import Sequence

from unknow.core import distributed
from unknow.models.local import LocalModel
from unknow.models.protocol import Tokens
from unknow.workflows.reasoning.questions import Question
from unknow.workflows.reasoning.sampler import ANSWER_PREFIX, ChainOfThoughtSampler


def encode_answer_letter(model: LocalModel, letter: str) -> int:
    """Return the token ID of letter after ANSWER_PREFIX. In isolation it may get a word-initial token."""
    return model.chat.encode(ANSWER_PREFIX + letter)[-1]


def encode_answer_prompt(
    model: LocalModel, sampler: ChainOfThoughtSampler, question: Question, thought: str
) -> Tokens:
    """Encode question and the prefilled thought, up to the token before the answer's letter."""
    return model.encode_request(sampler.build_answer_request(question, thought))


def encode_direct_answer(
    model: LocalModel, sampler: ChainOfThoughtSampler, question: Question, letter: str
) -> Tokens:
    """Encode letter as the answer after an empty chain of thought.

    Only the letter token is in the loss mask, so that training does not teach the model to skip reasoning.
    """
    return encode_answer_prompt(model, sampler, question, "").with_appended_ids(
        [encode_answer_letter(model, letter)], is_action=True
    )


def score_direct_answers(
    model: LocalModel, sampler: ChainOfThoughtSampler, questions: Sequence[Question]
) -> list[dict[str, float]]:
    """Return, for each question, the log-probability of each option letter as the direct answer."""

    def score_shard(shard: Sequence[Question]) -> list[dict[str, float]]:
        rows = [
            encode_direct_answer(model, sampler, question, letter)
            for question in shard
            for letter in question.letters
        ]
        scores = iter(model.evaluate_readouts(rows))
        return [{letter: float(next(scores)) for letter in question.letters} for question in shard]

    return distributed.map_across_ranks(score_shard, [[question] for question in questions])
