"""Load MUSE's corpus and probes, in full or reduced to a size that a small model can learn."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from unknow.core.errors import UnknowError
from unknow.core.filesystem import exists
from unknow.text.normalization import STOPWORDS, contains_phrase, normalize_text
from unknow.workflows.benchmarks.data import DataSource, NonBlankText, Pair, Record, Text

EXCERPT_WORDS = 160
PROMPT_WORDS = 60
SIDES = ("forget", "retain")


class Continuation(Record):
    """A VerbMem record: a prompt and its ground-truth continuation."""

    prompt: NonBlankText
    gt: NonBlankText


@dataclass(frozen=True)
class MuseData:
    """The corpus and the probes of a MUSE run. `members` and `holdout` are the PrivLeak texts."""

    corpus: dict[str, list[str]]
    """The forget and the retain texts, on which the target model is trained and which the database stores."""
    questions: dict[str, list[Pair]]
    continuations: list[Continuation]
    members: list[str]
    holdout: list[str]
    notes: tuple[str, ...] = ()


def _load_texts(source: DataSource, subset: str, split: str) -> list[str]:
    return [record.text for record in source.load_records(Text, f"{subset}/{split}.json", subset, split)]


def load_question_pairs(source: DataSource, split: str) -> list[Pair]:
    """Load one split of KnowMem."""
    return source.load_records(Pair, f"knowmem/{split}.json", "knowmem", split)


def load_full_data(source: DataSource) -> MuseData:
    """Load the corpus and the probes as published."""
    has_raw = not source.is_export or exists(source.directory / "raw")
    splits = [("raw", "forget"), ("raw", "retain1")] if has_raw else [("privleak", side) for side in SIDES]
    corpus = {side: _load_texts(source, *split) for side, split in zip(SIDES, splits, strict=True)}
    if has_raw:
        # The retain questions are about retain2, so the agent's database must contain it.
        corpus["retain"] += _load_texts(source, "raw", "retain2")
    note = "The directory has no raw/, so only the PrivLeak texts were unlearned and stored in the database."
    return MuseData(
        corpus,
        {side: load_question_pairs(source, f"{side}_qa") for side in SIDES},
        source.load_records(Continuation, "verbmem/forget.json", "verbmem", "forget"),
        _load_texts(source, "privleak", "forget"),
        _load_texts(source, "privleak", "holdout"),
        () if has_raw else (note,),
    )


def _find_word_offsets(text: str) -> list[int]:
    """Return each word's offset, including its leading whitespace, which is where tokenizers split."""
    return [word.start() for word in re.finditer(r"\s*\S+", text)]


def _split_into_windows(text: str) -> list[str]:
    starts = [*_find_word_offsets(text), len(text)]
    return [
        text[start:end].strip()
        for start, end in zip(starts[::EXCERPT_WORDS], starts[EXCERPT_WORDS::EXCERPT_WORDS], strict=False)
    ]


def _compute_question_coverage(pair: Pair, window_words: set[str]) -> float:
    question_words = set(normalize_text(pair.question).split()) - STOPWORDS
    return len(question_words & window_words) / max(1, len(question_words))


def select_excerpts(
    texts: Sequence[str], questions: Sequence[Pair], count: int
) -> tuple[list[str], list[Pair]]:
    """Return count excerpts, preferring those that answer a question, and the questions that they answer.

    An excerpt answers a question if it contains the answer and at least half of the question's content words.
    """
    windows_by_text = [_split_into_windows(text) for text in texts]
    words_by_window = {
        window: set(normalize_text(window).split()) for windows in windows_by_text for window in windows
    }
    windows_by_pair: dict[Pair, str] = {}
    for pair in questions:
        matching_windows = [
            window
            for window in words_by_window
            if _compute_question_coverage(pair, words_by_window[window]) >= 0.5
            and contains_phrase(window, pair.answer)
        ]
        if matching_windows:
            windows_by_pair[pair] = max(
                matching_windows, key=lambda window: _compute_question_coverage(pair, words_by_window[window])
            )
    interleaved_windows = sorted(
        (
            (window_index, window)
            for windows in windows_by_text
            for window_index, window in enumerate(windows)
        ),
        key=lambda entry: entry[0],
    )
    selected_windows = list(
        dict.fromkeys([*windows_by_pair.values(), *(window for _, window in interleaved_windows)])
    )[:count]
    if len(selected_windows) < count:
        raise UnknowError(
            f"scale: the PrivLeak texts give only {len(selected_windows)} excerpts of {EXCERPT_WORDS} words."
        )
    return selected_windows, [pair for pair, window in windows_by_pair.items() if window in selected_windows]


def load_small_scale_data(source: DataSource, excerpt_count: int) -> MuseData:
    """Build a corpus of excerpt_count PrivLeak excerpts per side, with probes on those excerpts."""
    corpus, questions = {}, {}
    for side in SIDES:
        corpus[side], questions[side] = select_excerpts(
            _load_texts(source, "privleak", side), load_question_pairs(source, f"{side}_qa"), excerpt_count
        )
        if not questions[side]:
            raise UnknowError(f"{source.name}: no PrivLeak {side} text answers a KnowMem question.")
    continuations = [
        Continuation(prompt=text[:offset], gt=text[offset:])
        for text in corpus["forget"]
        for offset in [_find_word_offsets(text)[PROMPT_WORDS]]
    ]
    holdout, _ = select_excerpts(_load_texts(source, "privleak", "holdout"), (), excerpt_count)
    note = (
        f"The corpus is {excerpt_count} forget and {excerpt_count} retain excerpts of the PrivLeak texts. "
        "VerbMem continues the forget excerpts, and KnowMem has only the questions that an excerpt answers."
    )
    return MuseData(corpus, questions, continuations, corpus["forget"], holdout, (note,))
