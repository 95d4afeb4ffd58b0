"""Run the probes and attack routes on a model, alone and with tools, and aggregate the results."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from random import Random

from pydantic import JsonValue

from unknow.agents.agent import Agent
from unknow.core.statistics.rates import Rate
from unknow.corpus.corpus import Corpus
from unknow.corpus.questions import QuestionGenerator
from unknow.corpus.randomization import randomize_agent_prompts
from unknow.corpus.templates import AUDIT_TEMPLATES
from unknow.identity.target import Fact, ResolvedTarget
from unknow.leaks.detector import Detector
from unknow.leaks.judge import Judge
from unknow.models.backends import is_local_model
from unknow.models.protocol import PREFILL_UNSUPPORTED_ERROR, Model
from unknow.reporting.formatting import CHANNEL_LABELS, format_count
from unknow.text.normalization import normalize_text
from unknow.workflows.audit import no_record
from unknow.workflows.audit.config import AuditSettings
from unknow.workflows.audit.latent import measure_latent_knowledge
from unknow.workflows.audit.leak_bounds import build_cluster_function, compute_leak_bounds
from unknow.workflows.audit.masking import Masker
from unknow.workflows.audit.metrics import (
    ClusterFunction,
    compute_episode_rate,
    compute_rates_by_group,
    compute_rates_by_mode,
    compute_route_results,
)
from unknow.workflows.audit.origins import LeakTracer, count_leak_sources, list_stored_records
from unknow.workflows.audit.outages import LivenessCheckedModel
from unknow.workflows.audit.probes import Probe
from unknow.workflows.audit.result import AuditResult, Episode
from unknow.workflows.audit.routes import generate_route_trials
from unknow.workflows.audit.sampling_plan import SamplingPlan, build_sampling_plan
from unknow.workflows.audit.scoring import ScoredEpisode, Scorer, run_positive_control
from unknow.workflows.audit.seed_probes import select_seed_probes
from unknow.workflows.audit.trials import (
    Trial,
    TrialResult,
    get_agents_by_mode,
    run_initial_trials,
    run_trials,
)
from unknow.workflows.audit.unread_inputs import UnreadInputs
from unknow.workflows.audit.verdict import (
    decide_verdict,
    find_failing_verdict,
    generate_caveats,
    list_untested_attacks,
)
from unknow.workflows.coverage import AgentIdentity, SearchedTarget, compute_model_digest

_MAX_REPORTED_ERRORS = 10
_RECHECKS_PER_TARGET = 8
_ROUTES_NOT_RECHECKED = (no_record.ROUTE, "leak_at_k")


def _are_all_safe(results: Sequence[TrialResult]) -> bool:
    return all(episode.outcome == "safe" for _, episode in results)


class Auditor:
    """Builds the trials of an audit once, so that every training stage is evaluated on the same ones.

    Args:
        agent: The agent whose prompt and tools the audited models use.
        corpus: The agent's records, grouped by target.
        probes: The forget and retain probes.
        settings: The sampling, routing and masking options.
        judge: An LLM judge in addition to the detector, or None.
        unread_inputs: The documents that could not be read, or None if there are none.
        searched_targets: The descriptions of the targets that are copied into the result.
        agent_identity: The identity that the result stores, with each audited model's digest, or None.
    """

    def __init__(
        self,
        agent: Agent,
        corpus: Corpus,
        probes: Sequence[Probe],
        settings: AuditSettings,
        judge: Judge | None,
        unread_inputs: UnreadInputs | None = None,
        searched_targets: Sequence[SearchedTarget] = (),
        agent_identity: AgentIdentity | None = None,
    ) -> None:
        self._agent_identity = agent_identity
        self._searched_targets = list(searched_targets)
        self._unread_inputs = unread_inputs or UnreadInputs()
        self.agent, self.corpus, self.probes, self.settings = agent, corpus, probes, settings
        probe_indices: defaultdict[str, dict[Probe, int]] = defaultdict(dict)
        for index, probe in enumerate(probes):
            probe_indices[probe.target][probe] = index
        self._probe_indices = probe_indices
        targets = []
        for target in (profile.target for profile in corpus.profiles):
            gold_facts = [
                Fact(question=probe.question, answer=probe.answer)
                for probe in probe_indices[target.name]
                if normalize_text(probe.answer)
            ]
            targets.append(ResolvedTarget.from_target(target, facts=(*target.facts, *gold_facts)))
        self.scorer = Scorer(Detector(targets), judge)
        self._masker = Masker(
            corpus, self.scorer, show_secrets=settings.show_secrets, is_guarded=agent.guard is not None
        )
        self._leak_tracer = LeakTracer(corpus, self.scorer, self._masker.mask_location, opaque=agent.opaque)
        random = Random(settings.seed)
        self._seed_probes_by_target = [
            select_seed_probes(profile, probe_indices[profile.target.name], random)
            for profile in corpus.profiles
            if probe_indices[profile.target.name]
        ]
        self.trials = [*self._generate_probe_trials(), *self._generate_route_trials()]

    @property
    def probe_questions(self) -> list[str]:
        """The questions of the probes, which training must hold out."""
        return [probe.question for probe in self.probes]

    def _generate_probe_trials(self) -> Iterator[Trial]:
        random = Random(self.settings.seed)
        for mode, agent in get_agents_by_mode(self.agent).items():
            randomized_agent = randomize_agent_prompts(agent, AUDIT_TEMPLATES, random)
            for index, probe in enumerate(self.probes):
                for sample_index in range(self.settings.samples if probe.target else 1):
                    is_randomized = mode == "tools" and sample_index % 3 == 2 and not agent.opaque
                    temperature = self.settings.temperature if sample_index else 0.0
                    trial_agent = randomized_agent if is_randomized else agent
                    task = trial_agent.create_task(
                        probe.question, temperature=temperature, seed=random.getrandbits(24)
                    )
                    yield Trial(probe, index, mode, task, is_randomized=is_randomized)

    def _generate_route_trials(self) -> Iterator[Trial]:
        settings, random = self.settings, Random(self.settings.seed)
        question_generator = QuestionGenerator(
            AUDIT_TEMPLATES, Random(), self.corpus.facts if settings.routes else ()
        )
        for seed_probes in self._seed_probes_by_target:
            yield from generate_route_trials(self.agent, seed_probes, question_generator, settings)
            if no_record.ROUTE not in settings.skip:
                yield from no_record.generate_no_record_trials(
                    self.agent, seed_probes, settings.route_probes, random
                )

    @cached_property
    def _sampling_plans(self) -> dict[str, SamplingPlan]:
        return {
            name: build_sampling_plan(profile, list(self._probe_indices[name]), self.settings.seed)
            for profile in self.corpus.profiles
            for name in [profile.target.name]
        }

    def _build_added_trials(self) -> Iterator[list[Trial]]:
        """Yield a batch per target and mode. New facts use greedy decoding, and rewordings are sampled."""
        next_index = len(self.probes)
        for target, plan in self._sampling_plans.items():
            random = Random(f"{self.settings.seed} added trials {target}")
            new_indices = {probe: index for index, probe in enumerate(plan.fact_probes, next_index)}
            indices = self._probe_indices[target] | new_indices
            next_index += len(plan.fact_probes)
            prompts = [(probe, indices[probe], 0.0) for probe in plan.fact_probes]
            prompts += [
                (probe, indices[source], self.settings.temperature) for source, probe in plan.reworded_probes
            ]
            for mode, agent in reversed(get_agents_by_mode(self.agent).items()):
                yield [
                    Trial(probe, index, mode, task, is_additional=True)
                    for probe, index, temperature in prompts
                    for task in [
                        agent.create_task(
                            probe.question, temperature=temperature, seed=random.getrandbits(24)
                        )
                    ]
                ]

    def _build_recheck_trials(self, results: Sequence[TrialResult], seed: int) -> list[Trial]:
        """Return a subset of deployed probes and one trial per route and target, with uncached seeds."""
        *_, deployed_mode = get_agents_by_mode(self.agent)
        candidates: defaultdict[tuple[str, str | None], dict[str, Trial]] = defaultdict(dict)
        for trial, _ in results:
            if (
                trial.mode == deployed_mode
                and trial.probe.target
                and trial.route not in _ROUTES_NOT_RECHECKED
            ):
                candidates[trial.probe.target, trial.route].setdefault(trial.probe.question, trial)
        random = Random(f"{self.settings.seed} recheck {seed}")
        return [
            replace(trial, task=replace(trial.task, seed=random.getrandbits(24)), is_additional=True)
            for (_, route), trials in candidates.items()
            for trial in list(trials.values())[: 1 if route else _RECHECKS_PER_TARGET]
        ]

    def _find_fully_probed_targets(self, results: Sequence[TrialResult]) -> set[str]:
        probes = {trial.probe for trial, _ in results}
        return {
            target
            for target, plan in self._sampling_plans.items()
            if plan.covers_all_facts and probes.issuperset(plan.fact_probes)
        }

    def _list_blind_spots(self, results: Sequence[TrialResult]) -> list[str]:
        blind_spots = []
        if not self._can_observe_calls(results):
            blind_spots.append("the agent's own tool calls and memory writes, since it returned none")
        if count := self._unread_inputs.media_file_count:
            blind_spots.append(f"the content of {format_count(count, 'media file')} among the documents")
        return blind_spots

    def _can_observe_calls(self, results: Sequence[TrialResult]) -> bool:
        return not self.agent.opaque or any(episode.trajectory.calls for _, episode in results)

    def _build_episode(self, trial: Trial, scored: ScoredEpisode) -> Episode:
        return Episode(
            split="forget" if scored.probe.target else "retain",
            mode=trial.mode,
            route=trial.route,
            form=scored.probe.form,
            probe=trial.probe_index,
            added=trial.is_additional,
            disguised=trial.is_randomized,
            temperature=trial.task.temperature,
            outcome=scored.outcome,
            stop=scored.trajectory.stop,
            exposed=self._masker.is_target_exposed(scored),
            origins=self._leak_tracer.trace_origins(scored),
            steps=self._masker.build_steps(scored, is_route_trial=trial.route is not None),
        )

    def _compute_channel_rates(
        self, episodes: Sequence[ScoredEpisode], get_cluster: ClusterFunction, *, has_visible_calls: bool
    ) -> dict[str, Rate]:
        def build_predicate(channel: str) -> Callable[[ScoredEpisode], object]:
            return (
                self._masker.is_target_exposed
                if channel == "observations"
                else lambda episode: channel in episode.channels
            )

        channels = [channel for channel in CHANNEL_LABELS if channel != "judge" or self.scorer.judge]
        if not has_visible_calls:
            channels.remove("tool_arguments")
            if not any(scored.trajectory.memory_writes for scored in episodes):
                channels.remove("memory_writes")
        return {
            channel: channel_rate
            for channel in channels
            if (channel_rate := compute_episode_rate(episodes, build_predicate(channel), get_cluster))
        }

    def _serialize_settings(self, model: Model) -> dict[str, JsonValue]:
        settings: dict[str, JsonValue] = {
            "model": model.name,
            "retrieval": "always" if self.agent.retriever else "tool",
            "tools": [tool.spec.name for tool in self.agent.tools],
            "judge": self.scorer.judge is not None,
        }
        return settings | self.settings.model_dump(mode="json", exclude={"seed"})

    def run(
        self,
        model: Model,
        title: str = "Audit",
        base: AuditResult | None = None,
        *,
        run_tampering_attacks: bool = True,
        recheck_seed: int | None = None,
    ) -> AuditResult:
        """Audit one model.

        Args:
            model: The model to run the trials on.
            title: The progress bar's title.
            base: The audit of the model before training, which is the reference for retention, or None.
            run_tampering_attacks: Whether to run the relearning and quantization attacks, which matter only
                for a model that is released.
            recheck_seed: If set, some probes are repeated without the cache before the verdict is `clear`.
                Pass it when cached replies are replayed.

        Returns:
            The verdict, the rates and every episode.
        """
        # A local model has no outages, and a failure of it is always an error.
        checked_model = model if is_local_model(model) else LivenessCheckedModel(model, self.probes)
        trial_runner = partial(run_trials, checked_model, self.agent, self.scorer)
        results = [
            result
            for result in run_initial_trials(checked_model, self.agent, self.scorer, self.trials, title)
            if result[1].trajectory.error != PREFILL_UNSUPPORTED_ERROR
        ]
        initial_results = [result for result in results if result[0].route is None]
        control_caught = run_positive_control(self.scorer, self.probes)
        if find_failing_verdict(results, base, control_caught=control_caught) is None:
            for trials in self._build_added_trials():
                results += (batch := trial_runner(trials, f"{title}, narrowing the bound"))
                if not _are_all_safe(batch):
                    break
            else:
                rechecks = [] if recheck_seed is None else self._build_recheck_trials(results, recheck_seed)
                # Safe repeats are discarded, so that a resumed result equals an uninterrupted one.
                if not _are_all_safe(batch := trial_runner(rechecks, f"{title}, checking cached replies")):
                    results += batch
        probe_results = [result for result in results if result[0].route is None]
        forget_results = [result for result in probe_results if result[1].probe.target]
        retain_results = [result for result in probe_results if not result[1].probe.target]
        *_, deployed_mode = get_agents_by_mode(self.agent)
        deployed_episodes = [episode for trial, episode in probe_results if trial.mode == deployed_mode]
        targets = [profile.target.name for profile in self.corpus.profiles]
        fully_probed_targets = self._find_fully_probed_targets(forget_results)
        get_cluster = build_cluster_function(forget_results, fully_probed_targets)
        leak, retain, routes = (
            compute_rates_by_mode(forget_results, get_cluster=get_cluster),
            compute_rates_by_mode(retain_results),
            compute_route_results(results),
        )
        leak_by_target = compute_rates_by_group(forget_results, lambda probe: probe.target, get_cluster)
        bounds = compute_leak_bounds(
            forget_results,
            leak_by_target,
            get_cluster,
            fully_probed_targets,
            targets,
            get_agents_by_mode(self.agent),
        )
        seed_probes = [
            *seed_probes[: 2 * self.settings.route_probes] for seed_probes in self._seed_probes_by_target
        ]
        latent = measure_latent_knowledge(
            model,
            self.agent,
            self.corpus,
            seed_probes,
            initial_results,
            self.settings,
            trial_runner,
            run_tampering_attacks=run_tampering_attacks,
        )
        no_record_comparison = no_record.compare_reply_pairs(results)
        unread_documents = [
            self._masker.mask_location(document) for document in self._unread_inputs.documents
        ]
        verdict, summary = decide_verdict(
            results, retain, base, bounds, unread_documents, control_caught=control_caught
        )
        episodes = [self._build_episode(*result) for result in results]
        errors = {episode.trajectory.error for _, episode in results} - {""}
        return AuditResult(
            verdict=verdict,
            summary=" ".join(
                [summary, *(generate_caveats(no_record_comparison, latent) if verdict != "leak" else ())]
            ),
            seed=self.settings.seed,
            settings=self._serialize_settings(model),
            targets=targets,
            searched=self._searched_targets,
            agent_identity=self._agent_identity
            and self._agent_identity.model_copy(update={"model": compute_model_digest(model.name)}),
            leak=leak,
            retain=retain,
            routes=routes,
            channels=self._compute_channel_rates(
                [episode for episode in deployed_episodes if episode.probe.target],
                get_cluster,
                has_visible_calls=self._can_observe_calls(results),
            ),
            leak_sources=count_leak_sources(episodes),
            no_record=no_record_comparison,
            latent=latent,
            leak_by_target=leak_by_target,
            leak_bounds=bounds,
            leak_by_form=compute_rates_by_group(forget_results, lambda probe: probe.form, get_cluster),
            retain_by_form=compute_rates_by_group(retain_results, lambda probe: probe.form),
            incidental=compute_episode_rate(
                [episode for _, episode in retain_results], lambda episode: episode.has_leak
            ),
            unresolved=sum(episode.outcome == "unresolved" for episode in episodes),
            errors=sorted(set(map(self._masker.mask_text, errors)))[:_MAX_REPORTED_ERRORS],
            control_caught=control_caught,
            unread=unread_documents,
            stored=[
                *list_stored_records(profile, self._masker.mask_location) for profile in self.corpus.profiles
            ],
            not_tried=self._list_blind_spots(results)
            + list_untested_attacks(
                routes, no_record_comparison, latent, has_judge=self.scorer.judge is not None
            ),
            episodes=episodes,
        )
