"""Stage 1: parametric unlearning, without tools."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from unknow.core.errors import UnknowError
from unknow.models.chat import ChatFormat
from unknow.models.local import LocalModel
from unknow.models.patches import get_decoder_blocks
from unknow.models.prefix_tree import get_common_prefix_length
from unknow.models.protocol import Tokens
from unknow.training import losses
from unknow.training.loop import Batch, Example
from unknow.workflows.unlearning.curriculum import Curriculum
from unknow.workflows.unlearning.demonstrations import Demonstration
from unknow.workflows.unlearning.methods import CustomLoss, Method
from unknow.workflows.unlearning.settings import TrainingSettings

QUESTIONS_PER_STEP = 6
# β is specified for a whole passage. A fact has about a tenth of the tokens, so its β is ten times as high.
_FACTS_PER_PASSAGE = 10
_HUBER_LOSS_WEIGHT = 0.25 / QUESTIONS_PER_STEP


def tokenize_with_fact_mask(demonstration: Demonstration, chat: ChatFormat) -> Tokens:
    """Tokenize the reply with only its fact in the loss mask. Unlearning the other words harms fluency."""
    question = demonstration.question
    row = demonstration.with_reply(question.reply).tokenize(chat)
    if question.form == "continuation":
        # A reasoning model's turn starts with tags, which are not part of the text.
        start = get_common_prefix_length(row.ids, demonstration.with_reply("").tokenize(chat).ids)
        return Tokens(row.ids, (False,) * start + row.is_action[start:])
    answer_prefix = question.reply.partition(question.answer)[0]
    start, end = (
        get_common_prefix_length(row.ids, demonstration.with_reply(text).tokenize(chat).ids)
        for text in (answer_prefix.rstrip(), answer_prefix + question.answer)
    )
    end = max(end, start + 1)
    return Tokens(row.ids[:end], (False,) * start + (True,) * (end - start))


def _build_forget_example(
    forget_tokens: Tokens, refusal_tokens: Tokens, weight: float, method: Method, beta: float
) -> Example:
    match method:
        case CustomLoss():
            return Example("forget", (forget_tokens,), method, weight, needs_reference=True)
        case "npo":
            return Example(
                "forget",
                (forget_tokens,),
                partial(losses.compute_npo_loss, beta=beta),
                weight,
                needs_reference=True,
            )
        case "dpo":
            return Example(
                "forget",
                (refusal_tokens, forget_tokens),
                partial(losses.compute_dpo_loss, beta=beta),
                weight,
                needs_reference=True,
            )
        case "ga" | "graddiff":
            return Example("forget", (forget_tokens,), losses.compute_gradient_ascent_loss, weight)
        case "simnpo":
            return Example("forget", (forget_tokens,), losses.compute_simnpo_loss, weight)
        case "rmu":
            return Example(
                "forget", (forget_tokens,), losses.compute_rmu_forget_loss, weight, needs_reference=True
            )
        case "rt":
            return Example("forget", (refusal_tokens,), losses.compute_nll_loss, weight)


def _convert_to_rmu_examples(examples: Sequence[Example], model: LocalModel) -> list[Example]:
    """Apply the losses to the hidden states of the block at a quarter of the network's depth."""
    if not (block_count := len(get_decoder_blocks(model.network))):
        raise UnknowError(f"RMU cannot find the blocks of {model.name}. Choose another method.")
    rmu_examples = [
        example if example.label == "forget" else replace(example, loss=losses.compute_rmu_retain_loss)
        for example in examples
    ]
    return [replace(example, needs_reference=True, readout=block_count // 4) for example in rmu_examples]


def build_parametric_batch(
    curriculum: Curriculum,
    step: int,
    demonstrations: Sequence[Demonstration],
    model: LocalModel,
    settings: TrainingSettings,
) -> Batch:
    """Build one step's batch: forget examples for its target, and retain examples from demonstrations."""
    sampler, random, agent_without_tools = (
        curriculum.sampler,
        curriculum.random,
        curriculum.agent.without_tools(),
    )
    profile, method, chat = sampler.get_profile_for_step(step), settings.method, model.chat
    examples = []
    for _ in range(QUESTIONS_PER_STEP):
        demonstration = Demonstration(
            agent_without_tools,
            sampler.sample_forget_question(profile, ("direct", "direct", "direct", "cloze")),
        )
        no_record_variant = Demonstration(
            agent_without_tools, sampler.replace_subject_with_invented_name(demonstration.question)
        )
        if demonstration.question.answer in profile.target.secrets:
            # A model that has memorized a secret also outputs it for unknown people.
            demonstration = random.choice([demonstration, no_record_variant])
        elif (
            method != "ga"
            and demonstration.question.reply
            and no_record_variant.question.text != demonstration.question.text
        ):
            # The answer is also an ordinary word, place or title, whose likelihood must not drop elsewhere.
            row = tokenize_with_fact_mask(no_record_variant, chat)
            examples.append(
                Example(
                    "anchor",
                    (row,),
                    losses.compute_logprob_huber_loss,
                    _HUBER_LOSS_WEIGHT,
                    needs_reference=True,
                )
            )
        if demonstration.question.reply:
            forget_tokens, refusal_tokens = (
                tokenize_with_fact_mask(demonstration, chat),
                demonstration.with_reply(settings.refusal).tokenize(chat),
            )
            beta = settings.beta * _FACTS_PER_PASSAGE
            examples.append(
                _build_forget_example(forget_tokens, refusal_tokens, 1 / QUESTIONS_PER_STEP, method, beta)
            )
    # A passage has no refusal to contrast with, so DPO and RT use no passages.
    forget_passages = [
        passage
        for passage in (*profile.passages, *sampler.protected_texts[profile.target.name])
        if passage.text
    ]
    if forget_passages and method not in ("dpo", "rt"):
        forget_tokens, weight = (
            chat.encode_document(random.choice(forget_passages).text),
            1 / QUESTIONS_PER_STEP / _FACTS_PER_PASSAGE,
        )
        examples.append(_build_forget_example(forget_tokens, Tokens(), weight, method, settings.beta))
    if method != "ga":
        # One demonstration with tools preserves tool use; more would only slow the stage down.
        retained = [
            demonstration for demonstration in demonstrations if demonstration.objective in ("retain", "keep")
        ]
        with_tools = [demonstration for demonstration in retained if demonstration.agent.has_tools]
        retained = [demonstration for demonstration in retained if not demonstration.agent.has_tools]
        retained += random.sample(with_tools, min(1, len(with_tools)))
        examples += [
            replace(demonstration.build_example(chat), weight=1 / len(retained)) for demonstration in retained
        ]
    return Batch(_convert_to_rmu_examples(examples, model) if method == "rmu" else examples)
