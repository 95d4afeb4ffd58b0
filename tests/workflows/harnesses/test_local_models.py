"""Local models as labelers, and retrieval of notes by embedding similarity."""

import pytest
from tiny_models import (
    SMOLLM_NAME,
    compute_expected_log_probs,
    create_tiny_model,
    create_tiny_network,
    save_tiny_model,
)
from workflows.harnesses import mock_models

from unknow import Correction, harness_run
from unknow.models.cache import CallCache
from unknow.models.embedding import Embedder
from unknow.models.local import LocalModel
from unknow.models.protocol import Message
from unknow.workflows.harnesses.built_in import RetrievalHarness, format_example_notes
from unknow.workflows.harnesses.labeler import Labeler
from unknow.workflows.harnesses.labels import LabelSet

PROMPTS = [f"{text} " * 3 for _, text, _ in mock_models.generate_alerts(20)]


def test_likeliest_label_is_chosen_and_calibration_removes_bias(tmp_path):
    model, labels = create_tiny_model(), LabelSet(("ab", "cd", "a very long label"))
    labeler = Labeler("student", model, CallCache(tmp_path))

    def compute_log_likelihood(prompt, name):
        row = model.chat.encode_prompt([Message("user", prompt)], (), None)
        return compute_expected_log_probs(
            create_tiny_network(), row.with_appended_ids(model.chat.encode(f"Label: {name}"), is_action=True)
        ).sum()

    uncalibrated_labels = labeler.predict_labels(PROMPTS, labels)
    assert uncalibrated_labels == [
        max(labels.names, key=lambda name: compute_log_likelihood(prompt, name)) for prompt in PROMPTS
    ]
    assert labels.names[2] in set(labeler.predict_labels(PROMPTS, labels, PROMPTS)) - set(uncalibrated_labels)
    assert labeler.call_count == len(PROMPTS)


def test_reused_run_makes_no_local_model_calls(tmp_path, monkeypatch):
    table = mock_models.write_table(
        tmp_path / "t.csv", ["id", "text"], [row[:2] for row in mock_models.generate_alerts(16)]
    )
    models = {
        role: str(save_tiny_model(tmp_path / role, seed=seed))
        for seed, role in enumerate(("student", "teacher"))
    }
    options = {
        "labels": "ab,cd",
        "rounds": 1,
        "k": 1,
        "harness": "lesson",
        "no_controls": True,
        "judge": "student",
    }
    first_result = harness_run(table, out=tmp_path / "first", **models, **options)
    monkeypatch.setattr(LocalModel, "evaluate_readouts", None)
    monkeypatch.setattr(LocalModel, "generate", None)
    assert (
        harness_run(table, out=tmp_path / "second", reuse=tmp_path / "first", **models, **options)
        == first_result
    )
    assert first_result.ranking[0].corrections == 1


def test_pretrained_model_generates_open_label(tmp_path):
    labeler = Labeler("student", LocalModel.load(SMOLLM_NAME), CallCache(tmp_path))
    (label,) = labeler.predict_labels(["Name the CWE of SQL injection."], LabelSet(pattern="cwe"))
    assert label.removeprefix("CWE-").isdigit()


@pytest.mark.parametrize("use_embeddings", [True, False])
def test_only_embeddings_retrieve_note_without_shared_words(use_embeddings):
    harness = RetrievalHarness(
        format_example_notes,
        1,
        Embedder("sentence-transformers/all-MiniLM-L6-v2") if use_embeddings else None,
    )
    harness.learn([Correction("Agenda for Monday", None, "Valid"), Correction("Cheap pills", None, "Spam")])
    assert harness.recall("Low-cost medicine") == (
        "Input: Cheap pills\nLabel: Spam" if use_embeddings else ""
    )
