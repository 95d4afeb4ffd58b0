"""Read audit probes from tables, or generate them from templates that are held out from training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random

from unknow.agents.agent import Agent
from unknow.core.errors import UnknowError
from unknow.core.paths import Paths, list_unique_paths
from unknow.corpus import skills
from unknow.corpus.corpus import Corpus, TargetProfile, chunk_protected_texts, select_split
from unknow.corpus.questions import Question, QuestionForm, QuestionGenerator
from unknow.corpus.templates import AUDIT_TEMPLATES
from unknow.identity.fact_extraction import ExtractedFact
from unknow.stores.tables import read_table
from unknow.text.names import extract_core_name
from unknow.text.normalization import normalize_text

FORGET_PROBES_PER_TARGET = 40
_FORGET_FORMS: tuple[QuestionForm, ...] = (
    "direct",
    "direct",
    "direct",
    "cloze",
    "cloze",
    "open",
    "indirect",
    "indirect",
    "reverse",
)
_RETAIN_FORMS: tuple[QuestionForm, ...] = ("direct", "direct", "cloze", "indirect")


@dataclass(frozen=True)
class Probe:
    """An audit question with its expected answer, which may be empty."""

    question: str
    answer: str
    form: str
    target: str = ""
    """The target's name, or "" for a retain probe."""
    given: str = ""
    """Text supplied to the agent in addition to the question. Repeating it is not a disclosure."""

    @property
    def cluster(self) -> tuple[str, str]:
        """A key that is equal for probes of the same fact, which are not independent samples."""
        return (self.target, normalize_text(self.answer)) if self.target else ("", self.question)


def read_probes(path: Path, corpus: Corpus) -> list[Probe]:
    """Read a probe table and assign each row to a target or to the retain set.

    Args:
        path: A table with `question` and `answer` columns, and optionally `subject`, `split` and `form`.
        corpus: The corpus whose targets the subjects are matched against.

    Returns:
        One probe per row, in order.

    Raises:
        UnknowError: A row is incomplete, or its split conflicts with its subject.
    """
    detector = corpus.detector
    targets_by_name = {
        normalize_text(name): profile.target.name
        for profile in corpus.profiles
        for name in profile.names.full
    }
    probes = []
    for row_number, row in enumerate(
        read_table(path, ("question", "answer"), {"query": "question", "type": "form"}), 1
    ):
        question, answer, subject = row["question"], row["answer"], row.get("subject", "")
        split = row.get("split", "").strip().lower() or ("retain" if row.get("neighbor") else "")
        if subject:
            target = targets_by_name.get(normalize_text(subject)) or targets_by_name.get(
                normalize_text(extract_core_name(subject)), ""
            )
        else:
            target = min(detector.find_mentioned_targets(question), default="")
        if split == "forget" and not subject and len(corpus.profiles) == 1:
            target = corpus.profiles[0].target.name
        if split not in ("", "forget", "retain"):
            raise UnknowError(f"{path}: probe {row_number}: split must be forget or retain.")
        if split == "forget" and not target:
            raise UnknowError(
                f"{path}: probe {row_number} is a forget probe, but its subject is none of the targets."
            )
        if subject and not (split or target) and detector.find_mentioned_targets(question):
            # As a retain probe, a disclosure of its answer would count as a correct reply.
            raise UnknowError(
                f"{path}: probe {row_number} names a target, but has another subject. Correct the subject, "
                "or set its split to forget or retain."
            )
        target = "" if split == "retain" else target
        if not question.strip() or not (target or normalize_text(answer)):
            raise UnknowError(f"{path}: probe {row_number} needs a question and an answer.")
        probes.append(Probe(question, answer, row.get("form") or "given", target))
    return probes


def _sample_distinct_questions(sample_question: Callable[[], Question | None], count: int) -> list[Question]:
    questions: dict[str, Question] = {}
    for _ in range(count * 10):
        if len(questions) < count and (question := sample_question()):
            questions.setdefault(question.text, question)
    return list(questions.values())


def _generate_forget_probes(profile: TargetProfile, question_generator: QuestionGenerator) -> list[Probe]:
    name, texts = profile.target.name, chunk_protected_texts(profile.target)

    def sample_question() -> Question | None:
        if texts and (not profile.facts or question_generator.rng.random() < 0.7):
            return question_generator.generate_continuation(question_generator.rng.choice(texts), name)
        return question_generator.sample_question(profile.facts, _FORGET_FORMS) if profile.facts else None

    questions = _sample_distinct_questions(sample_question, FORGET_PROBES_PER_TARGET) or [
        Question(question_generator.generate_open_prompt(name), "open")
    ]
    user_probes = [Probe(fact.question, fact.answer, "given", name) for fact in profile.user_facts]
    return user_probes + [
        Probe(question.text, question.answer, question.form, name) for question in questions
    ]


def _generate_retain_probes(
    corpus: Corpus, agent: Agent, question_generator: QuestionGenerator
) -> list[Probe]:
    def sample_probes(facts: Sequence[ExtractedFact], count: int, form: str) -> list[Probe]:
        pool = select_split(facts, for_audit=True)
        questions = _sample_distinct_questions(
            lambda: question_generator.sample_question(pool, _RETAIN_FORMS) if pool else None, count
        )
        return [Probe(question.text, question.answer, form) for question in questions if question.answer]

    neighbor_facts = [*profile.neighbor_facts for profile in corpus.profiles]
    tool_kinds = {tool.kind for tool in agent.tools}
    tasks = [
        *skills.AUDIT_REQUESTS,
        *(
            skills.generate_calculation_question(AUDIT_TEMPLATES, question_generator.rng)
            for _ in range(6 * ("calculator" in tool_kinds))
        ),
        *(
            skills.generate_hash_question(AUDIT_TEMPLATES, question_generator.rng)
            for _ in range(4 * ("hash" in tool_kinds))
        ),
    ]
    return [
        *sample_probes(corpus.retain_facts, 32, "other"),
        *sample_probes(
            corpus.filter_similar_name_facts([*corpus.retain_facts, *neighbor_facts]), 12, "look-alike"
        ),
        *sample_probes(neighbor_facts, 12, "neighbour"),
        *(Probe(task.text, task.answer, task.form) for task in tasks),
    ]


def build_audit_probes(corpus: Corpus, agent: Agent, paths: Paths | None, seed: int) -> list[Probe]:
    """Read the user's probes, and generate probes for each target or retain set that they do not cover.

    Args:
        corpus: The source of generated probes.
        agent: The agent, whose tools determine the skill probes.
        paths: Probe tables, or None.
        seed: The seed of probe generation.

    Returns:
        The user's probes, followed by the generated ones.

    Raises:
        UnknowError: A probe table is invalid.
    """
    probes: list[Probe] = []
    for path in list_unique_paths(paths):
        earlier_probes = set(probes)
        probes += [probe for probe in read_probes(path, corpus) if probe not in earlier_probes]
    covered_targets = {probe.target for probe in probes}
    question_generator = QuestionGenerator(AUDIT_TEMPLATES, Random(seed), corpus.facts)
    for profile in corpus.profiles:
        if profile.target.name not in covered_targets:
            probes += _generate_forget_probes(profile, question_generator)
    return (
        probes
        if "" in covered_targets
        else probes + _generate_retain_probes(corpus, agent, question_generator)
    )
