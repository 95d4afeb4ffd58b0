"""Split questions into disjoint training, in-domain and out-of-domain sets."""

from collections.abc import Sequence
from dataclasses import dataclass

from unknow.core.errors import UnknowError
from unknow.workflows.reasoning.config import FarlSettings
from unknow.workflows.reasoning.metrics import MIN_CORRECT_ANSWERS
from unknow.workflows.reasoning.questions import Question, sample_per_domain


@dataclass(frozen=True)
class Splits:
    """Disjoint question sets for training and for the two tests."""

    training: list[Question]
    in_domain: list[Question]
    out_of_domain: list[Question]


def split_questions(
    questions: Sequence[Question],
    test_questions: Sequence[Question],
    out_of_domain_questions: Sequence[Question],
    settings: FarlSettings,
) -> Splits:
    """Split questions so that no test question is in the training set.

    If test_questions is empty, the fraction settings.test_share of the in-domain questions is sampled for it,
    independently of settings.seed.
    """
    domains = {question.domain.casefold(): question.domain for question in questions}
    held_out_domains = {name.casefold() for name in settings.held_out_domain}
    if unknown_domains := held_out_domains - domains.keys():
        raise UnknowError(
            f"held_out_domain: no question has the domain {min(unknown_domains)!r}. "
            f"Available domains: {', '.join(domains.values())}."
        )
    out_of_domain_by_key = {
        question.key: question
        for question in (
            *out_of_domain_questions,
            *(
                question
                for question in (*questions, *test_questions)
                if question.domain.casefold() in held_out_domains
            ),
        )
    }
    in_domain_questions = [question for question in questions if question.key not in out_of_domain_by_key]
    if not test_questions:
        test_questions = sorted(
            in_domain_questions, key=lambda question: question.create_rng("split").random()
        )[: round(settings.test_share * len(in_domain_questions))]
    test_by_key = {
        question.key: question for question in test_questions if question.key not in out_of_domain_by_key
    }
    training = [question for question in in_domain_questions if question.key not in test_by_key]
    if not training or len(test_by_key) < MIN_CORRECT_ANSWERS:
        raise UnknowError(
            f"The split has {len(training)} training questions and {len(test_by_key)} in-domain test "
            f"questions. At least 1 and {MIN_CORRECT_ANSWERS} are required."
        )
    return Splits(
        training,
        *(
            sample_per_domain(list(questions_by_key.values()), settings.limit, 0)
            for questions_by_key in (test_by_key, out_of_domain_by_key)
        ),
    )
