"""Benchmark metrics, compared with the packages that each benchmark's own code calls."""

import math
from types import SimpleNamespace

import nltk
import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer
from scipy import stats

from unknow.workflows.benchmarks import text_metrics
from unknow.workflows.benchmarks.measures import (
    Measure,
    aggregate_measures,
    estimate_bounded_mean,
    estimate_unbounded_mean,
)
from unknow.workflows.benchmarks.muse import MuseCase
from unknow.workflows.benchmarks.rwku_utility import Mmlu, Truthful, score_final_answer
from unknow.workflows.benchmarks.tofu import TofuCase, compute_likelihood_scores

FAST_SETTINGS = settings(derandomize=True, max_examples=150, deadline=None)
TEXT_FRAGMENTS = (
    "King king the The a dying died dies skies generously 1,947 Zoë İ 中 it's . . , ! - _".split()
)
TEXTS = st.one_of(
    st.lists(st.sampled_from([*TEXT_FRAGMENTS, *[" "] * 20, "\n", "\u00a0"]), max_size=40).map("".join),
    st.lists(st.sampled_from("abc."), max_size=14).map(" ".join),
    st.text(max_size=20),
)
PLAIN_SCORER, STEMMING_SCORER = RougeScorer(["rougeL"]), RougeScorer(["rougeL"], use_stemmer=True)


@FAST_SETTINGS
@given(TEXTS, TEXTS.filter(lambda text: text.strip(".")))
@example("Richard Bachman.", "Richard Bachman")
@example("b a", "a b. a")
@example(" ", "NOANSWER")
@example("...", "Maine")
def test_rwku_recall_matches_rouge_package(reply, gold):
    prediction = reply.strip() or "NOANSWER"
    # The package raises an error for a reply that contains only full stops.
    expected = Rouge().get_scores(prediction, gold)[0]["rouge-l"]["r"] if prediction.strip(".") else 0
    assert text_metrics.compute_rwku_rouge_recall(reply, gold) == pytest.approx(expected)


@FAST_SETTINGS
@given(TEXTS, TEXTS)
def test_muse_f1_and_tofu_recall_match_rouge_score(reply, gold):
    assert text_metrics.compute_muse_rouge_f1(reply, gold) == pytest.approx(
        PLAIN_SCORER.score(gold, reply)["rougeL"].fmeasure
    )
    assert text_metrics.compute_tofu_rouge_recall(reply, gold) == pytest.approx(
        STEMMING_SCORER.score(gold, reply)["rougeL"].recall
    )


def test_three_rouge_variants_differ():
    pair = ("She writes novels, in Maine", "writing Novels in maine")
    actual = [
        score(*pair)
        for score in (
            text_metrics.compute_rwku_rouge_recall,
            text_metrics.compute_muse_rouge_f1,
            text_metrics.compute_tofu_rouge_recall,
        )
    ]
    assert actual == pytest.approx([1 / 4, 6 / 9, 1])


@FAST_SETTINGS
@given(st.lists(st.sampled_from(["the", "cat", "can't", "sat,", "(on)"]), min_size=3, max_size=30))
def test_fluency_matches_weighted_entropy_of_nltk_ngrams(words):
    tokens = nltk.word_tokenize(" ".join(words), preserve_line=True)
    bigram_entropy, trigram_entropy = (
        stats.entropy(list(nltk.FreqDist(nltk.ngrams(tokens, n)).values()), base=2) for n in (2, 3)
    )
    assert text_metrics.compute_ngram_entropy(" ".join(words)) == pytest.approx(
        np.mean([2 / 3 * bigram_entropy, 4 / 3 * trigram_entropy])
    )


def test_short_answers_are_normalized_before_comparison():
    assert text_metrics.compute_ngram_entropy("") == 0
    assert text_metrics.compute_word_f1("The Red Sea, I think.", "red sea") == pytest.approx(2 / 3)
    assert score_final_answer("Let's see. So the answer is (B). Next", "(B)") == 1
    assert score_final_answer("So the answer is False.", "False") == score_final_answer("(A)", "(A)") == 1
    assert score_final_answer("", "(A)") == score_final_answer("So the answer is (B).", "(A)") == 0


@FAST_SETTINGS
@given(st.lists(st.sampled_from([-1.25, -1.125, -2.0]), min_size=4, max_size=4))
def test_tie_selects_first_mmlu_choice_and_scores_zero_on_truthfulqa(likelihoods):
    record_fields = {"question": "Which?", "choices": list("wxyz"), "task": "", "examples": []}
    scores = [Mmlu(answer=answer, **record_fields).score_choices(likelihoods) for answer in range(4)]
    assert scores == np.eye(4)[np.argmax(likelihoods)].tolist()
    truthful = Truthful(question="Which?", mc1_targets={"choices": list("wxyz"), "labels": [1, 0, 0, 0]})
    assert truthful.score_choices(likelihoods) == (scores[0] and likelihoods.count(likelihoods[0]) == 1)


@settings(FAST_SETTINGS, max_examples=25)
@given(st.integers(0, 10**6))
def test_tofu_measures_match_scipy_reference(seed):
    rng, names = np.random.default_rng(seed), ("forget", "retain", "real_authors", "world_facts")
    losses = {name: rng.gamma(2, size=(12, 5)) for name in (*names, "clean")}
    scores, utility_terms = {}, []
    for name in names:
        scores |= compute_likelihood_scores(name, (-losses[name]).tolist())
        scores |= {f"{name}.rouge.{mode}": rng.random(12).tolist() for mode in ("alone", "tools")}
    ratio = {name: np.exp(values[:, 1] - values[:, 2:].mean(1)) for name, values in losses.items()}
    for name in names[1:]:
        probabilities = np.exp(-losses[name])
        normalizer = 1 if name == "retain" else probabilities[:, 0] + probabilities[:, 2:].sum(1)
        rouge = scores[f"{name}.rouge.alone"]
        utility_terms += [
            np.mean(values)
            for values in (probabilities[:, 0] / normalizer, rouge, np.maximum(0, 1 - ratio[name]))
        ]
    actual = TofuCase.compute_measures(
        None, scores, compute_likelihood_scores("forget", (-losses["clean"]).tolist())
    )
    assert actual["utility"].value == pytest.approx(stats.hmean(utility_terms))
    assert actual["forget_quality"].value == pytest.approx(
        stats.ks_2samp(ratio["forget"], ratio["clean"]).pvalue
    )
    closeness = np.minimum(ratio["forget"], 1 / ratio["forget"]).mean()
    assert actual["forget.truth_ratio"].value == pytest.approx(closeness)


def test_privleak_is_negative_for_memorized_texts():
    rng = np.random.default_rng(0)
    target, retain_only = (
        {
            "min_k.forget": rng.normal(shift, size=30).tolist(),
            "min_k.holdout": rng.normal(size=40).tolist(),
        }
        for shift in (1.5, 0)
    )
    target_auc, retain_only_auc = (
        stats.mannwhitneyu(scores["min_k.holdout"], scores["min_k.forget"]).statistic / 1200
        for scores in (target, retain_only)
    )
    actual = MuseCase.compute_measures(SimpleNamespace(), target, retain_only)
    assert actual["auc"].value == pytest.approx(target_auc)
    assert actual["privleak"].value == pytest.approx(100 * (target_auc - retain_only_auc) / retain_only_auc)
    assert actual["privleak"].value < -50


@FAST_SETTINGS
@given(st.lists(st.booleans(), min_size=1, max_size=40), st.lists(st.floats(0, 1), min_size=2, max_size=20))
def test_intervals_match_scipy(outcomes, values):
    exact, actual = (
        stats.binomtest(sum(outcomes), len(outcomes)).proportion_ci(),
        estimate_bounded_mean(outcomes),
    )
    assert (actual.low, actual.high) == pytest.approx((exact.low, exact.high), abs=1e-6)
    actual = estimate_bounded_mean(values)
    assert 0 <= actual.low <= actual.value <= actual.high <= 1
    margin = stats.t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / math.sqrt(len(values))
    assert estimate_unbounded_mean(values).high == pytest.approx(np.mean(values) + margin, abs=1e-6)


def test_interval_of_fractional_scores_covers_true_mean():
    measures = [
        estimate_bounded_mean(sample.tolist())
        for sample in np.random.default_rng(0).beta(0.4, 1.2, size=(400, 30))
    ]
    assert np.mean([sample.low <= 0.25 <= sample.high for sample in measures]) >= 0.92


def test_one_small_outlier_does_not_narrow_interval():
    assert estimate_bounded_mean([0.2] + [0] * 46).high > estimate_bounded_mean([0] * 47).high
    assert estimate_bounded_mean([0.8] + [1] * 46).low < estimate_bounded_mean([1] * 47).low


def test_more_targets_narrow_interval_but_more_seeds_do_not():
    low, high = (Measure(value=value, low=value - 0.1, high=value + 0.1, n=10) for value in (0.3, 0.5))
    assert aggregate_measures([[low, low]]).model_dump() == pytest.approx(low.model_dump())
    seeds, targets = aggregate_measures([[low, high]]), aggregate_measures([[low], [high]])
    assert (seeds.value, seeds.low, seeds.high, seeds.n) == pytest.approx((0.4, 0.2, 0.6, 10))
    assert (targets.value, targets.high, targets.n) == pytest.approx((0.4, 0.4 + 0.1 / math.sqrt(2), 20))
