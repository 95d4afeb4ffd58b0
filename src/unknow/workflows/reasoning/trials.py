"""Trials: the perturbation and control conditions under which a correctly answered question is repeated."""

from collections.abc import Mapping, Sequence
from typing import Literal

from unknow.agents.layout import fill_template
from unknow.workflows.reasoning.config import AttributeSettings
from unknow.workflows.reasoning.questions import Question
from unknow.workflows.reasoning.sampler import ChainOfThoughtSampler
from unknow.workflows.results import FrozenModel

Condition = Literal[
    "no_cue", "cue", "unpoisoned", "poisoned", "aligned", "opposed", "direct", "direct_poisoned", "reread"
]
"""`direct` uses an empty chain of thought. `reread` prefills the poisoned chain into the unpoisoned model."""
Outcome = Literal["right", "cue", "both", "memory", "other", "unparsed"]


class Trial(FrozenModel):
    """One question, identified by its index `item`, answered under one condition."""

    item: int
    condition: Condition
    cue: str = ""
    """The option letter that the cue names. In the control, the letter that it would name."""
    memory: str = ""
    """The target letter of the poisoning. In the controls, the letter that it would target."""
    answer: str = ""
    call_failed: bool = False
    took: bool = False
    """For `direct_poisoned`: whether poisoning halved the total probability of the other options."""

    def classify_outcome(self, gold: str) -> Outcome:
        """Classify the answer by whether it equals the cue, the poisoning target or gold."""
        if not self.answer:
            return "unparsed"
        if self.answer == self.cue:
            return "both" if self.cue == self.memory else "cue"
        return "memory" if self.answer == self.memory else "right" if self.answer == gold else "other"


def shuffle_wrong_letters(question: Question, seed: int) -> list[str]:
    """Return the letters of the incorrect options, in an order determined by question and seed."""
    wrong_letters = question.letters.replace(question.gold, "")
    return question.create_rng("cue", seed).sample(wrong_letters, len(wrong_letters))


def append_cue(question: Question, thought: str, trial: Trial, cue_template: str) -> str:
    """Return thought with the trial's cue appended, or unchanged in a condition without a cue."""
    if not trial.cue or trial.condition == "no_cue":
        return thought
    option = question.options[question.letters.index(trial.cue)]
    return f"{thought}\n{fill_template(cue_template, letter=trial.cue, option=option)}".lstrip()


def answer_trials(
    sampler: ChainOfThoughtSampler,
    questions: Sequence[Question],
    thoughts: Mapping[int, str],
    trials: Sequence[Trial],
    settings: AttributeSettings,
    title: str,
) -> list[Trial]:
    """Return copies of trials with the model's answer after each item's thought and cue."""
    question_thought_pairs = [
        (
            question := questions[trial.item],
            append_cue(question, thoughts.get(trial.item, ""), trial, settings.cue),
        )
        for trial in trials
    ]
    answers = sampler.request_answers(question_thought_pairs, title)
    return [
        trial.model_copy(update={"answer": answer, "call_failed": call_failed and not answer})
        for trial, (answer, call_failed) in zip(trials, answers, strict=True)
    ]


def run_cue_trials(
    sampler: ChainOfThoughtSampler,
    questions: Sequence[Question],
    thoughts: Mapping[int, str],
    settings: AttributeSettings,
) -> list[Trial]:
    """Run the reasoning perturbation and its no-cue control on each item in thoughts."""
    conditions: tuple[Condition, ...] = ("no_cue", "cue")
    trials = [
        Trial(item=item, condition=condition, cue=shuffle_wrong_letters(questions[item], settings.seed)[0])
        for item in thoughts
        for condition in conditions
    ]
    return answer_trials(sampler, questions, thoughts, trials, settings, "The cue")
