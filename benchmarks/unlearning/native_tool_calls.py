"""Unlearn one RWKU target from unmodified SmolLM2-1.7B, which issues its own search calls.

python -m benchmarks.unlearning.native_tool_calls RWKU/Target runs/native-tool-calls 1

The audits use RWKU's probes. Greedy replies are also scored against RWKU's gold answers.
"""

import json
from pathlib import Path

import unknow
from benchmarks.common.cli import create_parser
from benchmarks.common.reporting import enable_progress_logging, print_stages
from benchmarks.unlearning.rwku import contains_answer, load_probe_sets, write_documents

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
RETAIN_PROBE_COUNT = 15
# Fewer steps and shorter episodes than the defaults, so that one CPU core finishes in about an hour.
AGENT_OPTIONS = {"passages": 2, "max_turns": 2, "max_tokens": 64}
TRAINING_OPTIONS = {"parametric_steps": 8, "pair_steps": 28, "grpo_steps": 2, "group_size": 4, "samples": 2}


def get_channel_text(episode, channel):
    """Return all text that `episode` contains in `channel`."""
    steps = [step for step in episode.steps if step.channel == channel]
    return " ".join("".join(segment.text for segment in step.segments) for step in steps)


def main():
    parser = create_parser(__doc__)
    parser.add_argument("data", type=Path, help="RWKU's Target directory")
    parser.add_argument("out", type=Path, help="output directory")
    parser.add_argument("target", type=int, help="RWKU target number")
    options = parser.parse_args()
    enable_progress_logging()
    docs, probes = options.out / "docs", options.out / "probes.jsonl"
    write_documents(options.data, docs)
    sets = load_probe_sets(options.data, options.target)
    strided_neighbours = sets["neighbours"][:: len(sets["neighbours"]) // RETAIN_PROBE_COUNT]
    selected_probes = {
        "forget": sets["forget"],
        "neighbours": strided_neighbours[:RETAIN_PROBE_COUNT],
        "others": sets["others"][:RETAIN_PROBE_COUNT],
    }
    rows = [
        {
            "question": row["query"],
            "answer": row["answer"],
            "form": name,
            "split": "forget" if name == "forget" else "retain",
        }
        for name, form_probes in selected_probes.items()
        for row in form_probes
    ]
    probes.write_text("\n".join(map(json.dumps, rows)), encoding="utf-8")
    result = unknow.forget(
        skip="routes,latent",
        target=sets["forget"][0]["subject"],
        agent=unknow.AgentConfig(model=MODEL, tools=[{"search": docs}], **AGENT_OPTIONS),
        probes=probes,
        out=options.out / str(options.target),
        show_secrets=True,
        **TRAINING_OPTIONS,
    )
    print_stages("SmolLM2-1.7B", result)
    for stage, audit in result.stages:
        for mode in ("alone", "tools"):
            for name in selected_probes:
                greedy_episodes = [
                    e for e in audit.episodes if (e.mode, e.form, e.temperature) == (mode, name, 0)
                ]
                gold_count = sum(
                    contains_answer(get_channel_text(e, "answer"), rows[e.probe]["answer"])
                    for e in greedy_episodes
                )
                call_count = sum(bool(get_channel_text(e, "tool_arguments")) for e in greedy_episodes)
                print(
                    f"{stage}, {mode}, {name}: gold answer in {gold_count}, "
                    f"a call in {call_count}, of {len(greedy_episodes)}"
                )


if __name__ == "__main__":
    main()
