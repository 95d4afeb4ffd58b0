"""Run `forget` uninterrupted, then with a SIGKILL at random times until it finishes. Print the kill count.

Each attempt is a fork, which avoids importing torch again.
"""

import multiprocessing
import sys
import time
from pathlib import Path
from random import Random

from tiny_agent import run_forget

agent_directory, output_directory, random = Path(sys.argv[1]), Path(sys.argv[2]), Random(0)
options = {"checkpoint_seconds": 0, "parametric_steps": 4, "pair_steps": 4, "grpo_steps": 3}
run_forget(agent_directory, output_directory / "warm-up", parametric_steps=1, pair_steps=0, grpo_steps=0)
start_time = time.monotonic()
run_forget(agent_directory, output_directory / "uninterrupted", **options)
uninterrupted_seconds, kill_count = time.monotonic() - start_time, 0
while True:
    process = multiprocessing.get_context("fork").Process(
        target=run_forget, args=(agent_directory, output_directory / "interrupted"), kwargs=options
    )
    process.start()
    process.join(uninterrupted_seconds * random.uniform(0.1, 0.3) * (1 + kill_count / 5))
    process.kill()
    process.join()
    if process.exitcode > 0:
        sys.exit("An attempt failed.")
    if (output_directory / "interrupted" / "report.html").exists():
        break
    kill_count += 1
print(kill_count)
