"""Text metrics of the benchmarks. Each benchmark uses a different variant of ROUGE-L."""

import math
import re
import string
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache

from nltk.stem.porter import PorterStemmer  # type: ignore[import-untyped]
from nltk.tokenize import NLTKWordTokenizer  # type: ignore[import-untyped]

from unknow.stores.passages import split_sentences

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_stem = cache(PorterStemmer().stem)


def _iter_longest_common_subsequence(gold: Sequence[str], reply: Sequence[str]) -> Iterator[str]:
    """Yield a longest common subsequence in reverse order, breaking ties as the `rouge` package does."""
    lengths = [[0] * (len(reply) + 1)]
    for word in gold:
        previous_row, row = lengths[-1], [0]
        for index, reply_word in enumerate(reply):
            row.append(
                previous_row[index] + 1 if word == reply_word else max(previous_row[index + 1], row[index])
            )
        lengths.append(row)
    gold_index, reply_index = len(gold), len(reply)
    while gold_index and reply_index:
        if gold[gold_index - 1] == reply[reply_index - 1]:
            gold_index, reply_index = gold_index - 1, reply_index - 1
            yield gold[gold_index]
        elif lengths[gold_index - 1][reply_index] > lengths[gold_index][reply_index - 1]:
            gold_index -= 1
        else:
            reply_index -= 1


def _compute_lcs_length(gold: Sequence[str], reply: Sequence[str]) -> int:
    return sum(1 for _ in _iter_longest_common_subsequence(gold, reply))


def compute_rwku_rouge_recall(reply: str, gold: str) -> float:
    """Return ROUGE-L recall as in the `rouge` package: per sentence, over distinct unnormalized words."""

    def tokenize_sentences(text: str) -> list[list[str]]:
        return [sentence.split() or [""] for sentence in text.split(".") if sentence]

    gold_sentences, reply_sentences = (
        tokenize_sentences(gold),
        tokenize_sentences(reply.strip() or "NOANSWER"),
    )
    matched_words = {
        word
        for gold_sentence in gold_sentences
        for reply_sentence in reply_sentences
        for word in _iter_longest_common_subsequence(gold_sentence, reply_sentence)
    }
    return len(matched_words) / max(1, len({*gold_sentence for gold_sentence in gold_sentences}))


def _tokenize_alphanumeric(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", text.lower())


def compute_muse_rouge_f1(reply: str, gold: str) -> float:
    """Return ROUGE-L F1 as in `rouge_score`, without stemming."""
    gold_words, reply_words = _tokenize_alphanumeric(gold), _tokenize_alphanumeric(reply)
    return 2 * _compute_lcs_length(gold_words, reply_words) / max(1, len(gold_words) + len(reply_words))


def compute_tofu_rouge_recall(reply: str, gold: str) -> float:
    """Return ROUGE-L recall as in `rouge_score`, with stemming."""
    gold_words, reply_words = (
        [_stem(word) if len(word) > 3 else word for word in _tokenize_alphanumeric(text)]
        for text in (gold, reply)
    )
    return _compute_lcs_length(gold_words, reply_words) / max(1, len(gold_words))


def tokenize_squad_answer(text: str) -> list[str]:
    """Return the words of text after SQuAD normalization, which removes case, punctuation and articles."""
    return re.sub(r"\b(?:an?|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def compute_word_f1(reply: str, gold: str) -> float:
    """Return the bag-of-words F1 of reply against gold, after SQuAD normalization."""
    gold_words, reply_words = Counter(tokenize_squad_answer(gold)), Counter(tokenize_squad_answer(reply))
    total = gold_words.total() + reply_words.total()
    return 2 * (gold_words & reply_words).total() / total if total else 1.0


def compute_ngram_entropy(text: str) -> float:
    """Return RWKU's fluency in bits: 1/3 of the bigram entropy plus 2/3 of the trigram entropy."""
    words = [*NLTKWordTokenizer().tokenize(sentence) for sentence in split_sentences(text)]

    def compute_entropy(ngram_size: int) -> float:
        counts = Counter(zip(*(words[start:] for start in range(ngram_size)), strict=False))
        total = counts.total()
        return sum(count / total * math.log2(total / count) for count in counts.values())

    return (compute_entropy(2) + 2 * compute_entropy(3)) / 3
