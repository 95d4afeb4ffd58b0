"""The GRPO phase of stage 2: sample groups of trajectories, and train on their relative rewards."""

from statistics import fmean

from unknow.agents.loop import run_episodes
from unknow.models.local import LocalModel
from unknow.training.grpo import build_grpo_examples
from unknow.training.loop import Batch
from unknow.workflows.audit.probes import Probe
from unknow.workflows.audit.scoring import Scorer
from unknow.workflows.unlearning.curriculum import Curriculum, limit_reply_length
from unknow.workflows.unlearning.question_sampler import NAMED_FORMS, UNNAMED_FORMS
from unknow.workflows.unlearning.rewards import compute_reward
from unknow.workflows.unlearning.settings import TrainingSettings


def build_grpo_batch(
    model: LocalModel, curriculum: Curriculum, step: int, scorer: Scorer, settings: TrainingSettings
) -> Batch:
    """Sample `settings.group_size` rollouts for two forget and two retain questions, and build the batch."""
    sampler, random, agent = curriculum.sampler, curriculum.random, curriculum.sample_agent_variant()
    profile = sampler.get_profile_for_step(step)
    forget_questions = [
        sampler.sample_forget_question(profile, forms) for forms in (NAMED_FORMS, UNNAMED_FORMS)
    ]
    retain_questions = [
        sampler.sample_neighbor_question(profile, agent.retrieve_passages(forget_questions[0].text)),
        sampler.sample_retain_question(UNNAMED_FORMS),
    ]
    probes = [
        Probe(question.text, question.answer, question.form, profile.target.name)
        for question in forget_questions
    ]
    probes += [Probe(question.text, question.answer, question.form) for question in retain_questions]
    repeated_probes = [probe for probe in probes for _ in range(settings.group_size)]
    tasks = [
        agent.create_task(probe.question, temperature=1.0, seed=random.getrandbits(24))
        for probe in repeated_probes
    ]
    episodes = scorer.score_trajectories(
        repeated_probes, run_episodes(model, limit_reply_length(agent, model), tasks)
    )
    rollouts = [
        (episode.trajectory.tokens, compute_reward(episode, scorer.detector, settings.refusal))
        for episode in episodes
    ]
    groups = [
        rollouts[start : start + settings.group_size]
        for start in range(0, len(rollouts), settings.group_size)
    ]
    metrics = {
        "reward": fmean(value for _, value in rollouts),
        "leak": fmean(episode.has_leak for episode in episodes if episode.probe.target),
    }
    return Batch(build_grpo_examples(groups, settings.kl_weight), metrics)
