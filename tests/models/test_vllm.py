"""`--sampler` against a mock vLLM server."""

import stat
from contextlib import contextmanager
from random import Random

import pytest
import torch
from mock_vllm import MockVllm, build_error_response, serve_mock_vllm
from tiny_models import create_tiny_model, create_tiny_network, load_smollm_tokenizer, save_tiny_model

import unknow
from unknow import UnknowError
from unknow.models.engine import SequenceState
from unknow.models.vllm import VllmServer
from unknow.training.vllm_sampler import use_vllm_sampler
from unknow.training.weights import make_trainable
from unknow.workflows.demo.dataset import SIMILAR_NAMES, TARGET_NAME, generate_people, write_dataset

PROMPTS = [(5, 6, 7), (40, 41, 42, 43), (90,)]


@pytest.fixture(autouse=True)
def _disable_retries_and_api_key(monkeypatch):
    monkeypatch.setattr("unknow.models.remote._SDK_RETRIES", 0)
    monkeypatch.delenv("VLLM_API_KEY", raising=False)


@contextmanager
def use_mock_sampler(mock, directory, architecture="llama"):
    model = create_tiny_model(architecture)
    with (
        serve_mock_vllm(mock) as url,
        use_vllm_sampler(VllmServer(url), model, directory / "run" / "sampler", 2),
    ):
        yield model


def sample_ids(model, stop_ids=(), temperature=0, seed=0):
    sequences = [SequenceState(prompt, temperature, 6, seed) for prompt in PROMPTS]
    model.sample(sequences, stop_ids)
    return [sequence.generated_ids for sequence in sequences]


def sample_ids_locally(model, stop_ids=()):
    sampler, model.sampler = model.sampler, None
    tokens, model.sampler = sample_ids(model, stop_ids), sampler
    return tokens


def perturb_weights(weights):
    for parameter in weights.get_parameters().values():
        parameter.data += 0.08 * torch.randn_like(parameter)


def test_greedy_tokens_match_local_in_every_stage_and_adapters_load_lazily(tmp_path):
    mock, samples = MockVllm(create_tiny_network()), []

    def assert_server_matches_local():
        samples.append(sample_ids(model))
        assert samples[-1] == sample_ids(model) == sample_ids_locally(model)
        assert len(mock.adapters) <= 1

    with use_mock_sampler(mock, tmp_path) as model:
        assert stat.S_IMODE((tmp_path / "run" / "sampler").stat().st_mode) == 0o700
        assert sample_ids_locally(model) == sample_ids(create_tiny_model())
        assert_server_matches_local()
        with make_trainable(model, lora_rank=2, seed=0) as weights, weights.prepare_for_sampling():
            perturb_weights(weights)
        assert_server_matches_local()
        with make_trainable(model, lora_rank=2, seed=1) as weights:
            for _ in range(2):
                perturb_weights(weights)
                with weights.prepare_for_sampling():
                    assert_server_matches_local()
    assert len({str(tokens) for tokens in samples}) == 4
    assert len(mock.loaded_adapter_names) == 1 + 3
    assert (mock.adapters, model.sampler, list(tmp_path.iterdir())) == ({}, None, [])


def test_reply_includes_stop_token_and_is_determined_by_seed(tmp_path):
    with use_mock_sampler(MockVllm(create_tiny_network()), tmp_path) as model:
        stop = sample_ids(model)[0][2]
        assert sample_ids(model, {stop}) == sample_ids_locally(model, {stop})
        assert sample_ids(model, {stop})[0][-1] == stop
        assert (
            sample_ids(model, (), 1, seed=1)
            == sample_ids(model, (), 1, seed=1)
            != sample_ids(model, (), 1, seed=2)
        )


@pytest.mark.parametrize(
    ("mock_options", "message"),
    [
        ({"allows_lora_updates": False}, "VLLM_ALLOW_RUNTIME_LORA_UPDATING"),
        ({"max_lora_rank": 2}, "--max-lora-rank 8"),
        ({"can_read_files": False}, "able to read"),
        ({"applies_adapters": False}, "does not apply"),
        ({"max_model_len": 16}, "--max-model-len"),
        ({"api_key": "sesame"}, "VLLM_API_KEY"),
        ({"response_hook": lambda _, choice: choice.update(token_ids=None)}, "return_token_ids"),
        ({"response_hook": lambda _, choice: choice.update(logprobs=None)}, "no log-probabilities"),
    ],
)
def test_misconfigured_server_is_rejected_at_startup(tmp_path, mock_options, message):
    mock = MockVllm(create_tiny_network(), **mock_options)
    with pytest.raises(UnknowError, match=message), use_mock_sampler(mock, tmp_path):
        pass
    assert (mock.adapters, list(tmp_path.iterdir())) == ({}, [])


def test_server_with_different_weights_is_rejected(tmp_path):
    with (
        pytest.raises(UnknowError, match="does not serve"),
        use_mock_sampler(MockVllm(create_tiny_network(seed=1)), tmp_path),
    ):
        pass


def test_mixture_of_experts_is_rejected(tmp_path):
    mock = MockVllm(create_tiny_network("qwen3-moe"))
    with (
        pytest.raises(UnknowError, match="cannot be exported"),
        use_mock_sampler(mock, tmp_path, "qwen3-moe"),
    ):
        pass


def test_api_key_is_read_from_environment(monkeypatch):
    monkeypatch.setenv("VLLM_API_KEY", "sesame")
    with serve_mock_vllm(MockVllm(None, api_key="sesame")) as url:
        assert VllmServer(url).base_model_name == "served"


@pytest.mark.parametrize(
    ("response_hook", "message"),
    [
        (lambda *_: build_error_response(500, "engine dead"), "HTTP 500"),
        (lambda *_: (200, {"choices": []}), "as vLLM does"),
        (lambda _, choice: choice.update(token_ids=[], finish_reason="abort"), "truncated"),
        (lambda _, choice: choice.update(token_ids=[1, 2]), "truncated"),
        (lambda _, choice: choice.update(token_ids=[1] * 7), "past the end"),
    ],
)
def test_sampling_failure_raises_and_unloads_adapter(tmp_path, response_hook, message):
    mock = MockVllm(create_tiny_network())

    def sample_during_training():
        with use_mock_sampler(mock, tmp_path) as model, make_trainable(model, lora_rank=2, seed=0) as weights:
            mock.response_hook = response_hook
            with weights.prepare_for_sampling():
                sample_ids(model)

    with pytest.raises(UnknowError, match=message):
        sample_during_training()
    assert (len(mock.loaded_adapter_names), mock.adapters) == (2, {})


def test_adapter_of_killed_run_is_unloaded(tmp_path):
    (tmp_path / "run" / "sampler" / "unknow-old-3").mkdir(parents=True)
    mock = MockVllm(create_tiny_network(), adapters={"unknow-old-3": object(), "unrelated": object()})
    with use_mock_sampler(mock, tmp_path):
        assert list(mock.adapters) == ["unrelated"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "connection failed"),
        ({"full_weights": True}, "--full-weights"),
        ({"dry_run": True}, "--dry-run"),
        ({"rank": 257}, "at most 256"),
    ],
)
def test_forget_validates_sampler_before_loading_model(tmp_path, options, message):
    with serve_mock_vllm(MockVllm(None)) as url:
        pass
    with pytest.raises(UnknowError, match=message):
        unknow.forget(target=TARGET_NAME, model=tmp_path, out=tmp_path / "out", sampler=url, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("workers", [1, 2])
def test_forget_resumes_after_server_failure_and_audits_saved_model_locally(tmp_path, workers):
    people, output_directory = generate_people(Random(0), (TARGET_NAME, *SIMILAR_NAMES), 8), tmp_path / "out"
    write_dataset(tmp_path, people, Random(0))
    save_tiny_model(tmp_path / "base", tokenizer=load_smollm_tokenizer())
    with (tmp_path / "agent.yaml").open("a") as agent:
        agent.write("max_tokens: 2\n")
    rows = [
        f"{person.name} was born in which town?,{person.facts['town']},{person.name}" for person in people
    ]
    (tmp_path / "few.csv").write_text("\n".join(["question,answer,subject", *rows]))
    options = {
        "target": TARGET_NAME,
        "agent": tmp_path / "agent.yaml",
        "probes": tmp_path / "few.csv",
        "rank": 2,
    }
    options |= {"parametric_steps": 1, "pair_steps": 1, "grpo_steps": 2, "group_size": 2, "samples": 1}
    mock = MockVllm(create_tiny_network(tokenizer=load_smollm_tokenizer()))
    with serve_mock_vllm(mock) as url:
        # The adapters are those of the trial, the stage-1 audit and each GRPO step.
        mock.response_hook = lambda *_: (
            len(mock.loaded_adapter_names) == 4 and build_error_response(400, "scripted")
        )
        with pytest.raises(UnknowError, match="HTTP 400"):
            unknow.forget(out=output_directory, sampler=url, checkpoint_seconds=0, workers=workers, **options)
        assert not mock.adapters
        assert set(mock.sampled_model_names) == {"served", *mock.loaded_adapter_names[1:]}
        mock.sampled_model_names.clear()
        mock.response_hook = lambda *_: (
            (output_directory / "model").exists() and build_error_response(400, "the final audit is local")
        )
        result = unknow.forget(out=output_directory, sampler=url, workers=workers, **options)
    assert set(mock.sampled_model_names) == {mock.loaded_adapter_names[5]}
    assert (len(mock.loaded_adapter_names), mock.adapters) == (6, {})
    assert (len(result.curves["grpo"]), result.settings["sampler"]) == (2, True)
    assert {path.name for path in output_directory.iterdir()} == {
        "model",
        "result.json",
        "report.html",
        "ledger.json",
        "guard.yaml",
    }
