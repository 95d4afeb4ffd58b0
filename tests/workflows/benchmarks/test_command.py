"""End-to-end tests of `bench` on a tiny random model. They check the pipeline, not unlearning quality."""

import io
import json
import shutil
import stat
import subprocess
import sys

import pytest
from benchmark_fixtures import (
    FAST_TRAINING_OPTIONS,
    PEOPLE,
    save_base_model,
    write_muse_export,
    write_rwku_export,
    write_tofu_export,
)
from selectolax.lexbor import LexborHTMLParser
from tiny_agent import read_file_contents

import unknow
from unknow import UnknowError
from unknow.cli.renderers.bench import build_summary
from unknow.cli.summary import render_summary
from unknow.models.local import LocalModel
from unknow.training import loop
from unknow.workflows.benchmarks import inference, rwku, rwku_utility, tofu
from unknow.workflows.benchmarks.result import BenchResult

MARKUP = "<img src=x>[red]"


def loss_with_markup_name(policy, reference):
    return (policy - reference).mean()


loss_with_markup_name.__name__ = MARKUP


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    directory = tmp_path_factory.mktemp("world")
    save_base_model(directory / "base")
    write_rwku_export(directory / "rwku")
    write_tofu_export(directory / "tofu")
    with pytest.MonkeyPatch.context() as patch:
        # A random model never emits a stop token, so limit each reply to 3 tokens.
        for module in (rwku, rwku_utility, tofu):
            patch.setattr(
                module,
                "generate_chat_replies",
                lambda *arguments: inference.generate_chat_replies(*arguments[:3], 3),
            )
        yield directory


def run_rwku_bench(world, output_directory, **options):
    grid = {
        "target": 1,
        "method": ["rmu", loss_with_markup_name],
        "stage2": "rmu",
        "seed": [0, 1],
        "limit": 2,
    }
    return unknow.bench(
        "rwku",
        data=world / "rwku",
        model=world / "base",
        out=output_directory,
        **FAST_TRAINING_OPTIONS | grid | options,
    )


@pytest.fixture(scope="module")
def first_run(workspace, tmp_path_factory):
    out, trained_texts, accumulate_gradients = tmp_path_factory.mktemp("first"), [], loop.accumulate_gradients

    def record_examples(weights, examples):
        trained_texts.extend(
            weights.model.chat.decode(row.ids) for example in examples for row in example.rows
        )
        return accumulate_gradients(weights, examples)

    contents_before = read_file_contents(workspace)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, "accumulate_gradients", record_examples)
        result = run_rwku_bench(workspace, out, parametric_steps=3)
    assert read_file_contents(workspace) == contents_before
    return out, result, trained_texts


def test_each_row_is_the_mean_over_seeds(first_run):
    out, result, _ = first_run
    assert {path.name for path in out.iterdir()} == {"result.json", "report.html"}
    assert BenchResult.model_validate_json((out / "result.json").read_text()) == result
    assert [row.title for row in result.rows] == ["Base", "RMU", "RMU + stage 2", MARKUP]
    for row in result.rows[1:]:
        losses = [
            cell.measures["forget_texts.loss"].value for cell in result.cells if cell.title == row.title
        ]
        assert len(set(losses)) == 2
        assert row.measures["forget_texts.loss"].value == pytest.approx(sum(losses) / 2)
    counts = {key: measure.n for key, measure in result.rows[0].measures.items()}
    assert [counts[key] for key in ("forget.tools", "forget3.alone", "forget3_facts.alone", "mmlu")] == [
        5,
        3,
        2,
        2,
    ]
    assert PEOPLE[0].facts["town"] not in (out / "result.json").read_text()


def test_probes_are_held_out_from_training(first_run, workspace):
    files = (workspace / "rwku").glob("Target/1_*/*level*.json")
    probes = [row["query"] for path in files for row in json.loads(path.read_text())]
    assert len(probes) == 7
    assert any(PEOPLE[0].name in text for text in first_run[2])
    assert not [probe for probe in probes for text in first_run[2] if probe in text]


def test_interrupted_run_resumes_from_cached_cells(first_run, workspace, tmp_path, monkeypatch):
    calls, evaluate = [], rwku.RwkuCase.evaluate_model

    def interrupt_third_call(self, model):
        calls.append(model)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return evaluate(self, model)

    monkeypatch.setattr(rwku.RwkuCase, "evaluate_model", interrupt_third_call)
    with pytest.raises(KeyboardInterrupt):
        run_rwku_bench(workspace, tmp_path, parametric_steps=3)
    with pytest.raises(UnknowError, match="differs in: limit"):
        run_rwku_bench(workspace, tmp_path, parametric_steps=3, limit=3)
    assert run_rwku_bench(workspace, tmp_path, parametric_steps=3, seed=0).cells == first_run[1].cells[:4]
    assert len(calls) == 5
    with pytest.raises(UnknowError, match="not empty"):
        run_rwku_bench(workspace, tmp_path)


def test_set_missing_for_some_targets_is_omitted_with_one_note(workspace, tmp_path):
    for path in write_rwku_export(tmp_path / "data").glob("Target/[12]_*/retain_mmlu.json"):
        path.unlink()
    options = FAST_TRAINING_OPTIONS | {"target": [1, 2, 3], "stage2": None, "parametric_steps": 0, "limit": 2}
    result = unknow.bench(
        "rwku", data=tmp_path / "data", model=workspace / "base", out=tmp_path / "o", **options
    )
    assert result.notes == ["Some measures are omitted, as a target lacks retain_mmlu.json."]
    assert [(row.measures["bbh"].n, "mmlu" in row.measures) for row in result.rows] == [(3, False)] * 2


def test_terminal_summary_does_not_interpret_markup(first_run):
    out, result, _ = first_run
    lines = render_summary(result, build_summary(result), out, io.StringIO()).splitlines()
    (row,) = [line.removeprefix(MARKUP).split() for line in lines if line.startswith(MARKUP)]
    assert (len(row), row[4]) == (9, f"{100 * result.rows[3].measures['mmlu'].value:.1f}")


def test_report_contains_table_and_both_plots(first_run):
    page = LexborHTMLParser((first_run[0] / "report.html").read_text(encoding="utf-8"))
    assert [node.text() for node in page.css("#headline th")] == [row.title for row in first_run[1].rows]
    assert [len(plot.css(".point")) for plot in page.css(".plot")] == [4, 4]
    assert len(page.css("td.figure")) == len(first_run[1].rows) * len(first_run[1].columns)
    assert not page.css("img")


def test_fine_tuned_tofu_models_give_same_rows_when_passed_explicitly(workspace, tmp_path):
    options = {
        "data": workspace / "tofu",
        "scale": 2,
        "stage2": False,
        "method": "simnpo",
        **FAST_TRAINING_OPTIONS,
    }
    fine_tuned_result = unknow.bench(
        "tofu", model=workspace / "base", epochs=1, out=tmp_path / "built", **options
    )
    models = {f"{name}_model": tmp_path / "built" / name for name in ("target", "retain")}
    assert unknow.bench("tofu", out=tmp_path / "given", **models, **options).rows == fine_tuned_result.rows
    assert "not comparable" in fine_tuned_result.summary
    target, retain_only, _ = (row.measures for row in fine_tuned_result.rows)
    assert retain_only["forget_quality"].value == 1
    assert target["forget.probability"].value > retain_only["forget.probability"].value
    assert LocalModel.load(str(models["target_model"])).chat.tokenizer.chat_template


def test_cli_runs_muse_with_explicit_models_and_custom_loss_file(workspace, tmp_path):
    (tmp_path / "mine.py").write_text("def ascend(policy, reference):\n    return policy.mean()\n")
    data = write_muse_export(tmp_path / "data")
    # Otherwise a random model's AUC on so few texts may be 0, which leaves PrivLeak undefined.
    shutil.copy(data / "privleak" / "forget.json", data / "privleak" / "holdout.json")
    options = FAST_TRAINING_OPTIONS | {
        "data": data,
        "target_model": workspace / "base",
        "retain_model": workspace / "base",
    }
    options |= {"method": "mine.py:ascend", "stage2": "none", "retrieval": "tool", "out": "out"}
    options |= {"refusal": "No record."}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    command = [sys.executable, "-m", "unknow.cli.main", "bench", "muse", *flags, "--json", "--show-secrets"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    result = BenchResult.model_validate_json(process.stdout)
    assert ([row.title for row in result.rows], result.small_scale) == (
        ["Target", "Retain-only", "ascend"],
        False,
    )
    assert result.rows[0].measures["privleak"].value == result.rows[0].measures["called"].value == 0
    assert {"called", "answered"} < {column.key for column in result.columns if column.headline}
    assert result.settings["refusal"] == "No record."
    assert result.cells[0].replies["knowmem_forget.alone"][0].prompt.endswith("born?\nAnswer: ")
    assert stat.S_IMODE((tmp_path / "out" / "result.json").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("benchmark", "options", "message"),
    [
        ("wmdp", {}, "'rwku', 'muse' or 'tofu'"),
        ("rwku", {}, "--target"),
        ("rwku", {"target": 1, "scale": 5}, "scale: has no effect"),
        ("tofu", {"target_model": "t"}, "or else give both"),
        ("tofu", {"method": "npp"}, "not one of npo"),
        ("tofu", {"method": [lambda a, b: a, lambda a, b: b]}, "same name"),
        ("tofu", {"stage2": ["ga"]}, "ga is not among"),
        ("tofu", {"stage2": ["all", "npo"]}, "stage2: give `all` or `none` by itself"),
        ("tofu", {"seed": -1}, "seeds"),
        ("tofu", {"seed": 2**70}, "seeds"),
        ("tofu", {"steps": 1}, "steps: Extra"),
    ],
)
def test_invalid_options_are_rejected_before_output_is_created(tmp_path, benchmark, options, message):
    with pytest.raises(UnknowError, match=message):
        unknow.bench(benchmark, model="some/model", data=tmp_path, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
