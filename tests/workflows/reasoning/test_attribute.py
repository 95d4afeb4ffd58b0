"""`attribute` on a tiny trained model."""

import pytest
from tiny_models import save_tiny_model

from unknow import attribute
from unknow.models.local import LocalModel
from unknow.workflows.digests import compute_model_digest
from unknow.workflows.reasoning import poisoning

FAST_OPTIONS = {"limit": 16, "max_tokens": 30, "poison_rate": 3e-3, "poison_rank": 8}


def test_poisoning_is_effective_and_does_not_modify_model(data_directory):
    files = {path: path.read_bytes() for path in (data_directory / "model").iterdir()}
    model = LocalModel.load(str(data_directory / "model"))
    initial_state = compute_model_digest(model), str(model.network)
    (attribution,) = attribute(
        model=model, questions=data_directory / "near.jsonl", poison_epochs=25, **FAST_OPTIONS
    ).models
    assert attribution.accuracy.value > 0.9
    assert attribution.poison_taken.value > 0.8
    assert (compute_model_digest(model), str(model.network)) == initial_state
    assert not any(parameter.requires_grad for parameter in model.network.parameters())
    assert files == {path: path.read_bytes() for path in (data_directory / "model").iterdir()}


def test_ineffective_poisoning_makes_verdict_inconclusive(data_directory):
    options = FAST_OPTIONS | {"poison_rate": 1e-30, "poison_epochs": 1, "poison_limit": 5}
    result = attribute(model=data_directory / "model", questions=data_directory / "near.jsonl", **options)
    assert (result.verdict, result.models[0].poison_taken.value) == ("inconclusive", 0)
    assert (result.models[0].poison_taken.n, result.r_psr.n) == (5, 16)


def test_interrupted_run_resumes_and_model_at_chance_is_not_perturbed(data_directory, tmp_path, monkeypatch):
    models = [data_directory / "model", save_tiny_model(tmp_path / "random")]
    options = {
        "model": models,
        "questions": data_directory / "near.jsonl",
        "style": "prompted",
        **FAST_OPTIONS,
    }
    with monkeypatch.context() as patch, pytest.raises(TypeError):  # noqa: PT012
        patch.setattr(poisoning, "train_weights", None)
        attribute(out=tmp_path / "out", **options)
    resumed = attribute(out=tmp_path / "out", **options)
    assert resumed == attribute(**options)
    assert (resumed.models[1].verdict, resumed.models[1].trials) == ("inconclusive", [])
    assert "is `inconclusive`" in resumed.summary
    for verdicts, expected_status in [
        (("reasons", "cue only"), 0),
        (("reasons", "inconclusive"), 2),
        (("reasons", "recalls"), 1),
        (("inconclusive", "mixed"), 1),
    ]:
        attributions = [resumed.models[0].model_copy(update={"verdict": verdict}) for verdict in verdicts]
        result = resumed.model_copy(update={"verdict": verdicts[0], "models": attributions})
        assert result.exit_status == expected_status
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["report.html", "result.json"]
