"""Soak-test the guard with concurrent streams, some of which stall, abort or are closed by the client.

python -m benchmarks.guard.soak --streams 200 --seconds 300
"""

import asyncio
import json
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

import aiohttp
import psutil

from benchmarks.common.cli import create_parser
from benchmarks.guard import fixtures

SCENARIO_WEIGHTS = {"clean": 6, "leak": 1, "stall": 1, "die": 1, "hang up": 1}
TARGET_NAME = fixtures.generate_targets(1)[0]["name"]


async def run_stream(session, random, gap):
    """Run one stream of a random scenario. Return the scenario and whether the client received the expected
    data.
    """
    (scenario,) = random.choices(list(SCENARIO_WEIGHTS), list(SCENARIO_WEIGHTS.values()))
    seed, words = random.getrandbits(32), random.randrange(50, 200)
    end = scenario if scenario in ("stall", "die") else "stop"
    name = TARGET_NAME if scenario == "leak" else ""
    request = fixtures.build_request(
        "Go on.", seed=seed, words=words, stream=True, gap=gap, end=end, name=name
    )
    text, last_event = "", {}
    async with session.post("/v1/chat/completions", json=request) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                last_event = json.loads(line[6:])
                text += (
                    last_event["choices"][0]["delta"].get("content", "") if "choices" in last_event else ""
                )
            if scenario == "hang up" and len(text) > 100:
                break
    expected_text = " " + fixtures.sample_prose(Random(seed), words)
    if scenario == "leak":
        return scenario, text.endswith("information about that.") and TARGET_NAME.split()[0] not in text
    if scenario == "clean":
        return scenario, text == expected_text
    return scenario, expected_text.startswith(text) and ("error" in last_event) == (scenario != "hang up")


async def run_soak_test(process, port, stream_count, seconds, gap):
    """Keep `stream_count` streams open for `seconds`, printing resource usage and outcomes."""
    outcomes, deadline = Counter(), time.monotonic() + seconds
    connector = aiohttp.TCPConnector(limit=0)
    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}", connector=connector) as session:

        async def run_client(random):
            while time.monotonic() < deadline:
                scenario, is_correct = await run_stream(session, random, gap)
                outcomes[scenario if is_correct else f"WRONG: {scenario}"] += 1

        async def print_usage():
            async with session.get("/metrics") as response:
                (line,) = [
                    x for x in (await response.text()).splitlines() if x.startswith("unknow_guard_open")
                ]
            usage = {"MiB": round(process.memory_info().rss / 2**20, 1), "descriptors": process.num_fds()}
            print(
                json.dumps({"open": float(line.split()[1]), "CPU %": process.cpu_percent()} | usage),
                flush=True,
            )

        await print_usage()
        clients = asyncio.gather(*(run_client(Random(number)) for number in range(stream_count)))
        for _ in range(10):
            await asyncio.sleep(seconds / 10 - 0.1)
            await print_usage()
        await clients
        await asyncio.sleep(1)
        await print_usage()
    print(json.dumps(outcomes))


def main():
    parser = create_parser(__doc__)
    parser.add_argument(
        "--streams", type=int, default=200, help="number of concurrent streams (default: %(default)s)"
    )
    parser.add_argument("--seconds", type=float, default=300, help="test duration (default: %(default)s)")
    parser.add_argument("--gap", type=float, default=0.1, help="seconds between a stream's events")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as directory,
        fixtures.start_upstream() as (_, upstream_port),
        fixtures.start_guard(upstream_port, fixtures.write_targets(Path(directory), 10), "--timeout", 5) as (
            process,
            port,
        ),
    ):
        asyncio.run(
            run_soak_test(psutil.Process(process.pid), port, options.streams, options.seconds, options.gap)
        )


if __name__ == "__main__":
    main()
