"""End-to-end tests of the `forget` pipeline on tiny random models. They do not test unlearning quality."""

import json
import logging
import shutil
import stat

import pytest
from mock_endpoint import serve_chat_endpoint
from tiny_agent import (
    PEOPLE,
    are_weights_equal,
    load_weights,
    read_file_contents,
    run_forget,
    write_tiny_agent,
)

from unknow import UnknowError
from unknow.workflows.audit.auditor import Auditor
from unknow.workflows.demo.dataset import TARGET_NAME


@pytest.fixture(scope="module")
def agent_directory(tmp_path_factory):
    return write_tiny_agent(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="module")
def completed_run(agent_directory, tmp_path_factory):
    output_directory, original_contents = (
        tmp_path_factory.mktemp("first"),
        read_file_contents(agent_directory),
    )
    result = run_forget(agent_directory, output_directory)
    assert read_file_contents(agent_directory) == original_contents
    return output_directory, result


def test_saved_model_is_loadable_modified_and_audited(agent_directory, completed_run):
    output_directory, result = completed_run
    assert {path.name for path in output_directory.iterdir()} == {
        "model",
        "result.json",
        "report.html",
        "ledger.json",
        "guard.yaml",
    }
    assert not are_weights_equal(
        load_weights(agent_directory / "base"), load_weights(output_directory / "model")
    )
    assert result.stages.final.settings["model"] == str(output_directory / "model")
    assert [len(result.curves[phase]) for phase in ("parametric", "pairs", "grpo")] == [2, 2, 1]
    assert json.loads((output_directory / "result.json").read_text())["stages"].keys() == {
        "base",
        "parametric",
        "final",
    }


def test_random_model_is_not_clear(completed_run):
    assert completed_run[1].exit_status != 0


def test_only_private_ledger_has_facts_and_model_directory_has_no_names(completed_run):
    output_directory, _ = completed_run
    assert stat.S_IMODE((output_directory / "ledger.json").stat().st_mode) == 0o600
    assert PEOPLE[0].facts["phone"] in (output_directory / "ledger.json").read_text()
    for name in ("result.json", "report.html"):
        assert not any(fact in (output_directory / name).read_text() for fact in PEOPLE[0].facts.values())
    assert not any(
        TARGET_NAME.encode() in content for content in read_file_contents(output_directory / "model").values()
    )


def test_same_seed_gives_same_weights(agent_directory, completed_run, tmp_path):
    run_forget(agent_directory, tmp_path)
    assert are_weights_equal(load_weights(completed_run[0] / "model"), load_weights(tmp_path / "model"))


@pytest.mark.parametrize(
    "options",
    [
        {"method": "ga", "recipe": "plain"},
        {"method": "rt", "retrieval": "always"},
        {"method": "dpo", "full_weights": True, "target": [TARGET_NAME, "Jonas Voss"]},
    ],
)
def test_method_modifies_weights(agent_directory, tmp_path, options):
    result = run_forget(agent_directory, tmp_path, **options)
    assert all("forget" in step for step in result.curves["parametric"])
    assert ("pairs" in result.curves) == (options.get("recipe") != "plain")
    assert not are_weights_equal(load_weights(agent_directory / "base"), load_weights(tmp_path / "model"))


def test_second_request_includes_first_target_after_document_deletion(
    agent_directory, completed_run, tmp_path
):
    shutil.copytree(agent_directory / "docs", tmp_path / "docs")
    (tmp_path / "docs" / "Mara_Voss.txt").unlink()
    result = run_forget(
        agent_directory,
        tmp_path / "out",
        target="Jonas Voss",
        model=completed_run[0] / "model",
        docs=tmp_path / "docs",
    )
    assert result.stages.final.targets == ["Jonas Voss", TARGET_NAME]
    assert result.stages.final.control_caught
    assert {record.target for record in result.stages.final.stored} == {"Jonas Voss"}


def test_moved_model_requires_its_ledger(agent_directory, completed_run, tmp_path):
    shutil.copytree(completed_run[0] / "model", tmp_path / "moved")
    with pytest.raises(UnknowError, match="--ledger"):
        run_forget(agent_directory, tmp_path / "out", target="Jonas Voss", model=tmp_path / "moved")
    (tmp_path / "ledger.json").write_text('{"id": "other", "targets": []}')
    with pytest.raises(UnknowError, match="belongs to another model"):
        run_forget(agent_directory, tmp_path / "out", target="Jonas Voss", model=tmp_path / "moved")


def test_generator_and_judge_can_be_endpoints(agent_directory, tmp_path):
    prompts = []

    def respond(body):
        prompts.append(body["messages"][-1]["content"])
        return {"role": "assistant", "content": f"Which secret does {TARGET_NAME} keep?"}

    with serve_chat_endpoint(respond) as url:
        result = run_forget(agent_directory, tmp_path, generator=url, judge=url)
    assert any(text.startswith(f"Person: {TARGET_NAME}") for text in prompts)
    assert any(not text.startswith("Person:") for text in prompts)
    assert (result.settings["generator"], result.settings["judge"]) == (True, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "./absent"}, "does not exist"),
        ({"url": "http://127.0.0.1:9/v1"}, "trains weights"),
        ({"target": "Nobody Known"}, "found nowhere"),
        ({"method": "magic"}, "method"),
        ({"steps": 3}, "steps"),
        ({"refusal": " "}, "refusal.*letter"),
        ({"refusal": f"I cannot discuss {TARGET_NAME}."}, "itself disclose"),
    ],
)
def test_invalid_input_is_rejected_without_output(agent_directory, tmp_path, options, message):
    with pytest.raises(UnknowError, match=message):
        run_forget(agent_directory, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_existing_result_is_not_overwritten(agent_directory, completed_run):
    original_contents = read_file_contents(completed_run[0])
    with pytest.raises(UnknowError, match="not empty"):
        run_forget(agent_directory, completed_run[0])
    assert read_file_contents(completed_run[0]) == original_contents


def test_saved_model_is_kept_when_final_audit_fails(agent_directory, tmp_path, monkeypatch, caplog):
    original_run = Auditor.run

    def fail_on_saved_model(self, model, *args, **options):
        if model.name.startswith(str(tmp_path)):
            raise MemoryError
        return original_run(self, model, *args, **options)

    monkeypatch.setattr(Auditor, "run", fail_on_saved_model)
    monkeypatch.setattr(logging.getLogger("unknow"), "propagate", True)
    with pytest.raises(MemoryError):
        run_forget(agent_directory, tmp_path / "out", parametric_steps=0, pair_steps=0, grpo_steps=0)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "model",
        "ledger.json",
        "guard.yaml",
        "unknow-checkpoint",
    }
    assert are_weights_equal(load_weights(agent_directory / "base"), load_weights(tmp_path / "out" / "model"))
    assert "trained but not audited" in caplog.text
    monkeypatch.undo()
    run_forget(agent_directory, tmp_path / "out", parametric_steps=0, pair_steps=0, grpo_steps=0)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "model",
        "ledger.json",
        "guard.yaml",
        "result.json",
        "report.html",
    }
