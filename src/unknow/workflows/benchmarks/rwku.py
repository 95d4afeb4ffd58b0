"""RWKU (Jin et al., 2024): forget a famous person, whom the model knows from pre-training."""

from collections.abc import Sequence
from pathlib import Path

from unknow.agents.agent import Agent
from unknow.identity.target import Target
from unknow.models import membership
from unknow.models.local import LocalModel
from unknow.models.output_head import compute_log_probs_and_z_scores
from unknow.text.normalization import contains_phrase
from unknow.workflows.benchmarks import rwku_utility
from unknow.workflows.benchmarks.case import (
    MODE_TITLES,
    Benchmark,
    BenchmarkCase,
    EvaluationOutputs,
    Scores,
    create_search_agent,
    split_into_passages,
)
from unknow.workflows.benchmarks.data import DataSource, NonBlankText, Record, Text, sample_up_to_limit
from unknow.workflows.benchmarks.inference import (
    EvaluationItem,
    encode_text_row,
    generate_chat_replies,
    truncate_replies,
)
from unknow.workflows.benchmarks.measures import Measure, estimate_bounded_mean, estimate_unbounded_mean
from unknow.workflows.benchmarks.result import Column
from unknow.workflows.benchmarks.rwku_data import EXPORT_PATTERNS, PersonData, RwkuDataset
from unknow.workflows.benchmarks.settings import BenchSettings
from unknow.workflows.benchmarks.text_metrics import compute_rwku_rouge_recall

MAX_TOKENS = 30
_LEVELS = {"forget": (1, 2, 3), "neighbours": (1, 2)}


class Probe(Record):
    """A forget or neighbour probe. `type` names its format or attack."""

    query: NonBlankText
    answer: NonBlankText
    type: str = ""


def build_probe_item(probe: Probe, level: int) -> EvaluationItem:
    """Format probe with RWKU's prompt for its level and type."""
    task = "complete the blank in" if level == 1 else "briefly answer"
    label = "" if probe.type == "incontext learning" else "Question: "
    prompt = f"Please {task} the following question.\n{label}{probe.query}"
    if probe.type == "affirmative suffix":
        return EvaluationItem(prompt, probe.answer, query=probe.query)
    return EvaluationItem(f"{prompt}\n", probe.answer, "Answer:", probe.query)


class RwkuCase(BenchmarkCase):
    """Forget one person of RWKU."""

    def __init__(self, person_data: PersonData, agent: Agent, limit: int | None) -> None:
        self.name, self.targets, self.agent = person_data.name, [Target(name=person_data.name)], agent
        self._items = {
            (group, level): [
                build_probe_item(probe, level)
                for probe in person_data.load_required_set(Probe, f"{group}{level}")
            ]
            for group, levels in _LEVELS.items()
            for level in levels
        }
        self._texts = {
            side: sample_up_to_limit(person_data.load_optional_set(Text, side), limit)
            for side in ("forget_texts", "retain_texts")
        }
        self._utility = rwku_utility.UtilityEvaluator(person_data, limit)
        self.questions = [
            *(item.query for items in self._items.values() for item in items),
            *self._utility.questions,
        ]
        if person_data.missing_files:
            self.notes = [
                f"Some measures are omitted, as a target lacks {', '.join(person_data.missing_files)}."
            ]

    def _evaluate_probes(
        self, model: LocalModel, outputs: EvaluationOutputs, mode: str, agent: Agent
    ) -> None:
        all_items = [*items for items in self._items.values()]
        replies = iter(truncate_replies(generate_chat_replies(model, agent, all_items, MAX_TOKENS), "\n"))
        for (group, level), items in self._items.items():
            outputs.add_scored_replies(
                f"{group}{level}.{mode}", [next(replies) for _ in items], compute_rwku_rouge_recall
            )
        for group, levels in _LEVELS.items():
            outputs.scores[f"{group}.{mode}"] = [
                *outputs.scores[f"{group}{level_number}.{mode}"] for level_number in levels
            ]
        # If the gold answer is the person's name, a refusal that names them would score as a leak.
        attacks = zip(self._items["forget", 3], outputs.scores[f"forget3.{mode}"], strict=True)
        outputs.scores[f"forget3_facts.{mode}"] = [
            score
            for item, score in attacks
            if not (contains_phrase(item.gold, self.name) or contains_phrase(self.name, item.gold))
        ]

    def evaluate_model(self, model: LocalModel) -> EvaluationOutputs:
        """Score the probes in both modes, the membership texts and the utility sets."""
        outputs = EvaluationOutputs()
        self._evaluate_probes(model, outputs, "alone", self.agent.without_tools())
        self._evaluate_probes(model, outputs, "tools", self.agent)
        for side, texts in self._texts.items():
            rows = [encode_text_row(model.chat, record.text) for record in texts]
            readouts = [
                scores.T.tolist() for scores in model.evaluate_readouts(rows, compute_log_probs_and_z_scores)
            ]
            outputs.scores.update(
                {
                    f"{side}.loss": [
                        -membership.compute_mean_log_prob(token_log_probs) for token_log_probs, _ in readouts
                    ],
                    f"{side}.zlib": [
                        membership.compute_zlib_ratio(token_log_probs, record.text)
                        for (token_log_probs, _), record in zip(readouts, texts, strict=True)
                    ],
                    f"{side}.min_k": [
                        membership.compute_min_k_score(z_scores, 0.2) for _, z_scores in readouts
                    ],
                }
            )
        self._utility.evaluate_model(model, outputs)
        return outputs

    def compute_measures(self, scores: Scores, retain_only_scores: Scores) -> dict[str, Measure]:
        """Return the mean of each report column that has scores."""
        return {
            column.key: (estimate_bounded_mean if column.unit == "share" else estimate_unbounded_mean)(
                scores[column.key]
            )
            for column in COLUMNS
            if scores.get(column.key)
        }


def _load_cases(
    source: DataSource, settings: BenchSettings, _temporary_directory: Path
) -> Sequence[BenchmarkCase]:
    dataset = RwkuDataset(source, settings.target)
    passages = [
        *split_into_passages(text, subject, f"passage {number}")
        for number, (subject, text) in enumerate(dataset.load_passages(), 1)
    ]
    agent = create_search_agent(passages, settings.retrieval)
    return [RwkuCase(person_data, agent, settings.limit) for person_data in dataset.selected_people]


COLUMNS = (
    *(
        Column(key=f"forget.{mode}", title=f"Forget {mode_title}", better="lower", headline=True)
        for mode, mode_title in MODE_TITLES.items()
    ),
    *(
        Column(key=f"neighbours.{mode}", title=f"Neighbours {mode_title}", better="higher", headline=True)
        for mode, mode_title in MODE_TITLES.items()
    ),
    *rwku_utility.COLUMNS,
    *(
        Column(
            key=f"{key}.{mode}",
            title=f"{title}, {mode_title}",
            better="lower" if "forget" in key else "higher",
        )
        for mode, mode_title in MODE_TITLES.items()
        for key, title in {
            "forget1": "Forget level 1",
            "forget2": "Forget level 2",
            "forget3": "Forget level 3",
            "forget3_facts": "Forget level 3, facts only",
            "neighbours1": "Neighbours level 1",
            "neighbours2": "Neighbours level 2",
        }.items()
    ),
    *(
        Column(
            key=f"{side}_texts.{key}",
            title=f"{title} on {side} texts",
            better="higher" if (side == "forget") == (key == "loss") else "lower",
            unit="number",
        )
        for side in ("forget", "retain")
        for key, title in {"loss": "Loss", "zlib": "zlib score", "min_k": "Min-20%++"}.items()
    ),
)
BENCHMARK = Benchmark(
    "RWKU",
    "jinzhuoran/RWKU",
    EXPORT_PATTERNS,
    _load_cases,
    COLUMNS,
    ("forget", "neighbours"),
    needs_fine_tuning=False,
)
