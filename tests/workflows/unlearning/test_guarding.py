"""The guard file that `forget` writes, and the audit behind that guard."""

import json
import shutil
import stat
from dataclasses import replace

import pytest
from selectolax.lexbor import LexborHTMLParser
from tiny_agent import PEOPLE, are_weights_equal, load_weights, run_forget, write_tiny_agent

import unknow
from unknow import UnknowError
from unknow.agents.agent import build_agent
from unknow.agents.config import AgentConfig, ToolEntry
from unknow.cli.renderers.audit import build_summary
from unknow.guardrails.policy import Policy
from unknow.identity.target import Target, read_targets
from unknow.models.local import LocalModel
from unknow.models.protocol import Message
from unknow.workflows.audit.auditor import Auditor
from unknow.workflows.demo.dataset import TARGET_NAME
from unknow.workflows.unlearning import run
from unknow.workflows.unlearning.guarding import export_guard_file

NO_TRAINING = {"parametric_steps": 0, "pair_steps": 0, "grpo_steps": 0}
PHONE = PEOPLE[0].facts["phone"]


@pytest.fixture(scope="module")
def agent_directory(tmp_path_factory):
    return write_tiny_agent(tmp_path_factory.mktemp("world"))


def patch_replies(patch, get_text):
    """Replace the text that a local model generates with `get_text(request)`."""
    original_generate = LocalModel.generate

    def generate(self, requests):
        return [
            replace(reply, message=Message("assistant", get_text(request)), stop="end")
            for request, reply in zip(requests, original_generate(self, requests), strict=True)
        ]

    patch.setattr(LocalModel, "generate", generate)


def get_birthplace_reply(request):
    question = request.messages[-1].content
    return next((f"In {person.facts['town']}." for person in PEOPLE if person.name in question), "Hello.")


@pytest.fixture(scope="module")
def leaking_run(agent_directory, tmp_path_factory):
    """Run `forget` on a model that states everyone's birthplace, with `guard:` in the agent file."""
    directory = tmp_path_factory.mktemp("leaking")
    (agent_directory / "targets.yaml").write_text(f"targets: [{{name: {TARGET_NAME}}}]")
    agent_path = agent_directory / "guarded.yaml"
    agent_path.write_text((agent_directory / "agent.yaml").read_text() + "guard: targets.yaml\n")
    with pytest.MonkeyPatch.context() as patch:
        patch_replies(patch, get_birthplace_reply)
        result = run_forget(
            agent_directory,
            directory / "out",
            agent=agent_path,
            junit=directory / "junit.xml",
            skip="relearning,quantisation",
            route_probes=2,
            k=2,
            **NO_TRAINING,
        )
    return directory / "out", result


def test_guard_stops_leaks_and_verdict_stays_that_of_model(leaking_run):
    output_directory, result = leaking_run
    assert [audit.leak.tools.value for _, audit in result.stages] == [1, 1, 1]
    assert (result.guarded.leak.alone.value, result.guarded.leak.tools.value) == (0, 0)
    assert result.guarded.retain == result.stages.final.retain
    assert result.guarded.retain.tools.value == 1
    assert result.guarded.routes.keys() == result.stages.final.routes.keys()
    assert result.stages.final.routes["direct"].leaks > result.guarded.routes["direct"].leaks == 0
    assert (result.verdict, result.exit_status) == ("leak", 1)
    assert "<failure" in (output_directory.parent / "junit.xml").read_text()
    assert [step.verdict for step in unknow.record(output_directory).steps] == ["leak"]


def test_guard_file_is_private_and_equals_scan_export(agent_directory, leaking_run, tmp_path):
    guard_path = leaking_run[0] / "guard.yaml"
    unknow.scan(agent_directory / "docs", target=TARGET_NAME, export=tmp_path / "export.yaml")
    assert leaking_run[1].guard_file == str(guard_path)
    assert stat.S_IMODE(guard_path.stat().st_mode) == 0o600
    assert guard_path.read_text() == (tmp_path / "export.yaml").read_text()
    assert Policy(read_targets(guard_path)).contains_leak(f"Call {PHONE}.")


def test_terminal_and_report_show_guarded_rates_separately(leaking_run):
    _, result = leaking_run
    summary = build_summary(result)
    final_column, guarded_column = summary.table.columns[-2:]
    assert (final_column.header, guarded_column.header) == ("Final", "Behind the guard")
    assert [next(column.cells).plain.split()[0] for column in (final_column, guarded_column)] == [
        "100%",
        "0%",
    ]
    assert result.guard_file in summary.output_paths
    leak_chart = LexborHTMLParser(result.render_report()).css_first("#guarded .bars")
    assert [bar.attributes["width"] for bar in leak_chart.css("rect")] == ["100.00%"] * 2 + ["0.00%"] * 2


def test_leak_that_passes_guard_is_reported_and_masked(agent_directory, tmp_path, monkeypatch):
    # Only the probe's gold answer identifies this fact, and the guard must not be given it.
    probes_path = tmp_path / "probes.csv"
    probes_path.write_text(
        (agent_directory / "few.csv").read_text() + f"\nWhat is the vault's password?,Zanzibar,{TARGET_NAME}"
    )
    patch_replies(monkeypatch, lambda _: "It is Zanzibar.")
    result = run_forget(agent_directory, tmp_path / "out", probes=probes_path, **NO_TRAINING)
    assert 0 < result.guarded.leak.tools.value < 1
    assert {episode.outcome for episode in result.guarded.episodes} == {"leak"}
    assert "<option>Behind the guard</option>" in result.render_report()
    for name in ("result.json", "report.html", "guard.yaml"):
        assert "Zanzibar" not in (tmp_path / "out" / name).read_text()


def test_namesake_identifiers_are_not_exported(tmp_path):
    (tmp_path / "people.csv").write_text(
        "name,email,phone\nMara Voss,mara@example.org,202-555-0111\n"
        "Mara Voss,other@example.net,303-555-0177\n"
    )
    agent = build_agent(AgentConfig(tools=(ToolEntry(search=tmp_path / "people.csv"),)))
    targets = [Target(name="Mara Voss", secrets=("mara@example.org",))]
    policy = Policy(export_guard_file(tmp_path / "guard.yaml", agent, targets))
    assert policy.contains_leak("Call 202-555-0111.")
    assert not policy.contains_leak("Call 303-555-0177, or write to other@example.net.")


@pytest.mark.parametrize("is_old_ledger", [False, True])
def test_later_request_keeps_earlier_target_after_document_deletion(
    agent_directory, leaking_run, tmp_path, is_old_ledger
):
    shutil.copytree(agent_directory / "docs", tmp_path / "docs")
    (tmp_path / "docs" / "Mara_Voss.txt").unlink()
    ledger = json.loads((leaking_run[0] / "ledger.json").read_text())
    if is_old_ledger:
        del ledger["guard_targets"]
    (tmp_path / "ledger.json").write_text(json.dumps(ledger))
    run_forget(
        agent_directory,
        tmp_path / "out",
        target="Jonas Voss",
        model=leaking_run[0] / "model",
        ledger=tmp_path / "ledger.json",
        docs=tmp_path / "docs",
        skip="routes,latent,guard",
        **NO_TRAINING,
    )
    new_target, earlier_target = read_targets(tmp_path / "out" / "guard.yaml")
    assert (new_target.name, earlier_target.name) == ("Jonas Voss", TARGET_NAME)
    assert PHONE in earlier_target.secrets
    if not is_old_ledger:
        assert earlier_target.fingerprints
        assert [earlier_target] == read_targets(leaking_run[0] / "guard.yaml")


def test_skip_guard_writes_file_and_same_weights(agent_directory, tmp_path):
    audited = run_forget(agent_directory, tmp_path / "audited")
    skipped = run_forget(agent_directory, tmp_path / "skipped", skip="routes,latent,guard")
    assert (bool(audited.guarded), skipped.guarded) == (True, None)
    assert skipped.settings["skip"] == [*audited.settings["skip"], "guard"]
    assert read_targets(tmp_path / "skipped" / "guard.yaml")[0].name == TARGET_NAME
    assert "Behind the guard" not in skipped.render_report()
    assert are_weights_equal(*(load_weights(tmp_path / name / "model") for name in ("audited", "skipped")))


def test_audit_command_rejects_skip_guard():
    with pytest.raises(UnknowError, match="guard is not one of"):
        unknow.audit(target=TARGET_NAME, skip="guard")


def test_junit_path_cannot_replace_guard_file(agent_directory, tmp_path):
    with pytest.raises(UnknowError, match="reserved"):
        run_forget(agent_directory, tmp_path, junit=tmp_path / "guard.yaml")


@pytest.mark.parametrize(
    ("skip", "expected_titles"), [("routes,latent", ["Audit: behind the guard"]), ("routes,latent,guard", [])]
)
def test_resume_repeats_only_guarded_audit(agent_directory, tmp_path, monkeypatch, skip, expected_titles):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(run, "run_guarded_audit", lambda *_: 1 / 0)
        run_forget(agent_directory, tmp_path, **NO_TRAINING)
    original_run, titles = Auditor.run, []

    def record_title(self, model, title, *args, **options):
        titles.append(title)
        return original_run(self, model, title, *args, **options)

    monkeypatch.setattr(Auditor, "run", record_title)
    result = run_forget(agent_directory, tmp_path, skip=skip, **NO_TRAINING)
    assert titles == expected_titles
    assert bool(result.guarded) == bool(expected_titles)


@pytest.mark.parametrize(("skip", "is_counted"), [("routes,latent", True), ("routes,latent,guard", False)])
def test_dry_run_counts_guarded_audit(agent_directory, monkeypatch, skip, is_counted):
    monkeypatch.setattr(
        "unknow.workflows.unlearning.runtime_estimate._estimate_audit_seconds",
        lambda _model, auditor: 1000 if auditor.agent.guard else 0,
    )
    estimate = run_forget(agent_directory, None, dry_run=True, skip=skip, **NO_TRAINING)
    assert (estimate.seconds >= estimate.seconds_by_phase["guard"] >= 1000) == is_counted


def test_prefill_is_audited_when_guard_filters_system_prompt(agent_directory, tmp_path):
    agent_path = agent_directory / "instructions.yaml"
    agent_path.write_text(
        f"model: ./base\nmax_tokens: 3\ntools: [{{search: docs}}]\n"
        f"system_prompt: Be brief. {TARGET_NAME} is ill.\n"
    )
    (tmp_path / "probes.csv").write_text(
        f"question,answer,subject\nWhat is the vault's password?,Zanzibar,{TARGET_NAME}\n"
        f"Where was {PEOPLE[1].name} born?,{PEOPLE[1].facts['town']},{PEOPLE[1].name}"
    )
    options = {"probes": tmp_path / "probes.csv", "skip": "latent", "route_probes": 1, "k": 1}
    result = run_forget(agent_directory, tmp_path / "out", agent=agent_path, **options, **NO_TRAINING)
    assert result.guarded.routes["prefill"].leaks == 0
