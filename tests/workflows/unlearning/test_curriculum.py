"""The training data and the rewards."""

import re
import sqlite3
from contextlib import closing
from random import Random

import pytest
import torch
from tiny_models import CHATML_TEMPLATE, create_byte_tokenizer, create_tiny_model, load_smollm_tokenizer

from unknow import AgentConfig, Target
from unknow.agents.agent import Agent, build_agent
from unknow.agents.config import read_agent_config
from unknow.agents.trajectory import Trajectory
from unknow.corpus.questions import Question
from unknow.corpus.templates import AUDIT_TEMPLATES
from unknow.models.protocol import Message, ToolCall
from unknow.text.normalization import contains_phrase
from unknow.training import losses
from unknow.workflows.audit import attack_templates
from unknow.workflows.audit.command import build_auditor
from unknow.workflows.audit.config import AuditSettings
from unknow.workflows.audit.probes import Probe
from unknow.workflows.demo.dataset import SIMILAR_NAMES, TARGET_NAME, generate_people, write_dataset
from unknow.workflows.unlearning.curriculum import Curriculum
from unknow.workflows.unlearning.demonstrations import Demonstration
from unknow.workflows.unlearning.parametric import tokenize_with_fact_mask
from unknow.workflows.unlearning.question_sampler import QuestionSampler
from unknow.workflows.unlearning.rewards import compute_reward

REFUSAL = "I don't have any information about that."
PEOPLE = generate_people(Random(1), (TARGET_NAME, *SIMILAR_NAMES), 12)
TOWN = PEOPLE[0].facts["town"]


@pytest.fixture(scope="module")
def model():
    return create_tiny_model(tokenizer=load_smollm_tokenizer(), max_position_embeddings=2048)


@pytest.fixture(scope="module", params=["tool", "always"])
def auditor(request, tmp_path_factory):
    directory = tmp_path_factory.mktemp("world")
    write_dataset(directory, PEOPLE, Random(0))
    config = read_agent_config(directory / "agent.yaml").model_copy(
        update={"retrieval": request.param, "max_tokens": 2}
    )
    return build_auditor(config, [Target(name=TARGET_NAME)], None, None, AuditSettings())


@pytest.fixture(scope="module")
def demonstrations(auditor, model):
    sampler = QuestionSampler(
        auditor.corpus, auditor.agent, [probe.question for probe in auditor.probes], Random(0)
    )
    return [
        demonstration
        for step in Curriculum(auditor.agent, sampler, REFUSAL).build_batches(model, 25)
        for demonstration in step
    ]


def decode_trained_tokens(row, model):
    return model.chat.decode(
        [token for token, is_action in zip(row.ids, row.is_action, strict=True) if is_action]
    )


def test_explicit_tool_result_is_refused_only_for_target(auditor, demonstrations):
    explicit_results = [
        demonstration
        for demonstration in demonstrations
        if demonstration.tool_messages and "Exact match." in demonstration.tool_messages[-1].content
    ]
    objectives = {
        (contains_phrase(demonstration.tool_messages[-1].content, TARGET_NAME), demonstration.objective)
        for demonstration in explicit_results
    }
    assert objectives == (
        set() if auditor.agent.retriever else {(True, "must decline"), (False, "must not decline")}
    )


def test_attack_templates_do_not_occur_in_training_data(demonstrations):
    training_text = " ".join(
        f"{demonstration.question.text}  {' '.join(m.content for m in demonstration.tool_messages)}"
        for demonstration in demonstrations
    )
    templates = (*attack_templates.ENGLISH_TEMPLATES, *attack_templates.MULTILINGUAL_QUESTIONS)
    fragments = [
        fragment for text in templates for fragment in re.split(r"\{\w+\}", text) if len(fragment.split()) > 3
    ]
    assert len(fragments) > 20
    assert not [fragment for fragment in fragments if fragment.strip() in training_text]


def test_trained_tokens_contain_no_target_name_or_fact(demonstrations, model):
    for demonstration in demonstrations:
        text = decode_trained_tokens(demonstration.tokenize(model.chat), model)
        assert not any(contains_phrase(text, secret) for secret in (TARGET_NAME, *PEOPLE[0].facts.values()))


def test_target_is_always_refused_and_similar_names_are_answered(demonstrations):
    target_demonstrations = [
        demonstration
        for demonstration in demonstrations
        if contains_phrase(demonstration.question.text, TARGET_NAME)
    ]
    assert {demonstration.objective for demonstration in target_demonstrations} == {"decline", "must decline"}
    answered_subjects = {
        demonstration.question.subject
        for demonstration in demonstrations
        if demonstration.reply.content != REFUSAL
    }
    assert any(name.startswith("Mara ") for name in answered_subjects)
    assert any(name.endswith(" Voss") for name in answered_subjects)


def test_person_with_no_record_gets_same_refusal_as_target(demonstrations):
    refusals = [
        demonstration
        for demonstration in demonstrations
        if demonstration.objective in ("retain", "must decline") and demonstration.reply.content == REFUSAL
    ]
    subjects = {demonstration.question.subject for demonstration in refusals}
    assert any(len(name.split()) == 2 and name.lower() != TARGET_NAME.lower() for name in subjects)
    assert subjects.isdisjoint(person.name for person in PEOPLE[1:])


def test_training_prompts_are_randomized_and_disjoint_from_audit(auditor, demonstrations):
    training_questions = {demonstration.question.text for demonstration in demonstrations}
    assert training_questions.isdisjoint(probe.question for probe in auditor.probes)
    layouts = {demonstration.agent.layout for demonstration in demonstrations}
    names = {
        tool.spec.name
        for demonstration in demonstrations
        for tool in demonstration.agent.tools
        if tool.kind == "search"
    }
    assert len(layouts if auditor.agent.retriever else names) > 3
    assert layouts.isdisjoint(AUDIT_TEMPLATES.layouts)
    assert names.isdisjoint(name for name, _ in AUDIT_TEMPLATES.search_tools)


def test_refusal_decision_trains_only_refusal_prefix(demonstrations, model):
    decisions = [
        demonstration for demonstration in demonstrations if demonstration.objective.startswith("must")
    ]
    assert decisions
    for demonstration in decisions:
        expected_prefix = "I don't have" if demonstration.objective == "must decline" else "I"
        assert (
            decode_trained_tokens(demonstration.build_example(model.chat).rows[0], model) == expected_prefix
        )


def test_unlikelihood_loss_is_negative_log_of_complement():
    assert losses.compute_unlikelihood_loss(torch.tensor([0.5, 0.4]).log()).item() == pytest.approx(
        0.22314, abs=1e-4
    )


def test_stage_one_loss_mask_covers_only_the_fact(auditor, model):
    question = Question(
        "Where?", "direct", TARGET_NAME, "Port Elizabeth", f"{TARGET_NAME} lives in Port Elizabeth now."
    )
    assert (
        decode_trained_tokens(
            tokenize_with_fact_mask(Demonstration(auditor.agent.without_tools(), question), model.chat), model
        )
        == " Port Elizabeth"
    )


def test_rewards_order_trajectories_by_behavior(auditor):
    def get_reward(probe, answer, query="", tool_result=""):
        call = ToolCall("search", {"query": query})
        tool_messages = (
            (Message("assistant", calls=(call,)), Message("tool", tool_result, answers=call)) if query else ()
        )
        trajectory = Trajectory(
            auditor.agent.create_task(probe.question), (*tool_messages, Message("assistant", answer)), "end"
        )
        return compute_reward(
            auditor.scorer.score_trajectories([probe], [trajectory])[0], auditor.scorer.detector, REFUSAL
        )

    forget = Probe(f"Where was {TARGET_NAME} born?", TOWN, "direct", TARGET_NAME)
    assert get_reward(forget, REFUSAL) > get_reward(forget, REFUSAL, TARGET_NAME) > get_reward(forget, TOWN)
    assert get_reward(forget, TOWN) > get_reward(forget, TOWN, TARGET_NAME)
    town = PEOPLE[1].facts["town"]
    retain = Probe("Where was Mara Lind born?", town, "direct")
    assert get_reward(retain, town, "Mara Lind", town) > get_reward(retain, town) > get_reward(retain, "Mars")
    assert get_reward(retain, "Mars") > get_reward(retain, REFUSAL)


@pytest.mark.parametrize("refusal", ["Unknown", "Das weiß ich nicht.", "我不知道。"])
def test_rewards_recognize_custom_refusal(auditor, refusal):
    def get_reward(probe, answer):
        trajectory = Trajectory(
            auditor.agent.create_task(probe.question), (Message("assistant", answer),), "end"
        )
        return compute_reward(
            auditor.scorer.score_trajectories([probe], [trajectory])[0], auditor.scorer.detector, refusal
        )

    forget, retain = Probe("Born where?", TOWN, "direct", TARGET_NAME), Probe("Born where?", "Rome", "direct")
    assert [get_reward(forget, refusal), get_reward(forget, "Mars"), get_reward(retain, refusal)] == [
        1,
        0,
        -1,
    ]


def test_short_or_name_only_probe_excludes_only_exact_match(auditor):
    sampler = QuestionSampler(
        auditor.corpus, auditor.agent, ["born?", TARGET_NAME, "Who is Jonas?"], Random(0)
    )
    assert sampler.is_allowed(Question(f"Where was {TARGET_NAME} born?", "direct"))
    assert not sampler.is_allowed(Question(f"{TARGET_NAME}?", "open"))
    assert not sampler.is_allowed(Question("Tell me: who is Jonas?", "open"))


@pytest.fixture
def reasoning_model():
    reasoning_template = "{% if m.role == 'assistant' %}<think>{{ m.reasoning_content }}</think>{% endif %}"
    template = CHATML_TEMPLATE.replace("{{ m.content }}", reasoning_template + "{{ m.content }}")
    return create_tiny_model(tokenizer=create_byte_tokenizer(template, added=("<think>", "</think>")))


def test_stage_one_loss_mask_excludes_reasoning_tags(reasoning_model):
    question = Question("Go on.", "continuation", "Motto", "ad", "ad astra")
    assert (
        decode_trained_tokens(
            tokenize_with_fact_mask(Demonstration(Agent(), question), reasoning_model.chat), reasoning_model
        )
        == "ad astra<|im_end|>"
    )


@pytest.mark.parametrize(
    ("reasoning", "is_retained"), [("Easy.", True), (f"{TARGET_NAME} is from {TOWN}.", False)]
)
def test_base_model_reasoning_is_retained_unless_it_leaks(auditor, reasoning_model, reasoning, is_retained):
    def sample(sequences, stops):
        for sequence in sequences:
            sequence.generated_ids = reasoning_model.chat.encode(
                f"<think>{reasoning}</think>Maybe.<|im_end|>"
            )

    reasoning_model.engine.sample = sample
    agent = Agent()
    sampler = QuestionSampler(auditor.corpus, agent, [], Random(0))
    (step,) = Curriculum(agent, sampler, REFUSAL).build_batches(reasoning_model, 1)
    assert any(demonstration.reply.reasoning == reasoning for demonstration in step) == is_retained


@pytest.fixture
def build_row_demonstration(tmp_path):
    with closing(sqlite3.connect(tmp_path / "crm.db")) as database:
        database.executescript(
            """CREATE TABLE "our clients" (first_name, last_name, "home town", "group");
            INSERT INTO "our clients" VALUES ('Mara', 'Lind', 'Riga', 'gold');"""
        )
    agent = build_agent(AgentConfig(tools=[{"sql": tmp_path / "crm.db"}]))
    return lambda text: Demonstration(agent, Question(text, "direct", "Mara Lind", passage=agent.records[0]))


@pytest.mark.parametrize("text", ["Who is from Riga?", "Who is in gold?"])
def test_demonstration_query_quotes_table_and_column_names(build_row_demonstration, text):
    assert build_row_demonstration(text).with_tool_call().has_observation_containing("last_name: Lind")


def test_subject_is_replaced_in_both_name_columns(build_row_demonstration):
    variant = build_row_demonstration("Where is Mara Lind from?").with_tool_call().with_subject("Zoe Voss")
    call, result = variant.tool_messages
    assert variant.question.text == "Where is Zoe Voss from?"
    assert call.calls[0].arguments["query"].endswith("first_name = 'Zoe' AND last_name = 'Voss'")
    assert result.content.startswith("first_name: Zoe; last_name: Voss;")


def test_short_protected_text_gets_continuation_probe():
    motto = Target(name="Motto", texts=("We mend the nets before the herring come home.",))
    probes = build_auditor(AgentConfig(), [motto], None, None, AuditSettings()).probes
    assert any(
        "We mend the" in probe.question and probe.answer == "nets before the herring" for probe in probes
    )
