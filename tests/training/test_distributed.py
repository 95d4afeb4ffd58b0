"""Two processes on gloo match a single process, with LoRA (lora_rank 4) and with FSDP2 (lora_rank None)."""

import os
import socket
import subprocess
import sys

import distributed_cases
import pytest
import torch

with_lora_and_fsdp2 = pytest.mark.parametrize("lora_rank", [4, None], ids=["lora", "fsdp2"])


@pytest.fixture(scope="module")
def single_process_results(tmp_path_factory):
    return distributed_cases.run_all_cases(tmp_path_factory.mktemp("single-process"))


@pytest.fixture(scope="module")
def results_by_rank(tmp_path_factory):
    """Run as two nodes of one process each, so that no code can depend on LOCAL_RANK."""
    directory = tmp_path_factory.mktemp("two-ranks")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    environment = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
    nodes = [
        subprocess.Popen(
            [
                *torchrun,
                f"--master-port={port}",
                f"--node-rank={node}",
                distributed_cases.__file__,
                directory,
            ],
            env=os.environ | environment,
        )
        for node in range(2)
    ]
    try:
        assert [node.wait(300) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    return [torch.load(directory / f"rank-{node}.pt") for node in range(2)]


@with_lora_and_fsdp2
@pytest.mark.parametrize("case", distributed_cases.CASES)
def test_gradient_matches_single_process(single_process_results, results_by_rank, lora_rank, case):
    assert any(
        gradient.abs().max() > 1e-3 for gradient in single_process_results[lora_rank, case][1].values()
    )
    torch.testing.assert_close(
        results_by_rank[0][lora_rank, case], single_process_results[lora_rank, case], atol=1e-6, rtol=1e-4
    )


@with_lora_and_fsdp2
def test_trained_weights_match_single_process(single_process_results, results_by_rank, lora_rank):
    (history, weights, merged), expected = (
        results_by_rank[0][lora_rank, "trained"],
        single_process_results[lora_rank, "trained"],
    )
    torch.testing.assert_close(history, expected[0], atol=1e-4, rtol=1e-3)
    # The tolerance is 5% of one step's update.
    torch.testing.assert_close(weights, expected[1], atol=5e-5, rtol=0)
    torch.testing.assert_close(merged, expected[2], atol=0.02, rtol=0)


@with_lora_and_fsdp2
def test_ranks_end_with_identical_weights(results_by_rank, lora_rank):
    torch.testing.assert_close(
        results_by_rank[0][lora_rank, "trained"], results_by_rank[1][lora_rank, "trained"], atol=0, rtol=0
    )


@with_lora_and_fsdp2
def test_resumed_run_equals_uninterrupted_run(single_process_results, results_by_rank, lora_rank):
    for results in (single_process_results, *results_by_rank):
        torch.testing.assert_close(
            results[lora_rank, "resumed"], results[lora_rank, "trained"], atol=0, rtol=0
        )


def test_ranks_with_different_inputs_both_raise(results_by_rank):
    assert all("disagree" in results["disagreement"] for results in results_by_rank)
