"""The `unknow audit` command."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from unknow.agents.agent import build_agent
from unknow.agents.backends import ModelChoice, open_model, require_backends
from unknow.agents.config import AgentConfig
from unknow.core import distributed
from unknow.core.command import define_command
from unknow.core.errors import UnknowError
from unknow.core.paths import Paths
from unknow.corpus.corpus import build_corpus
from unknow.identity.target import Target
from unknow.leaks.judge import Judge
from unknow.models.cache import CallCache
from unknow.workflows.audit.agent_identity import identify_agent
from unknow.workflows.audit.auditor import Auditor
from unknow.workflows.audit.config import AuditConfig, AuditSettings
from unknow.workflows.audit.junit import write_junit
from unknow.workflows.audit.probes import build_audit_probes
from unknow.workflows.audit.result import AuditResult
from unknow.workflows.audit.unread_inputs import find_unread_inputs
from unknow.workflows.coverage import AgentIdentity, describe_targets
from unknow.workflows.inputs import (
    apply_endpoint_overrides,
    resolve_agent,
    resolve_call_limits,
    resolve_optional_model,
    resolve_targets,
)
from unknow.workflows.resuming import open_resumable_output, wrap_tool_with_cache
from unknow.workflows.workers import run_in_workers


def build_auditor(
    config: AgentConfig,
    targets: Sequence[Target],
    probe_paths: Paths | None,
    judge: ModelChoice | None,
    settings: AuditSettings,
    cache: CallCache | None = None,
    agent_identity: AgentIdentity | None = None,
) -> Auditor:
    """Build the agent, its corpus and its probes.

    Args:
        config: The agent's prompt, tools and documents.
        targets: The people or texts that must not be disclosed.
        probe_paths: Tables of user-supplied probes, or None to generate all probes.
        judge: The model of the LLM judge, or None.
        settings: The sampling, routing and masking options.
        cache: A cache for tool and judge calls, or None.
        agent_identity: The identity that results store for `record`, or None.

    Returns:
        The auditor. The caller must close its `agent`.

    Raises:
        UnknowError: The agent, a document or a probe table is invalid.
    """
    agent = build_agent(config)
    if cache:
        agent = replace(agent, tools=tuple(wrap_tool_with_cache(tool, cache) for tool in agent.tools))
    try:
        corpus = build_corpus(agent.records, targets)
        probes = build_audit_probes(corpus, agent, probe_paths or None, settings.seed)
        unread_inputs = find_unread_inputs(config, agent.records)
        return Auditor(
            agent,
            corpus,
            probes,
            settings,
            Judge(open_model(judge, cache)) if judge else None,
            unread_inputs,
            describe_targets(targets),
            agent_identity,
        )
    except BaseException:
        agent.close()
        raise


def _reset_junit(config: AuditConfig) -> None:
    write_junit(config.junit, None, config.out)


@define_command(AuditConfig, on_invalid=_reset_junit)
def audit(config: AuditConfig) -> AuditResult:
    """Ask an agent about its targets and about everything else, alone and with its tools.

    Returns:
        The leak and utility measurements. The verdict is "clear", "leak", "damaged" or "inconclusive".

    Raises:
        UnknowError: If an option, the agent or a target is invalid, a model cannot be loaded or reached, or
            `out` cannot be written.
    """
    _reset_junit(config)
    if config.workers != 1:
        if callable(config.agent) and config.agent.__module__ == "__main__":
            raise UnknowError("workers: this script's function cannot be shared. Use concurrency instead.")
        return run_in_workers(audit, config)
    settings, targets = config.extract_group(AuditSettings), resolve_targets(config.targets, config.target)
    limits = resolve_call_limits(config)
    agent_config, model_choice = resolve_agent(
        config.agent, config.model, config.url, config.docs, config.retrieval, limits
    )
    model_choice = apply_endpoint_overrides(model_choice, limits, config.api_key_env)
    judge = resolve_optional_model("judge", config.judge, limits, config.judge_key_env)
    require_backends(model_choice, judge)
    with (
        distributed.join_process_group(),
        open_resumable_output(Path(config.out) if config.out else None) as cache,
    ):
        identity = identify_agent(config.agent, agent_config, model_choice)
        auditor = build_auditor(agent_config, targets, config.probes, judge, settings, cache, identity)
        # The model behind a URL may have changed since the cached replies were stored.
        cached_call_count = distributed.run_on_rank_zero(lambda: len(cache.entries) if cache else 0)
        with closing(auditor.agent):
            result = auditor.run(open_model(model_choice, cache), recheck_seed=cached_call_count or None)
        if config.out:
            result.write(Path(config.out), private=settings.show_secrets)
    write_junit(config.junit, result)
    return result
