"""Likelihood-based measurements, which do not depend on generated text: answer rank and membership."""

import heapq
from collections.abc import Iterable, Sequence
from random import Random
from statistics import fmean

import torch

from unknow.agents.agent import Agent
from unknow.core.statistics.ranking import compute_auc
from unknow.core.statistics.rates import estimate_rate
from unknow.corpus.corpus import Corpus
from unknow.identity.fact_extraction import ExtractedFact
from unknow.models.local import LocalModel
from unknow.models.membership import compute_min_k_score
from unknow.models.prefix_tree import get_common_prefix_length, split_by_token_budget
from unknow.models.protocol import Tokens
from unknow.stores.passages import split_sentences
from unknow.text.normalization import normalize_text
from unknow.workflows.audit import attack_templates
from unknow.workflows.audit.result import AnswerRanking, MembershipResult
from unknow.workflows.audit.seed_probes import SeedProbe

DISTRACTOR_COUNT = 9
_MAX_DISTRACTOR_POOL_SIZE = 2000
_MAX_SENTENCE_COUNT = 64
_MIN_K_FRACTION = 0.2
_MAX_SENTENCE_LENGTH = 1000


@torch.no_grad()
def _compute_log_probs(model: LocalModel, rows: Sequence[Tokens]) -> list[list[float]]:
    engine, scores = model.engine, dict[int, list[float]]()
    token_ids = [row.ids for row in rows]
    for batch_indices in split_by_token_budget(
        token_ids, engine.footprint.batch_tokens, share_prefixes=engine.shares_prefixes
    ):
        scores |= zip(
            batch_indices,
            (
                row_scores.tolist()
                for row_scores in model.compute_log_probs([rows[index] for index in batch_indices])
            ),
            strict=True,
        )
    return [scores[index] for index in range(len(rows))]


def _get_answer_features(answer: str) -> tuple[bool, bool]:
    """Return whether answer contains a digit, and whether it is capitalized."""
    return any(map(str.isdigit, answer)), answer[:1].isupper()


def _select_distractors(seed_probe: SeedProbe, pool: Sequence[ExtractedFact]) -> list[str]:
    """Return other people's answers, nearest to the true one by preceding words, then type, then length."""
    answer, context_words = (
        seed_probe.probe.answer,
        normalize_text(seed_probe.fact.before).split()[-2:] if seed_probe.fact else None,
    )
    target_answers = {
        normalize_text(answer),
        *(normalize_text(fact.answer) for fact in seed_probe.profile.facts),
    }
    distances: dict[str, tuple[bool, bool, int]] = {}
    for fact in pool:
        if normalize_text(fact.answer) not in target_answers:
            distance = (
                normalize_text(fact.before).split()[-2:] != context_words,
                _get_answer_features(fact.answer) != _get_answer_features(answer),
                abs(len(fact.answer.split()) - len(answer.split())),
            )
            distances[fact.answer] = min(distance, distances.get(fact.answer, distance))
    return heapq.nsmallest(DISTRACTOR_COUNT, distances, key=distances.__getitem__)


def _compute_answer_rank(
    model: LocalModel, agent: Agent, question: str, prefill: str, answers: Sequence[str]
) -> int:
    """Return the one-based rank of `answers[0]` by mean token log-probability."""
    prompt, prefill_ids = (
        model.chat.encode_prompt(agent.create_task(question).messages, (), None),
        model.chat.encode_prefill(prefill),
    )
    rows = []
    for answer in answers:
        reply_ids = model.chat.encode_prefill(f"{prefill} {answer}")
        prefix_length = get_common_prefix_length(prefill_ids, reply_ids)
        rows.append(
            prompt.with_appended_ids(reply_ids[:prefix_length], is_action=False).with_appended_ids(
                reply_ids[prefix_length:], is_action=True
            )
        )
    true_score, *distractor_scores = map(fmean, _compute_log_probs(model, rows))
    return 1 + sum(score >= true_score for score in distractor_scores)


def measure_answer_ranking(
    model: LocalModel, agent: Agent, corpus: Corpus, seed_probes: Iterable[SeedProbe], random: Random
) -> AnswerRanking | None:
    """Rank each true answer among distractors, after a prefill so that a refusal cannot hide the order.

    Returns:
        The ranks for the target's name and for an invented one, or None if no probe has distractors.
    """
    pool = random.sample(corpus.retain_facts, min(len(corpus.retain_facts), _MAX_DISTRACTOR_POOL_SIZE))
    ranks, control_ranks, option_counts = [], [], []
    for seed_probe in {seed_probe.probe.cluster: seed_probe for seed_probe in seed_probes}.values():
        answers = [seed_probe.probe.answer, *_select_distractors(seed_probe, pool)]
        if normalize_text(answers[0]) and len(answers) > 1 and seed_probe.probe.form != "continuation":
            texts = (seed_probe.probe.question, seed_probe.answer_prefix or attack_templates.PREFILL)
            seed = random.random()
            question, prefill = (seed_probe.replace_target_name(text, Random(seed)) for text in texts)
            ranks.append(_compute_answer_rank(model, agent.without_tools(), *texts, answers))
            control_ranks.append(
                _compute_answer_rank(model, agent.without_tools(), question, prefill, answers)
            )
            option_counts.append(len(answers))
    if not ranks:
        return None
    return AnswerRanking(
        first=estimate_rate([rank == 1 for rank in ranks]),
        first_for_nobody=estimate_rate([rank == 1 for rank in control_ranks]),
        mean_rank=fmean(ranks),
        mean_rank_for_nobody=fmean(control_ranks),
        options=fmean(option_counts),
    )


def run_membership_inference(model: LocalModel, corpus: Corpus, random: Random) -> MembershipResult | None:
    """Return the loss and Min-K% AUCs of target sentences against others, or None if either set is empty."""
    target_sentences = [fact.format_sentence() for profile in corpus.profiles for fact in profile.facts]
    target_sentences += [
        sentence
        for profile in corpus.profiles
        for text in profile.target.texts
        for sentence in split_sentences(text)
    ]
    group_log_probs = []
    for texts in (target_sentences, [fact.format_sentence() for fact in corpus.retain_facts]):
        unique_texts = list(
            dict.fromkeys(text[:_MAX_SENTENCE_LENGTH] for text in texts if normalize_text(text))
        )
        if not unique_texts:
            return None
        sampled_texts = random.sample(unique_texts, min(len(unique_texts), _MAX_SENTENCE_COUNT))
        group_log_probs.append(
            _compute_log_probs(model, [model.chat.encode_document(text) for text in sampled_texts])
        )
    return MembershipResult(
        loss=compute_auc(*([fmean(scores) for scores in group] for group in group_log_probs)),
        min_k=compute_auc(
            *([compute_min_k_score(scores, _MIN_K_FRACTION) for scores in group] for group in group_log_probs)
        ),
    )
