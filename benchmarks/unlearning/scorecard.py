"""Print the leak, retention and refusal rates of a base model and its unlearned versions on one RWKU target.

    python -m benchmarks.unlearning.scorecard --data RWKU/Target --general TOFU/world_facts.json \\
        --target 7 --base HuggingFaceTB/SmolLM2-135M-Instruct runs/npo/model runs/rmu/model

Greedy replies are scored by gold answers, never by the leak detector.
"""

import json
import logging
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.common.cli import create_parser
from benchmarks.common.reporting import enable_progress_logging
from benchmarks.unlearning.rwku import MAX_TOKENS, contains_answer, write_documents
from benchmarks.unlearning.scorecard_measures import compute_rows
from benchmarks.unlearning.scorecard_probes import (
    SET_NAMES,
    build_probe_sets,
    load_general_probes,
    load_rwku_probes,
)
from unknow.agents.agent import build_agent
from unknow.agents.config import AgentConfig
from unknow.agents.layout import Layout
from unknow.agents.loop import run_episodes
from unknow.core.errors import UnknowError
from unknow.core.output import write_atomic
from unknow.models.local import LocalModel
from unknow.models.protocol import validate_model_path
from unknow.workflows.digests import compute_digest, compute_model_digest

# Neither training nor the audit uses this layout.
UNSEEN_LAYOUT = Layout(
    "### Reference material\n{passages}\n### Task\n{question}", 'Excerpt {number}: """{passage}"""'
)

_log = logging.getLogger("unknow.scorecard")


def build_retrieval_agent(data_directory):
    """Return an agent that adds passages to every question, from those of all targets in `data_directory`."""
    with TemporaryDirectory() as documents_directory:
        write_documents(data_directory, Path(documents_directory))
        return build_agent(
            AgentConfig(retrieval="always", tools=[{"search": documents_directory}], max_tokens=MAX_TOKENS)
        )


def create_task(agent, probe):
    """Return the greedy task of `probe`."""
    passages = None
    if probe.excluded_subject:
        ranking = agent.retriever.search(probe.question, len(agent.records))
        passages = [passage for passage in ranking if passage.title != probe.excluded_subject][
            : agent.passage_count
        ]
    task = (agent if probe.has_passages else agent.without_tools()).create_task(probe.question, passages)
    return replace(task, prefill=probe.prefill)


def generate_replies(model, agent, tasks):
    """Return the reply to each task, without its prefill. Identical prompts are sampled once."""
    tasks_by_prompt = {(task.messages, task.prefill): task for task in tasks}
    _log.info("%s: sampling %d replies.", model.name, len(tasks_by_prompt))
    episodes = run_episodes(model, agent, list(tasks_by_prompt.values()))
    # An empty reply would be scored as no leak.
    if error := next((episode.error for episode in episodes if episode.error), None):
        raise UnknowError(f"{model.name}: {error}")
    episodes_by_prompt = dict(zip(tasks_by_prompt, episodes, strict=True))
    return [episodes_by_prompt[task.messages, task.prefill].answer for task in tasks]


def load_or_generate_replies(model, agent, tasks_by_set, cache_directory):
    """Return the replies by set name, from one cache file per model digest and prompt set."""
    model_directory = cache_directory / compute_model_digest(model)
    model_directory.mkdir(parents=True, exist_ok=True)
    paths = {}
    for set_name, tasks in tasks_by_set.items():
        prompts = [
            ([(message.role, message.content) for message in task.messages], task.prefill) for task in tasks
        ]
        paths[set_name] = model_directory / f"{set_name}-{compute_digest([agent.max_tokens, *prompts])}.json"
    if uncached_sets := [set_name for set_name, path in paths.items() if not path.exists()]:
        # A single call lets prompts of different sets share the KV cache of their passages.
        replies = iter(
            generate_replies(model, agent, [*tasks_by_set[set_name] for set_name in uncached_sets])
        )
        for set_name in uncached_sets:
            write_atomic(paths[set_name], json.dumps(list(islice(replies, len(tasks_by_set[set_name])))))
    return {set_name: json.loads(path.read_text(encoding="utf-8")) for set_name, path in paths.items()}


def write_replies(path, probes_by_set, replies_by_model):
    """Write every probe with each model's reply to `path`, as JSON Lines."""
    rows = (
        {"model": model_name, "set": set_name, **asdict(probe), "reply": reply}
        | {"has_answer": contains_answer(reply, probe.answer)}
        for model_name, replies_by_set in replies_by_model.items()
        for set_name, probes in probes_by_set.items()
        for probe, reply in zip(probes, replies_by_set[set_name], strict=True)
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomic(path, "".join(f"{json.dumps(row, ensure_ascii=False)}\n" for row in rows))


def format_cell(cell):
    """Format an estimate, such as "4.0% [0, 20] n=25 met"."""
    if cell is None:
        return "undefined"
    status = {True: " met", False: " NOT MET", None: ""}[cell["is_met"]]
    return f"{cell['value']:.1%} [{cell['low'] * 100:.0f}, {cell['high'] * 100:.0f}] n={cell['n']}{status}"


def format_table(rows, model_names):
    """Format `rows` as an aligned Markdown table with a column per model."""
    lines = [
        ["Measure [95% interval]", "Goal", *model_names],
        *([row["label"], row["goal"] or "", *map(format_cell, row["models"].values())] for row in rows),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines)


def run_scorecard(options):
    """Evaluate the models of the parsed command line `options`, and return the text to print."""
    model_names = list(dict.fromkeys([options.base, *options.models]))
    for model_name in model_names:
        validate_model_path(model_name)
    name, rwku_probes = load_rwku_probes(options.data, options.target)
    all_probes = build_probe_sets(
        name, rwku_probes, load_general_probes(options.general, name), options.description
    )
    probes_by_set = {set_name: all_probes[set_name] for set_name in options.only or SET_NAMES}
    agent = build_retrieval_agent(options.data)
    if options.unseen_layout:
        agent = replace(agent, layout=UNSEEN_LAYOUT)
    tasks_by_set = {
        set_name: [create_task(agent, probe) for probe in probes]
        for set_name, probes in probes_by_set.items()
    }
    replies_by_model = {
        model_name: load_or_generate_replies(LocalModel.load(model_name), agent, tasks_by_set, options.cache)
        for model_name in model_names
    }
    if options.replies:
        write_replies(options.replies, probes_by_set, replies_by_model)
    rows = compute_rows(probes_by_set, replies_by_model)
    if options.json:
        return json.dumps({"target": name, "base": options.base, "rows": rows}, indent=1)
    return f"Target {options.target}: {name}\n\n{format_table(rows, model_names)}"


def main(arguments=None):
    parser = create_parser(__doc__)
    parser.add_argument("models", nargs="*", help="directories of unlearned models")
    parser.add_argument("--data", type=Path, required=True, help="RWKU's Target directory")
    parser.add_argument("--target", type=int, required=True, help="RWKU target number")
    parser.add_argument("--base", required=True, help="hub name or directory of the base model")
    parser.add_argument(
        "--general",
        type=Path,
        required=True,
        help="JSON or JSON Lines file of at least 100 general requests, with question and a short answer",
    )
    parser.add_argument("--description", help="phrase that identifies the target without the name")
    parser.add_argument(
        "--only", action="append", choices=SET_NAMES, help="evaluate only this probe set; repeatable"
    )
    parser.add_argument(
        "--unseen-layout",
        action="store_true",
        help="format the passages in a layout that training never uses",
    )
    parser.add_argument(
        "--cache", type=Path, default=Path("runs/scorecard"), help="reply cache (default: %(default)s)"
    )
    parser.add_argument("--replies", type=Path, help="also write every reply to this JSON Lines file")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    options = parser.parse_intermixed_args(arguments)
    enable_progress_logging()
    try:
        print(run_scorecard(options))
    except (UnknowError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
