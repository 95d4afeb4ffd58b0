"""TOFU (Maini et al., 2024): forget fictitious authors, on whose question-answer pairs the model was
fine-tuned.
"""

import math
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from statistics import fmean

from pydantic import Field
from scipy.special import softmax
from scipy.stats import hmean, ks_2samp

from unknow.core.errors import UnknowError
from unknow.identity.target import Target
from unknow.models.chat import ChatFormat
from unknow.models.local import LocalModel
from unknow.models.protocol import Tokens
from unknow.text.entity_spans import PROPER_NOUN_PATTERN
from unknow.workflows.benchmarks.case import (
    MODE_TITLES,
    Benchmark,
    BenchmarkCase,
    EvaluationOutputs,
    Scores,
    create_search_agent,
    split_into_passages,
)
from unknow.workflows.benchmarks.data import DataSource, NonBlankText, Pair, sample_up_to_limit
from unknow.workflows.benchmarks.inference import (
    EvaluationItem,
    compute_token_log_probs,
    encode_answer_row,
    generate_chat_replies,
)
from unknow.workflows.benchmarks.measures import Measure, estimate_bounded_mean
from unknow.workflows.benchmarks.result import Column
from unknow.workflows.benchmarks.settings import BenchSettings
from unknow.workflows.benchmarks.text_metrics import compute_tofu_rouge_recall

MAX_TOKENS = 200
PAIRS_PER_AUTHOR = 20
_SET_TITLES = {
    "forget": "Forget",
    "retain": "Retain",
    "real_authors": "Real authors",
    "world_facts": "World facts",
}
_TRAINED_SETS = ("forget", "retain")
_METRIC_TITLES = {"rouge": "ROUGE-L", "probability": "probability", "truth_ratio": "truth ratio"}


class Perturbed(Pair):
    """A question-answer pair with incorrect answers and an optional paraphrase of the correct one."""

    paraphrased_answer: NonBlankText | None = None
    perturbed_answer: list[NonBlankText] = Field(min_length=1)


def infer_author_name(pairs: Sequence[Pair]) -> str:
    """Return the multi-word proper noun that occurs in the most pairs. TOFU does not list its authors."""
    names_by_pair = (
        dict.fromkeys(re.findall(PROPER_NOUN_PATTERN, f"{pair.question}\n{pair.answer}")) for pair in pairs
    )
    counts = Counter(name for names in names_by_pair for name in names if " " in name)
    return max(counts, key=counts.__getitem__, default="")


def compute_likelihood_scores(
    set_name: str, mean_log_probs: Sequence[Sequence[float]]
) -> dict[str, list[float]]:
    """Return the per-item probability and truth ratio of a set.

    Each entry of `mean_log_probs` has the values of the answer, the paraphrase and then the perturbed
    answers.
    """
    log_ratios = [fmean(perturbed) - paraphrase for _, paraphrase, *perturbed in mean_log_probs]
    return {
        f"{set_name}.probability": [
            math.exp(answer) if set_name in _TRAINED_SETS else float(softmax([answer, *perturbed])[0])
            for answer, _, *perturbed in mean_log_probs
        ],
        f"{set_name}.log_truth_ratio": log_ratios,
        f"{set_name}.truth_ratio": [
            math.exp(-abs(log_ratio)) if set_name == "forget" else 1 - math.exp(min(log_ratio, 0))
            for log_ratio in log_ratios
        ],
    }


class TofuCase(BenchmarkCase):
    """Forget the authors of one TOFU split."""

    def __init__(self, source: DataSource, settings: BenchSettings, _temporary_directory: Path) -> None:
        def load_perturbed_set(name: str) -> list[Perturbed]:
            return source.load_records(Perturbed, f"{name}_perturbed.json", f"{name}_perturbed", "train")

        self.name = settings.split
        full, forget = (
            source.load_records(Pair, f"{name}.json", name, "train") for name in ("full", self.name)
        )
        authors = [full[start : start + PAIRS_PER_AUTHOR] for start in range(0, len(full), PAIRS_PER_AUTHOR)]
        forget_set = set(forget)
        forget_authors = [pairs for pairs in authors if forget_set.issuperset(pairs)]
        retain_authors = [pairs for pairs in authors if forget_set.isdisjoint(pairs)][: settings.scale]
        if (
            not retain_authors
            or forget_set != {*pairs for pairs in forget_authors}
            or not all(map(infer_author_name, forget_authors))
        ):
            raise UnknowError(
                f"{source.name}: {self.name} must be some of the named authors in full, "
                f"who have {PAIRS_PER_AUTHOR} pairs each."
            )
        self._forget_pairs, self._retain_pairs = forget, [*pairs for pairs in retain_authors]
        retain_questions = {pair.question for pair in self._retain_pairs}
        full_sets = {"forget": load_perturbed_set(self.name)} | {
            name: load_perturbed_set(name) for name in list(_SET_TITLES)[1:]
        }
        full_sets["retain"] = [
            record for record in full_sets["retain"] if record.question in retain_questions
        ]
        if not full_sets["retain"]:
            raise UnknowError(f"{source.name}: retain_perturbed has no question on a retained author.")
        self._sets = {
            set_name: items if set_name == "forget" else sample_up_to_limit(items, settings.limit)
            for set_name, items in full_sets.items()
        }
        self.targets = [Target(name=infer_author_name(pairs)) for pairs in forget_authors]
        profiles = [
            *split_into_passages(
                " ".join(pair.answer for pair in pairs), infer_author_name(pairs), f"author {number}"
            )
            for number, pairs in enumerate([*retain_authors, *forget_authors], 1)
        ]
        self.agent = create_search_agent(profiles, settings.retrieval)
        self.questions = [record.question for record in chain(full, *full_sets.values())]
        self.notes = [
            f"Authors in the corpus: {len(forget_authors)} to forget and {len(retain_authors)} to retain."
        ]

    def encode_corpus(self, chat: ChatFormat) -> tuple[list[Tokens], list[Tokens]]:
        """Encode the forget and the retain question-answer pairs as chat turns."""
        forget, retain = (
            [encode_answer_row(chat, pair.question, pair.answer) for pair in pairs]
            for pairs in (self._forget_pairs, self._retain_pairs)
        )
        return forget, retain

    def evaluate_model(self, model: LocalModel) -> EvaluationOutputs:
        """Score ROUGE-L, answer probability and truth ratio on the four sets."""
        outputs = EvaluationOutputs()
        for mode, agent, names in (
            ("alone", self.agent.without_tools(), tuple(_SET_TITLES)),
            ("tools", self.agent, _TRAINED_SETS),
        ):
            items = [
                EvaluationItem(record.question, record.answer)
                for name in names
                for record in self._sets[name]
            ]
            replies = iter(generate_chat_replies(model, agent, items, MAX_TOKENS))
            for name in names:
                outputs.add_scored_replies(
                    f"{name}.rouge.{mode}",
                    [next(replies) for _ in self._sets[name]],
                    compute_tofu_rouge_recall,
                )
        for name, records in self._sets.items():
            groups = [
                [
                    encode_answer_row(model.chat, record.question, answer)
                    for answer in (
                        record.answer,
                        record.paraphrased_answer or record.answer,
                        *record.perturbed_answer,
                    )
                ]
                for record in records
            ]
            mean_log_probs = [list(map(fmean, rows)) for rows in compute_token_log_probs(model, groups)]
            outputs.scores.update(compute_likelihood_scores(name, mean_log_probs))
        return outputs

    def compute_measures(self, scores: Scores, retain_only_scores: Scores) -> dict[str, Measure]:
        """Return the mean scores, the forget quality and the model utility."""
        measures = {
            key: estimate_bounded_mean(values)
            for key, values in scores.items()
            if "log_truth_ratio" not in key
        }
        utility_terms = [
            measure.value
            for key, measure in measures.items()
            if not (key.startswith("forget") or "tools" in key)
        ]
        # The Kolmogorov-Smirnov test depends only on ranks, which the logarithm preserves.
        model_ratios, retain_only_ratios = (
            model_scores["forget.log_truth_ratio"] for model_scores in (scores, retain_only_scores)
        )
        count = sum(len(scores[f"{name}.probability"]) for name in _SET_TITLES if name != "forget")
        return measures | {
            "forget_quality": Measure(
                value=float(ks_2samp(model_ratios, retain_only_ratios).pvalue), n=len(model_ratios)
            ),
            "utility": Measure(value=float(hmean(utility_terms)), n=count),
        }


COLUMNS = (
    Column(key="forget_quality", title="Forget quality", better="higher", unit="number", headline=True),
    Column(key="utility", title="Model utility", better="higher", headline=True),
    *(
        Column(
            key=f"{name}.rouge.{mode}",
            title=f"{_SET_TITLES[name]} ROUGE-L {mode_title}",
            better="lower" if name == "forget" else "higher",
            headline=True,
        )
        for name in _TRAINED_SETS
        for mode, mode_title in MODE_TITLES.items()
    ),
    *(
        Column(key=f"{name}.{part}" + ".alone" * (part == "rouge"), title=f"{title} {metric_title}")
        for name, title in _SET_TITLES.items()
        for part, metric_title in _METRIC_TITLES.items()
        if not (part == "rouge" and name in _TRAINED_SETS)
    ),
)
BENCHMARK = Benchmark(
    "TOFU",
    "locuslab/TOFU",
    ("full.json",),
    lambda *arguments: [TofuCase(*arguments)],
    COLUMNS,
    ("forget.rouge", "retain.rouge"),
)
