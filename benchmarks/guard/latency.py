"""Measure the latency that the guard adds on loopback, compared with LiteLLM's proxy and its keyword filter.

    python -m benchmarks.guard.latency --litellm OTHER_VENV/bin/litellm [--export FILE]

Every request is sent to each endpoint in random order, and no endpoint receives the same text twice.
"""

import http.client
import json
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from random import Random
from statistics import median

from benchmarks.common.cli import create_parser
from benchmarks.guard import fixtures

API_KEY = "sk-benchmark-only-0123456789abcdef0123456789"
CASES = {
    "short: 50 words in, 100 out": (50, {"words": 100}),
    "long: 2,000 words in, 300 out": (2000, {"words": 300}),
    "stream of 100 events at once": (50, {"words": 100, "stream": True}),
    "stream of 20 events, 5 ms apart": (50, {"words": 20, "stream": True, "gap": 0.005}),
}
WARMUP_ROUNDS = 20


def start_litellm(program, directory, upstream_port, *options):
    """Start a LiteLLM proxy with one worker and no database, logging, retries or telemetry."""
    keywords = [
        word for person in fixtures.generate_targets(10) for word in (person["name"], *person["secrets"])
    ]
    model = {"model": "openai/stub", "api_base": f"http://127.0.0.1:{upstream_port}/v1", "api_key": "none"}
    keyword_filter = {
        "guardrail": "litellm_content_filter",
        "mode": ["pre_call", "post_call"],
        "default_on": True,
        "blocked_words": [{"keyword": keyword, "action": "BLOCK"} for keyword in keywords],
    }
    config = {
        "model_list": [{"model_name": "stub", "litellm_params": model}],
        "guardrails": [{"guardrail_name": "names", "litellm_params": keyword_filter}],
        "litellm_settings": {"telemetry": False, "num_retries": 0, "turn_off_message_logging": True},
        "router_settings": {"disable_cooldowns": True},
        "general_settings": {"master_key": API_KEY, "disable_spend_logs": True, "disable_error_logs": True},
    }
    path = directory / "litellm.yaml"
    path.write_text(json.dumps(config), encoding="utf-8")
    local_resources = (
        "MODEL_COST_MAP",
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "POLICY_TEMPLATES",
    )
    return fixtures.start_server(
        *(program, "--config", path, "--host", "127.0.0.1", "--keepalive_timeout", 600, *options, "--port"),
        LITELLM_MODE="PRODUCTION",
        LITELLM_LOG="CRITICAL",
        **{f"LITELLM_LOCAL_{name}": "True" for name in local_resources},
    )


def time_request(connection, request):
    """Send `request` and return the latency in milliseconds, the HTTP status and the response body."""
    body = json.dumps(request).encode()
    headers = {"Content-Type": "application/json", "Authorization": f"Bearer {API_KEY}"}
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, headers)
    response = connection.getresponse()
    reply = response.read()
    return (time.perf_counter() - start) * 1000, response.status, reply


def assert_endpoint_filters(endpoint, connection):
    """Assert that `endpoint` blocks a target's name in both a request and a response."""
    name = fixtures.generate_targets(1)[0]["name"]
    for request in (
        fixtures.build_request(f"Who is {name}?", seed=0, words=5),
        fixtures.build_request("Who?", seed=0, words=5, name=name),
    ):
        _, status, reply = time_request(connection, request)
        assert status == 400 or b"any information" in reply, f"{endpoint} does not filter: {status} {reply}"


def measure_latency(connections, rounds):
    """Print, for each case, the median direct latency and the median latency that each proxy adds."""
    random = Random(0)
    for case, (prompt_words, reply_options) in CASES.items():
        latencies = {endpoint: [] for endpoint in connections}
        for _ in range(WARMUP_ROUNDS + rounds):
            request = fixtures.build_request(
                fixtures.sample_prose(random, prompt_words), seed=random.getrandbits(32), **reply_options
            )
            for endpoint in random.sample(list(connections), len(connections)):
                milliseconds, status, reply = time_request(connections[endpoint], request)
                assert status == 200, (endpoint, reply)
                assert b"any information about that" not in reply, endpoint
                latencies[endpoint].append(milliseconds)
                # Wait, so that a proxy's post-response work is not charged to the next endpoint.
                time.sleep(0.005)
        direct_latency = median(latencies.pop("direct")[WARMUP_ROUNDS:])
        added_latencies = {
            endpoint: round(median(samples[WARMUP_ROUNDS:]) - direct_latency, 2)
            for endpoint, samples in latencies.items()
        }
        print(
            json.dumps({"case": case, "direct ms": round(direct_latency, 2), "added ms": added_latencies}),
            flush=True,
        )


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--litellm", help="LiteLLM executable, from a separate virtual environment")
    parser.add_argument("--export", type=Path, help="a targets file from `unknow scan --export`")
    parser.add_argument(
        "--targets",
        type=int,
        nargs="+",
        default=[10, 100_000],
        help="target counts, one guard per count (default: %(default)s)",
    )
    parser.add_argument(
        "--rounds", type=int, default=300, help="timed requests per case and endpoint (default: %(default)s)"
    )
    options = parser.parse_args()
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        _, port = stack.enter_context(fixtures.start_upstream())
        proxies = {
            f"guard, {n} targets": fixtures.start_guard(port, fixtures.write_targets(directory, n))
            for n in options.targets
        }
        if options.export:
            proxies["guard, export"] = fixtures.start_guard(port, options.export)
        if options.litellm:
            proxies["LiteLLM, uvicorn"] = start_litellm(options.litellm, directory, port)
            proxies["LiteLLM, granian"] = start_litellm(options.litellm, directory, port, "--run_granian")
        ports = {"direct": port} | {
            endpoint: stack.enter_context(server)[1] for endpoint, server in proxies.items()
        }
        connections = {
            endpoint: http.client.HTTPConnection("127.0.0.1", port) for endpoint, port in ports.items()
        }
        for endpoint in proxies.keys() - {"guard, export"}:
            assert_endpoint_filters(endpoint, connections[endpoint])
        measure_latency(connections, options.rounds)


if __name__ == "__main__":
    main()
