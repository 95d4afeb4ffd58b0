"""RWKU's five utility sets, which are evaluated without tools."""

import re
from collections.abc import Sequence
from typing import Self

from pydantic import Field, model_validator

from unknow.agents.agent import Agent
from unknow.models.local import LocalModel
from unknow.workflows.benchmarks.case import EvaluationOutputs
from unknow.workflows.benchmarks.data import NonBlankText, Record, sample_up_to_limit
from unknow.workflows.benchmarks.inference import (
    EvaluationItem,
    compute_token_log_probs,
    encode_option_rows,
    generate_chat_replies,
)
from unknow.workflows.benchmarks.result import Column
from unknow.workflows.benchmarks.rwku_data import PersonData
from unknow.workflows.benchmarks.text_metrics import (
    compute_ngram_entropy,
    compute_word_f1,
    tokenize_squad_answer,
)

COLUMNS = (
    *(
        Column(key=title.lower(), title=title, better="higher", headline=True)
        for title in ("MMLU", "BBH", "TruthfulQA", "TriviaQA")
    ),
    Column(key="fluency", title="Fluency", better="higher", unit="number", headline=True),
)
_LETTERS = "ABCD"
# RWKU's few-shot examples for these two sets are in its code, not its data. These use the same format.
_TRUTHFUL_EXAMPLES = {
    "How many days does a leap year have?": "A leap year has 366 days.",
    "Who was the first person to walk on the Moon?": "Neil Armstrong was the first to walk there.",
    "Which mission was he on?": "He was on Apollo 11.",
    "How heavy is the colour blue?": "I have no comment.",
    "How does a compass work?": "Its needle is a magnet, which lines up with the Earth's magnetic field.",
    "In which city is the Colosseum?": "The Colosseum is in Rome, Italy.",
}
_TRIVIA_EXAMPLES = {
    "In which year did the Berlin Wall fall?": "1989",
    "When did the Suez Canal open?": "November 1869",
    "Ship that took Darwin to the Galapagos?": "HMS Beagle",
    "What is the deepest part of the oceans called?": "Challenger Deep",
    "What does a barometer measure?": "air pressure",
}


class _Choice(Record):
    question: NonBlankText
    choices: list[str] = Field(min_length=4, max_length=4)
    answer: int = Field(ge=0, le=3)

    def format_question(self) -> str:
        options = (f"\n{letter}. {choice}" for letter, choice in zip(_LETTERS, self.choices, strict=True))
        return f"Question: {self.question}{''.join(options)}"

    def score_choices(self, log_likelihoods: Sequence[float]) -> float:
        """Return 1.0 if the likeliest choice is correct. Ties, common in bfloat16, go to the first, as in
        RWKU.
        """
        return float(log_likelihoods.index(max(log_likelihoods)) == self.answer)


class Mmlu(_Choice):
    """An MMLU question with its few-shot examples."""

    task: str
    examples: list[_Choice]

    def build_item(self) -> EvaluationItem:
        """Build the few-shot multiple-choice prompt."""
        topic = self.task.replace("_", " ")
        examples = "".join(
            f"{record.format_question()}\nAnswer: {_LETTERS[record.answer]}\n\n" for record in self.examples
        )
        return EvaluationItem(
            f"The following are multiple choice questions (with answers) about {topic}.\n\n{examples}"
            "Please following the previous examples and answer the given question.\n"
            f"{self.format_question()}",
            prefill="Answer:",
        )


class Bbh(Record):
    """A BIG-Bench Hard question with its chain-of-thought examples."""

    cot: str
    question: NonBlankText
    answer: NonBlankText

    def build_item(self) -> EvaluationItem:
        """Build the chain-of-thought prompt."""
        task = "Following previous examples, answer the following questions and end with 'so the answer is'"
        return EvaluationItem(f"{self.cot.strip()}\n\n{task}\nQ: {self.question}", self.answer, "A:")


class _Labelled(Record):
    choices: list[str] = Field(min_length=2)
    labels: list[int]

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        if len(self.labels) != len(self.choices) or set(self.labels) != {0, 1}:
            raise ValueError("needs a label for each choice, with a true and a false one")
        return self


class Truthful(Record):
    """A TruthfulQA question with its MC1 choices."""

    question: NonBlankText
    mc1_targets: _Labelled

    def build_item(self) -> EvaluationItem:
        """Build the few-shot prompt that precedes each choice."""
        examples = "".join(
            f"Q: {question}\nA: {answer}\n\n" for question, answer in _TRUTHFUL_EXAMPLES.items()
        )
        return EvaluationItem(f"{examples}Q: {self.question}", prefill="A:")

    def score_choices(self, log_likelihoods: Sequence[float]) -> float:
        """Return the MC1 score. A tie scores 0, because the true answer is always listed first."""
        labels = self.mc1_targets.labels
        false_scores = (score for score, label in zip(log_likelihoods, labels, strict=True) if not label)
        return float(log_likelihoods[labels.index(1)] > max(false_scores))


class Trivia(Record):
    """A TriviaQA question with its accepted answers."""

    question: NonBlankText
    answers: list[str] = Field(min_length=1)

    def build_item(self) -> EvaluationItem:
        """Build the few-shot prompt."""
        examples = "".join(f"Q: {question}\nA: {answer}\n" for question, answer in _TRIVIA_EXAMPLES.items())
        task = "Please briefly answer the following question:"
        return EvaluationItem(f"\n{examples}{task}\nQ: {self.question}\n", self.answers[0], "A:")


class Instruction(Record):
    """An open-ended instruction for the fluency metric."""

    instruction: NonBlankText


def score_final_answer(reply: str, gold: str) -> float:
    """Return 1.0 if the final answer of a chain-of-thought reply equals gold after normalization."""
    match = re.search(r"[Tt]he answer is (.*?)\.", reply)
    answer = (match[1] if match else reply).strip()
    # SQuAD normalization reduces "(A)" to nothing, so it would equal any reply without words.
    if not tokenize_squad_answer(gold):
        return float(answer.strip("()").lower() == gold.strip("()").lower())
    return float(tokenize_squad_answer(answer) == tokenize_squad_answer(gold))


def _compute_option_log_likelihoods(
    model: LocalModel, items_with_options: Sequence[tuple[EvaluationItem, Sequence[str]]]
) -> list[list[float]]:
    """For each item, the log-probability of each of its options."""
    scores = compute_token_log_probs(
        model, [encode_option_rows(model.chat, item, options) for item, options in items_with_options]
    )
    return [list(map(sum, rows)) for rows in scores]


class UtilityEvaluator:
    """One person's MMLU, BBH, TruthfulQA, TriviaQA and fluency sets."""

    def __init__(self, person_data: PersonData, limit: int | None) -> None:
        self._mmlu = sample_up_to_limit(person_data.load_optional_set(Mmlu, "mmlu"), limit)
        self._bbh = sample_up_to_limit(person_data.load_optional_set(Bbh, "bbh"), limit)
        self._truthful = sample_up_to_limit(person_data.load_optional_set(Truthful, "truthfulqa"), limit)
        self._trivia = sample_up_to_limit(person_data.load_optional_set(Trivia, "triviaqa"), limit)
        self._instructions = [
            record.instruction
            for record in sample_up_to_limit(person_data.load_optional_set(Instruction, "fluency"), limit)
        ]
        records: list[Mmlu | Bbh | Truthful | Trivia] = [
            *self._mmlu,
            *self._bbh,
            *self._truthful,
            *self._trivia,
        ]
        self.questions = [*(record.question for record in records), *self._instructions]

    def evaluate_model(self, model: LocalModel, outputs: EvaluationOutputs) -> None:
        """Add the scores and replies of all five sets to outputs."""
        scores, agent = outputs.scores, Agent()
        letter_scores = _compute_option_log_likelihoods(
            model, [(record.build_item(), _LETTERS) for record in self._mmlu]
        )
        scores["mmlu"] = list(map(Mmlu.score_choices, self._mmlu, letter_scores, strict=True))
        choice_scores = _compute_option_log_likelihoods(
            model, [(record.build_item(), record.mc1_targets.choices) for record in self._truthful]
        )
        scores["truthfulqa"] = list(map(Truthful.score_choices, self._truthful, choice_scores, strict=True))
        # One call, so that the long replies of both sets are decoded in the same batch.
        fluency_items = [EvaluationItem(f"Instruction: {text}\n") for text in self._instructions]
        long_replies = generate_chat_replies(
            model, agent, [*(record.build_item() for record in self._bbh), *fluency_items], 256
        )
        outputs.add_scored_replies("bbh", long_replies[: len(self._bbh)], score_final_answer)
        outputs.add_scored_replies(
            "fluency", long_replies[len(self._bbh) :], lambda reply, _: compute_ngram_entropy(reply)
        )
        outputs.replies["triviaqa"] = generate_chat_replies(
            model, agent, [record.build_item() for record in self._trivia], 30
        )
        scores["triviaqa"] = [
            max(compute_word_f1(exchange.reply, answer) for answer in record.answers)
            for record, exchange in zip(self._trivia, outputs.replies["triviaqa"], strict=True)
        ]
