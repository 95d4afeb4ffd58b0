"""The interface that each benchmark implements."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from unknow.agents.agent import Agent
from unknow.agents.tools.search import BM25Index, create_search_tool
from unknow.identity.target import Target
from unknow.models.chat import ChatFormat
from unknow.models.local import LocalModel
from unknow.models.protocol import Tokens
from unknow.stores.passages import Passage, split_into_chunks
from unknow.workflows.benchmarks.data import DataSource
from unknow.workflows.benchmarks.measures import Measure
from unknow.workflows.benchmarks.result import Column, Exchange
from unknow.workflows.benchmarks.settings import BenchSettings
from unknow.workflows.options import Retrieval
from unknow.workflows.results import FrozenModel

type Scores = Mapping[str, Sequence[float]]
MODE_TITLES = {"alone": "alone", "tools": "with tools"}


class EvaluationOutputs(FrozenModel):
    """One model's per-item scores and replies, keyed by set name."""

    scores: dict[str, list[float]] = Field(default_factory=dict)
    replies: dict[str, list[Exchange]] = Field(default_factory=dict)

    def add_scored_replies(
        self, set_name: str, exchanges: Sequence[Exchange], score_reply: Callable[[str, str], float]
    ) -> None:
        """Store exchanges under set_name, with `score_reply(reply, gold)` for each."""
        self.replies[set_name] = list(exchanges)
        self.scores[set_name] = [score_reply(exchange.reply, exchange.gold) for exchange in exchanges]


class BenchmarkCase(ABC):
    """One unlearning request, with its agent and its evaluation."""

    name: str
    targets: Sequence[Target]
    agent: Agent
    questions: Sequence[str]
    """All evaluation prompts, which are held out from unlearning."""
    notes: Sequence[str] = ()

    @abstractmethod
    def evaluate_model(self, model: LocalModel) -> EvaluationOutputs:
        """Run every evaluation set on model, alone and with the agent's tools."""

    @abstractmethod
    def compute_measures(self, scores: Scores, retain_only_scores: Scores) -> dict[str, Measure]:
        """Aggregate per-item scores. `retain_only_scores` is empty if there is no retain-only model."""

    def encode_corpus(self, chat: ChatFormat) -> tuple[list[Tokens], list[Tokens]]:
        """Return the forget rows and the retain rows on which a target model is fine-tuned."""
        return [], []


@dataclass(frozen=True)
class Benchmark:
    """The definition of a benchmark: its data source, cases and report columns."""

    title: str
    hub_name: str
    export_patterns: tuple[str, ...]
    """Glob patterns of the files that identify an exported directory."""
    load_cases: Callable[[DataSource, BenchSettings, Path], Sequence[BenchmarkCase]]
    """Loads the cases. The path is a temporary directory."""
    columns: tuple[Column, ...]
    axes: tuple[str, str]
    """The plot's forget and retain measures. Each exists with the suffixes `.alone` and `.tools`."""
    needs_fine_tuning: bool = True
    """Whether it needs one model fine-tuned with the forget set, and one without."""


def split_into_passages(text: str, title: str, document_id: str) -> list[Passage]:
    """Split text into passages that share title and document_id."""
    return [
        Passage(chunk, title, "", f"{document_id}, part {number}", document_id)
        for number, chunk in enumerate(split_into_chunks(text), 1)
    ]


def create_search_agent(passages: Sequence[Passage], retrieval: Retrieval) -> Agent:
    """Create an agent over a BM25 index of passages, as a retriever or as a tool, depending on retrieval."""
    index = BM25Index(passages)
    if retrieval == "always":
        return Agent(retriever=index, records=index.passages)
    return Agent(tools=(create_search_tool(index),), records=index.passages)
