"""Files that release 0.5.0 (commit 02d7550) stored open whole. `write_fixtures.py` wrote them."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import unknow
from unknow.identity.target import read_targets
from unknow.workflows.unlearning.ledger import read_ledger

FIXTURES = Path(__file__).parent / "release_0_5_0"
RESULT_CLASSES = {
    "attribute": unknow.AttributeResult,
    "audit": unknow.AuditResult,
    "bench": unknow.BenchResult,
    "evolve": unknow.EvolveResult,
    "farl": unknow.FarlResult,
    "forget": unknow.ForgetResult,
    "harness": unknow.HarnessResult,
    "purge": unknow.PurgeResult,
    "record": unknow.RecordResult,
    "scan": unknow.ScanResult,
    "vet": unknow.VetResult,
    "watch": unknow.WatchResult,
}


@pytest.fixture
def release_directory(tmp_path):
    return shutil.copytree(FIXTURES, tmp_path / "release")


def flatten_json(value, path=()):
    """Return the set of (path, scalar) pairs of a JSON value."""
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {*flatten_json(child, (*path, key)) for key, child in items}
    return {(path, value)}


@pytest.mark.parametrize("command", RESULT_CLASSES)
def test_result_keeps_every_stored_value_and_renders(command):
    stored_text = (FIXTURES / "results" / command / "result.json").read_text(encoding="utf-8")
    result = RESULT_CLASSES[command].model_validate_json(stored_text)
    assert flatten_json(json.loads(stored_text)) - flatten_json(result.model_dump(mode="json")) == set()
    assert "</html>" in result.render_report()


def test_record_lists_every_stored_result():
    steps = unknow.record(FIXTURES / "results").steps
    assert {step.command for step in steps} == set(RESULT_CLASSES) - {"record"}


def test_memory_keeps_entries_index_and_tombstones(release_directory):
    with unknow.Memory(release_directory / "memory.db") as memory:
        assert len(memory.list()) == 11
        assert memory.search("Felix")[0].text.startswith("Felix Voss asked")
        assert memory.add("Mara Voss called again.") is None
        assert memory.add("Call back on 555-0111.") is None
        assert memory.add("Felix Voss called again.") is not None


def test_export_keeps_every_stored_value():
    [stored_target] = yaml.safe_load((FIXTURES / "export.yaml").read_text(encoding="utf-8"))["targets"]
    [target] = read_targets(FIXTURES / "export.yaml")
    assert all(stored_target[key] for key in ("secrets", "facts", "fingerprints"))
    assert flatten_json(stored_target) <= flatten_json(target.model_dump(mode="json"))


def test_ledger_keeps_every_stored_value(tmp_path):
    stored_targets = json.loads((FIXTURES / "ledger.json").read_text(encoding="utf-8"))["targets"]
    targets = read_ledger(tmp_path, FIXTURES / "ledger.json").targets
    assert stored_targets[0]["facts"]
    assert flatten_json(stored_targets) <= flatten_json(
        [target.model_dump(mode="json") for target in targets]
    )


def test_watch_store_lists_compares_and_rolls_back(release_directory):
    directory = release_directory / "watched"
    options = {"agent": directory / "agent.yaml", "store": directory / "store"}
    history = unknow.watch("log", **options).history
    assert [generation.status for generation in history] == ["anchor", "rejected"]

    result = unknow.watch(undo=True, **options)
    assert (result.verdict, [culprit.name for culprit in result.culprits]) == ("found", ["entry 2"])
    with unknow.Memory(directory / "memory.db") as memory:
        assert [entry.text for entry in memory.list()] == ["The shop opens at nine."]
