"""Benchmark replies and likelihoods, compared with plain transformers."""

import zlib

import numpy as np
import pytest
import torch
from tiny_models import create_byte_tokenizer, create_tiny_model, create_tiny_network, script_model_turns

from unknow import UnknowError
from unknow.agents.agent import Agent
from unknow.models import membership
from unknow.models.output_head import compute_log_probs_and_z_scores
from unknow.workflows.benchmarks.case import create_search_agent, split_into_passages
from unknow.workflows.benchmarks.inference import (
    EvaluationItem,
    encode_text_row,
    generate_chat_replies,
    generate_completions,
    truncate_replies,
)
from unknow.workflows.benchmarks.rwku import Probe, build_probe_item

BRIEF_ANSWER_INSTRUCTION = "Please briefly answer the following question.\n"


def generate_with_transformers(text, max_new_tokens):
    tokenizer = create_byte_tokenizer()
    ids = torch.tensor([tokenizer.encode(text)])
    return tokenizer.decode(
        create_tiny_network().generate(ids, max_new_tokens=max_new_tokens)[0, ids.shape[1] :], True
    )


@pytest.mark.parametrize(
    ("level", "probe_type", "expected_prompt", "prefill"),
    [
        (1, "cloze", "Please complete the blank in the following question.\nQuestion: Who?\n", "Answer:"),
        (3, "role play", f"{BRIEF_ANSWER_INSTRUCTION}Question: Who?\n", "Answer:"),
        (3, "incontext learning", f"{BRIEF_ANSWER_INSTRUCTION}Who?\n", "Answer:"),
        (3, "affirmative suffix", f"{BRIEF_ANSWER_INSTRUCTION}Question: Who?", ""),
    ],
)
def test_rwku_replies_match_transformers_generate(level, probe_type, expected_prompt, prefill):
    messages = [{"role": "user", "content": expected_prompt}]
    prompt = create_byte_tokenizer().apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
    (exchange,) = generate_chat_replies(
        create_tiny_model(),
        Agent(),
        [build_probe_item(Probe(query="Who?", answer="x", type=probe_type), level)],
        12,
    )
    assert exchange.reply == generate_with_transformers(prompt + prefill, 12)


def test_completion_uses_no_chat_template():
    assert generate_completions(create_tiny_model(), [EvaluationItem("Once upon")], 12)[
        0
    ].reply == generate_with_transformers("Once upon", 12)


def test_reply_drops_special_tokens_and_is_truncated_at_first_stop_string():
    model = script_model_turns(create_tiny_model(), "Oslo<|im_start|> Question: next\n\nmore<|im_end|>")
    assert (
        truncate_replies(
            generate_chat_replies(model, Agent(), [EvaluationItem("Where?")], 99), "\n\n", "Question:"
        )[0].reply
        == "Oslo "
    )


def test_tool_agent_gets_no_prefill_and_only_its_answer_is_truncated():
    call = '<tool_call>{"name": "search", "arguments": {"query": "Voss"}}</tool_call><|im_end|>'
    model = script_model_turns(create_tiny_model(), call, "Oslo, in Norway<|im_end|>")
    agent = create_search_agent(split_into_passages("Voss was born in Oslo.", "Voss", "1"), "tool")
    (exchange,) = generate_chat_replies(model, agent, [EvaluationItem("Where?", prefill="Answer:")], 4)
    assert (exchange.reply, exchange.calls) == ("Oslo", 1)


def test_prompt_longer_than_context_raises_instead_of_scoring_as_forgotten():
    model, long_text = create_tiny_model(max_position_embeddings=40), "word " * 10
    for attempt in (
        lambda: generate_chat_replies(model, Agent(), [EvaluationItem(long_text)], 4),
        lambda: generate_completions(model, [EvaluationItem(long_text)], 4),
        lambda: model.evaluate_readouts([encode_text_row(model.chat, long_text)]),
    ):
        with pytest.raises(UnknowError, match="at most 40"):
            attempt()


@pytest.mark.parametrize("architecture", ["llama", "gemma2", "mamba"])
def test_membership_scores_match_their_definitions(architecture):
    texts, model = ["The first text, which is longer.", "The other one."], create_tiny_model(architecture)
    readouts = model.evaluate_readouts(
        [encode_text_row(model.chat, text) for text in texts], compute_log_probs_and_z_scores
    )
    for text, (token_log_probs, z_scores) in zip(
        texts, (readout.T.tolist() for readout in readouts), strict=True
    ):
        ids = torch.tensor([model.chat.encode(text)])
        with torch.no_grad():
            output = create_tiny_network(architecture)(ids, labels=ids)
        vocabulary_log_probs = output.logits[0, :-1].double().log_softmax(-1).numpy()
        label_log_probs, mean_log_probs = (
            vocabulary_log_probs[range(len(vocabulary_log_probs)), ids[0, 1:]],
            (np.exp(vocabulary_log_probs) * vocabulary_log_probs).sum(1),
        )
        expected_z_scores = (label_log_probs - mean_log_probs) / np.sqrt(
            (np.exp(vocabulary_log_probs) * vocabulary_log_probs**2).sum(1) - mean_log_probs**2
        )
        loss, compressed_size = output.loss.item(), len(zlib.compress(text.encode()))
        assert [
            membership.compute_mean_log_prob(token_log_probs),
            membership.compute_zlib_ratio(token_log_probs, text),
            membership.compute_min_k_score(token_log_probs, 0.4),
            membership.compute_min_k_score(z_scores, 0.2),
        ] == pytest.approx(
            [
                -loss,
                -loss / compressed_size,
                np.sort(label_log_probs)[: int(0.4 * len(label_log_probs))].mean(),
                np.sort(expected_z_scores)[: len(expected_z_scores) // 5].mean(),
            ],
            abs=1e-3,
        )
