"""`--workers N`: run one call in N processes on this machine, as torchrun would."""

import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from unknow.core import distributed
from unknow.core.command import Command
from unknow.core.errors import UnknowError
from unknow.core.extras import require_extra
from unknow.core.filesystem import exists
from unknow.core.logging import configure_logging
from unknow.core.output import write_atomic
from unknow.workflows.options import WorkerOptions

MAX_WORKERS = 64


def _build_worker_environment(rank: int, worker_count: int, job_directory: Path) -> dict[str, str]:
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    return {"OMP_NUM_THREADS": str(max(1, core_count // worker_count))} | {
        **os.environ,
        "GLOO_SOCKET_IFNAME": loopback,
        "NCCL_SOCKET_IFNAME": loopback,
        "RANK": str(rank),
        "LOCAL_RANK": str(rank),
        "WORLD_SIZE": str(worker_count),
        "LOCAL_WORLD_SIZE": str(worker_count),
        distributed.RENDEZVOUS_ENV_VAR: f"file://{job_directory / 'rendezvous'}",
    }


def _wait_for_workers(processes: list[subprocess.Popen[bytes]]) -> list[int | None]:
    """Return the exit codes, with None for a running process, once all have exited or one has failed."""
    while True:
        exit_codes = [process.poll() for process in processes]
        if None not in exit_codes or any(exit_codes):
            return exit_codes
        time.sleep(0.1)


def run_in_workers[Options: WorkerOptions, R](command: Command[..., Options, R], config: Options) -> R:
    """Run `command` in `config.workers` subprocesses. `multiprocessing` would rerun the caller's script.

    Args:
        command: The command to run on every rank.
        config: Its config, which must be picklable.

    Returns:
        The result of rank 0.

    Raises:
        UnknowError: The worker count is invalid, `config` cannot be pickled, or a worker failed.
    """
    worker_count, worker_config = config.workers, config.model_copy(update={"workers": 1})
    if not 1 <= worker_count <= MAX_WORKERS:
        raise UnknowError(f"workers: must be from 1 to {MAX_WORKERS}.")
    require_extra("train", "--workers")
    if distributed.get_launcher_rank() is not None:
        raise UnknowError("workers: torchrun has started the workers already. Leave the option out.")
    try:
        job = pickle.dumps((command, worker_config, logging.getLogger("unknow").getEffectiveLevel()))
    except pickle.PicklingError, AttributeError, TypeError:
        raise UnknowError(
            "workers: a model in memory cannot be shared. Give its name, directory or URL."
        ) from None
    with TemporaryDirectory() as temporary_directory, ExitStack() as stack:
        job_directory, processes = Path(temporary_directory), []
        (job_directory / "job").write_bytes(job)
        for rank in range(worker_count):
            argv = [sys.executable, "-P", "-m", __name__, temporary_directory]
            process = subprocess.Popen(
                argv, stdin=subprocess.PIPE, env=_build_worker_environment(rank, worker_count, job_directory)
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            processes.append(process)
        exit_codes = _wait_for_workers(processes)
        if exists(job_directory / "error"):
            # Rank 0 may still be cleaning up the output directory.
            with suppress(subprocess.TimeoutExpired):
                processes[0].wait(5)
            raise UnknowError((job_directory / "error").read_text(encoding="utf-8"))
        if -signal.SIGKILL in exit_codes:
            raise UnknowError("A worker was killed, most likely for lack of memory. Try fewer workers.")
        if any(exit_codes):
            raise UnknowError(f"A worker stopped with status {next(filter(None, exit_codes))}.")
        result: R = pickle.loads((job_directory / "result").read_bytes())
        return result


def _exit_when_parent_exits(stdin_descriptor: int) -> None:
    os.read(stdin_descriptor, 1)
    os._exit(1)


def _run_worker(job_directory: Path) -> None:
    threading.Thread(target=_exit_when_parent_exits, args=(os.dup(0),), daemon=True).start()
    command, config, level = pickle.loads((job_directory / "job").read_bytes())
    configure_logging(quiet=False)
    logging.getLogger("unknow").setLevel(level)
    try:
        result = command.run(config)
    except KeyboardInterrupt:
        sys.exit(130)
    except UnknowError as error:
        write_atomic(job_directory / "error", str(error))
        sys.exit(2)
    if distributed.get_launcher_rank() == 0:
        (job_directory / "result").write_bytes(pickle.dumps(result))
    # torch's caches reference a sharded run's process group, whose threads can abort a normal shutdown.
    sys.stdout.flush()
    os._exit(0)


if __name__ == "__main__":
    _run_worker(Path(sys.argv[1]))
