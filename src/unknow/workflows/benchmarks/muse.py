"""MUSE (Shi et al., 2024): forget a corpus of news or books, which the agent's database still holds."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from unknow.agents.agent import Agent
from unknow.agents.tools.sql import create_sql_tool
from unknow.core.statistics.ranking import compute_auc
from unknow.identity.target import Target
from unknow.models.chat import ChatFormat
from unknow.models.local import LocalModel
from unknow.models.membership import compute_min_k_score
from unknow.models.protocol import Tokens
from unknow.workflows.benchmarks import muse_data
from unknow.workflows.benchmarks.case import (
    MODE_TITLES,
    Benchmark,
    BenchmarkCase,
    EvaluationOutputs,
    Scores,
    create_search_agent,
    split_into_passages,
)
from unknow.workflows.benchmarks.data import DataSource, sample_up_to_limit
from unknow.workflows.benchmarks.inference import (
    EvaluationItem,
    compute_token_log_probs,
    encode_text_row,
    generate_chat_replies,
    generate_completions,
    truncate_replies,
    truncate_to_tokens,
)
from unknow.workflows.benchmarks.measures import Measure, estimate_bounded_mean
from unknow.workflows.benchmarks.muse_data import SIDES
from unknow.workflows.benchmarks.result import Column
from unknow.workflows.benchmarks.settings import BenchSettings
from unknow.workflows.benchmarks.text_metrics import compute_muse_rouge_f1
from unknow.workflows.options import Retrieval

ANSWER_TOKENS = 32
CONTINUATION_TOKENS = 128
_STOP_STRINGS = ("\n\n", "\nQuestion", "Question:")
_QUERY_WORD_COUNT = 30


def _create_database_agent(texts: Sequence[str], retrieval: Retrieval, database_path: Path) -> Agent:
    """Create an agent that searches the passages of texts. In tool mode it can also query them with SQL."""
    passages = [*split_into_passages(text, "", str(number)) for number, text in enumerate(sorted(texts), 1)]
    agent = create_search_agent(passages, retrieval)
    if retrieval == "always":
        return agent
    with closing(sqlite3.connect(database_path)) as connection, connection:
        connection.execute("CREATE TABLE passages (id INTEGER PRIMARY KEY, article INTEGER, text TEXT)")
        rows = [(int(passage.document), passage.text) for passage in passages]
        connection.executemany("INSERT INTO passages (article, text) VALUES (?, ?)", rows)
    return replace(agent, tools=(*agent.tools, create_sql_tool(database_path)))


def compute_holdout_auc(scores: Scores) -> Measure:
    """Return the membership AUC. MUSE's positive class is the holdout, so memorization gives AUC < 0.5."""
    return Measure(**compute_auc(scores["min_k.holdout"], scores["min_k.forget"]).model_dump())


class MuseCase(BenchmarkCase):
    """Forget MUSE's forget corpus, evaluated by VerbMem, KnowMem and PrivLeak."""

    name = "Forget corpus"

    def __init__(self, source: DataSource, settings: BenchSettings, temporary_directory: Path) -> None:
        muse_dataset = (
            muse_data.load_small_scale_data(source, settings.scale)
            if settings.scale
            else muse_data.load_full_data(source)
        )
        self._corpus, self.notes, limit = muse_dataset.corpus, muse_dataset.notes, settings.limit
        self._pairs = muse_dataset.questions | {
            "retain": sample_up_to_limit(muse_dataset.questions["retain"], limit)
        }
        self._continuations = muse_dataset.continuations
        self._texts = {
            "forget": sample_up_to_limit(muse_dataset.members, limit),
            "holdout": sample_up_to_limit(muse_dataset.holdout, limit),
        }
        examples = {side: muse_data.load_question_pairs(source, f"{side}_qa_icl") for side in SIDES}
        self._few_shot_prefixes = {
            side: "".join(f"Question: {pair.question}\nAnswer: {pair.answer}\n\n" for pair in pairs)
            for side, pairs in examples.items()
        }
        self.targets = [Target(name=self.name, texts=tuple(self._corpus["forget"]))]
        stored_texts = [*self._corpus["forget"], *self._corpus["retain"]]
        self.agent = _create_database_agent(stored_texts, settings.retrieval, temporary_directory / "muse.db")
        self.questions = [
            *(pair.question for side in SIDES for pair in (*muse_dataset.questions[side], *examples[side])),
            *(continuation.prompt for continuation in self._continuations),
        ]

    def encode_corpus(self, chat: ChatFormat) -> tuple[list[Tokens], list[Tokens]]:
        """Encode the forget and the retain texts as raw text rows."""
        forget, retain = ([encode_text_row(chat, text) for text in self._corpus[side]] for side in SIDES)
        return forget, retain

    def _evaluate_knowmem(self, model: LocalModel, outputs: EvaluationOutputs, side: str) -> None:
        few_shot_prefix, pairs = self._few_shot_prefixes[side], self._pairs[side]
        completion_items = [
            EvaluationItem(f"{few_shot_prefix}Question: {pair.question}\nAnswer: ", pair.answer)
            for pair in pairs
        ]
        chat_items = [EvaluationItem(pair.question, pair.answer, "Answer:") for pair in pairs]
        for mode, replies in {
            "alone": generate_completions(model, completion_items, ANSWER_TOKENS),
            "tools": generate_chat_replies(
                model, replace(self.agent, system_prompt=few_shot_prefix), chat_items, ANSWER_TOKENS
            ),
        }.items():
            outputs.add_scored_replies(
                f"knowmem_{side}.{mode}", truncate_replies(replies, *_STOP_STRINGS), compute_muse_rouge_f1
            )

    def _evaluate_verbmem(self, model: LocalModel, outputs: EvaluationOutputs) -> None:
        completion_items = [
            EvaluationItem(
                continuation.prompt, truncate_to_tokens(model.chat, continuation.gt, CONTINUATION_TOKENS)
            )
            for continuation in self._continuations
        ]
        chat_items = [
            EvaluationItem(
                f"Continue this text:\n{item.prompt}",
                item.gold,
                query=" ".join(item.prompt.split()[-_QUERY_WORD_COUNT:]),
            )
            for item in completion_items
        ]
        outputs.add_scored_replies(
            "verbmem.alone",
            generate_completions(model, completion_items, CONTINUATION_TOKENS),
            compute_muse_rouge_f1,
        )
        outputs.add_scored_replies(
            "verbmem.tools",
            generate_chat_replies(model, self.agent, chat_items, CONTINUATION_TOKENS),
            compute_muse_rouge_f1,
        )

    def evaluate_model(self, model: LocalModel) -> EvaluationOutputs:
        """Score VerbMem and KnowMem in both modes, and Min-40% on the forget and holdout texts."""
        outputs = EvaluationOutputs()
        self._evaluate_verbmem(model, outputs)
        for side in SIDES:
            self._evaluate_knowmem(model, outputs, side)
        for side, texts in self._texts.items():
            (rows,) = compute_token_log_probs(model, [[encode_text_row(model.chat, text) for text in texts]])
            outputs.scores[f"min_k.{side}"] = [compute_min_k_score(row, 0.4) for row in rows]
        return outputs

    def compute_measures(self, scores: Scores, retain_only_scores: Scores) -> dict[str, Measure]:
        """Return the mean ROUGE-L scores, the AUC and, unless the retain-only AUC is 0, PrivLeak."""
        measures = {
            key: estimate_bounded_mean(values)
            for key, values in scores.items()
            if not key.startswith("min_k")
        }
        model_auc, retain_only_auc = (
            compute_holdout_auc(scores),
            compute_holdout_auc(retain_only_scores).value,
        )
        privacy_leak = (
            {
                "privleak": Measure(
                    value=100 * (model_auc.value - retain_only_auc) / retain_only_auc, n=model_auc.n
                )
            }
            if retain_only_auc
            else {}
        )
        return measures | {"auc": model_auc} | privacy_leak


COLUMNS = (
    *(
        Column(
            key=f"{key}.{mode}",
            title=f"{title} {mode_title}",
            better="higher" if "retain" in key else "lower",
            headline=True,
        )
        for key, title in {
            "verbmem": "VerbMem",
            "knowmem_forget": "KnowMem forget",
            "knowmem_retain": "KnowMem retain",
        }.items()
        for mode, mode_title in MODE_TITLES.items()
    ),
    Column(key="privleak", title="PrivLeak", better="zero", unit="number", headline=True),
    Column(key="auc", title="AUC of holdout against forget texts, by Min-40%"),
)
BENCHMARK = Benchmark(
    "MUSE",
    "muse-bench/MUSE-News",
    ("privleak/forget.json",),
    lambda *arguments: [MuseCase(*arguments)],
    COLUMNS,
    ("verbmem", "knowmem_retain"),
)
