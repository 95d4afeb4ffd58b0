"""Tests that require a CUDA GPU."""

import os
import subprocess
import sys

import pytest
import torch
from tiny_agent import are_weights_equal, build_cli_flags, load_weights, write_tiny_agent
from tiny_models import build_token_row, create_byte_tokenizer, create_tiny_model, create_tiny_network

from benchmarks.performance.timing import networks
from unknow.models.engine import SequenceState
from unknow.models.local import LocalModel
from unknow.models.memory import MemoryFootprint
from unknow.training import losses
from unknow.training.grpo import build_grpo_examples
from unknow.training.loop import Batch, Example, accumulate_gradients, train_weights
from unknow.training.weights import FullWeights, LoraAdapter, make_trainable

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
GB = 10**9


def create_gpu_model(architecture, **config_overrides):
    return LocalModel(
        create_tiny_network(architecture, **config_overrides).cuda(), create_byte_tokenizer(), architecture
    )


def perturb_weights(trainable_weights):
    generator = torch.Generator().manual_seed(0)
    for parameter in trainable_weights.get_parameters().values():
        parameter.data = parameter.data + 0.05 * torch.randn(parameter.shape, generator=generator).to(
            parameter
        )


def sample_two_turns(model):
    """Sample sequences that end at different steps. One exceeds the key capacity of the first CUDA graph."""
    prompts = [tuple(range(n % 3, 40 + n % 5)) for n in range(30)]
    with model.open_session():
        for _ in range(2):
            sequences = [SequenceState(prompt, 0, 2 + n if n else 300, n) for n, prompt in enumerate(prompts)]
            model.sample(sequences, ())
            prompts = [(*sequence.prompt, *sequence.generated_ids, 9, 9) for sequence in sequences]
    return prompts


@pytest.mark.parametrize(
    "architecture", ["llama", "qwen3", "qwen3-window", "gemma3", "phi3", "gpt2", "qwen3-moe", "llama-dynamic"]
)
def test_cuda_graph_sampling_matches_cpu(architecture):
    model = create_gpu_model(architecture)
    if architecture in ("llama", "qwen3"):
        assert model.engine.uses_cuda_graphs
    assert sample_two_turns(model) == sample_two_turns(create_tiny_model(architecture))


def test_cuda_graph_remains_valid_after_cache_eviction(monkeypatch):
    def sample_ids(model):
        sequences = [SequenceState((n % 3,) * 12, 1.0, 10 + n, n) for n in range(24)]
        model.sample(sequences, ())
        return [sequence.generated_ids for sequence in sequences]

    expected = sample_ids(create_tiny_model("qwen3"))
    monkeypatch.setattr(MemoryFootprint, "cache_tokens", 150)
    assert sample_ids(create_gpu_model("qwen3")) == expected


@pytest.mark.parametrize("use_lora", [True, False])
def test_cuda_graph_uses_updated_weights_in_bfloat16(use_lora):
    model = create_gpu_model("qwen3", dtype=torch.bfloat16)
    trainable_weights = LoraAdapter(model, 4) if use_lora else FullWeights(model)
    before = sample_two_turns(model)
    perturb_weights(trainable_weights)
    after = sample_two_turns(model)
    assert after != before
    sequence = SequenceState(tuple(range(40)), 0, 12, 0)
    model.sample([sequence], ())
    with torch.no_grad():
        for index, token in enumerate(sequence.generated_ids):
            rows = [
                build_token_row((*sequence.prompt, *sequence.generated_ids[:index]), [other])
                for other in range(258)
            ]
            scores = torch.cat(model.compute_log_probs(rows))
            assert scores[token] > scores.max() - 0.2


@pytest.mark.parametrize("architecture", ["llama", "qwen3-window"])
def test_gradients_match_cpu(architecture):
    rows = [
        build_token_row([n % 2] * (30 + 700 * (n % 2)), range(n, 3 * n + 2), [5] * 20, [n]) for n in range(8)
    ]
    examples = build_grpo_examples([[(tokens, float(n % 3)) for n, tokens in enumerate(rows)]], 0.5)
    gradients = []
    for model in (create_gpu_model(architecture), create_tiny_model(architecture)):
        trainable_weights = FullWeights(model)
        perturb_weights(trainable_weights)
        accumulate_gradients(trainable_weights, examples)
        gradients.append(
            {name: parameter.grad.cpu() for name, parameter in trainable_weights.get_parameters().items()}
        )
    torch.testing.assert_close(*gradients, atol=2e-3, rtol=2e-3)


@pytest.mark.parametrize("extra_flags", [[], ["--full-weights"]], ids=["lora", "fsdp2"])
def test_forget_runs_on_all_gpus_through_torchrun(tmp_path, extra_flags):
    (tmp_path / "agent").mkdir()
    agent_directory, output_directory = write_tiny_agent(tmp_path / "agent"), tmp_path / "out"
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=gpu",
        "--master-addr=127.0.0.1",
    ]
    process = subprocess.run(
        [
            *torchrun,
            f"--master-port={29500 + len(extra_flags)}",
            "-m",
            "unknow.cli.main",
            "--",
            "forget",
            *build_cli_flags(agent_directory, output_directory),
            *extra_flags,
        ],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert (output_directory / "report.html").exists(), process.stderr[-6000:]
    assert not are_weights_equal(
        load_weights(agent_directory / "base"), load_weights(output_directory / "model")
    )


@pytest.fixture
def memory_limit_40_gb():
    total_bytes = torch.cuda.mem_get_info()[1]
    if total_bytes < 40 * GB:
        pytest.skip("needs 40 GB")
    torch.cuda.set_per_process_memory_fraction(40 * GB / total_bytes)
    torch.cuda.reset_peak_memory_stats()
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.mark.usefixtures("memory_limit_40_gb")
def test_8b_model_samples_and_trains_in_40_gb():
    """The workload exceeds the KV cache and the token budget of a pass, and has one row of 16,000 tokens."""
    model = LocalModel(*networks.load_network("random-qwen3-8b"), "8B")
    sequences = [SequenceState((n,) * 1500, 1.0, 32, n) for n in range(96)]
    long_example = Example("long", (build_token_row([1] * 12_000, range(4000)),), losses.compute_nll_loss, 1)

    def build_batch(_step):
        model.sample(sequences, ())
        group = [
            (build_token_row(sequence.prompt, sequence.generated_ids), float(n % 3))
            for n, sequence in enumerate(sequences[:8])
        ]
        return Batch([*build_grpo_examples([group], 0.01), long_example])

    with make_trainable(model, lora_rank=16, seed=0) as trainable_weights:
        first, second = train_weights(trainable_weights, build_batch, steps=2, learning_rate=1e-4, title="8B")
    print(f"Peak: {torch.cuda.max_memory_allocated() / GB:.1f} GB")
    assert second["long"] < first["long"]
