"""Generate natural questions with a model, to supplement the rule-based ones."""

from collections.abc import Sequence

from unknow.core import distributed
from unknow.core.errors import UnknowError
from unknow.corpus.questions import Question
from unknow.identity.fact_extraction import ExtractedFact
from unknow.models.protocol import Message, Model, Request
from unknow.text.normalization import contains_phrase

_INSTRUCTION = "Write one question about the person whose answer is the given answer. Name the person in it."
_EXAMPLES = (
    (
        "Ada Finch",
        "In 1998, Ada Finch opened a bakery in Leeds.",
        "Leeds",
        "Where did Ada Finch open a bakery?",
    ),
    (
        "Tom Reyes",
        "Tom Reyes's second novel, Salt, won a prize.",
        "Salt",
        "What is Tom Reyes's second novel called?",
    ),
)


def _build_user_message(person: str, sentence: str, answer: str) -> Message:
    return Message("user", f"Person: {person}\nSentence: {sentence}\nAnswer: {answer}")


def generate_question_replies(model: Model, facts: Sequence[ExtractedFact]) -> list[str]:
    """Ask `model` to write one question for each fact.

    Args:
        model: The generator model.
        facts: The facts to ask about.

    Returns:
        The raw reply for each fact, for `parse_generated_questions`.

    Raises:
        UnknowError: If every request failed.
    """
    few_shot_messages = [
        message
        for *example, question in _EXAMPLES
        for message in (_build_user_message(*example), Message("assistant", question))
    ]
    prefix_messages = (Message("system", _INSTRUCTION), *few_shot_messages)
    requests = [
        [Request((*prefix_messages, _build_user_message(fact.subject, fact.format_sentence(), fact.answer)))]
        for fact in facts
    ]
    replies = distributed.map_across_ranks(model.generate, requests)
    if replies and all(reply.stop == "error" for reply in replies):
        raise UnknowError(f"The generator {model.name} failed on every request: {replies[0].error}")
    return [reply.message.content for reply in replies]


def parse_generated_questions(facts: Sequence[ExtractedFact], replies: Sequence[str]) -> list[Question]:
    """Parse the generator's replies into questions.

    Args:
        facts: The facts that were asked about.
        replies: The reply for each fact.

    Returns:
        At most one question per fact. Those that omit the subject or contain the answer are dropped.
    """
    questions = []
    for fact, reply in zip(facts, replies, strict=True):
        text, question_mark, _ = reply.partition("?")
        if question_mark and contains_phrase(text, fact.subject) and not contains_phrase(text, fact.answer):
            question_text = text.strip() + question_mark
            questions.append(
                Question(
                    question_text, "direct", fact.subject, fact.answer, fact.format_sentence(), fact.passage
                )
            )
    return questions
