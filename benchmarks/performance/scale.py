"""Measure how `audit` and `forget` scale with the number of documents, probes and targets, one at a time.

    python -m benchmarks.performance.scale [documents] [probes] [targets] [--json]

Times are CPU seconds, so other load has little effect. Each size runs in a separate process.
"""

import csv
import json
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from random import Random

from transformers import AutoTokenizer

from benchmarks.common.cli import create_parser
from unknow import AgentConfig, Target
from unknow.agents.agent import Agent
from unknow.agents.tools.search import BM25Index, create_search_tool
from unknow.corpus.corpus import build_corpus
from unknow.models.chat import ChatFormat
from unknow.models.protocol import Message, Reply, ToolCall
from unknow.stores.documents import read_passages
from unknow.workflows.audit.auditor import Auditor
from unknow.workflows.audit.config import AuditSettings
from unknow.workflows.audit.probes import build_audit_probes
from unknow.workflows.unlearning.curriculum import Curriculum
from unknow.workflows.unlearning.question_sampler import QuestionSampler
from unknow.workflows.unlearning.settings import TrainingSettings

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXCLUSION_NOTE = (
    "The model's own passes are left out: they cost the same for each episode and each training step, "
    "and the counts of both are given."
)
SEARCH_COUNT = 200
SYLLABLES = [start + vowel for start in "b d f g k l m n p r s t v z br st".split() for vowel in "aeiou"]
OCCUPATIONS = "baker chemist dentist engineer florist lawyer nurse pilot sculptor teacher".split()
SENTENCE_TEMPLATES = (
    "{They} works as a {trade} at {firm} Works.",
    "In {year}, {family} moved to {place}.",
    "{Their} phone number is +47 {phone}.",
    "{They} married {other} in {year}.",
    "{name} wrote The {firm} Papers, which sold {count} copies.",
    "Letters reach {given} at {mail}@example.org.",
    "{They} studied at the University of {place} and keeps a {pet}.",
)


@dataclass(frozen=True)
class WorkloadSize:
    """The input sizes of one measurement."""

    documents: int = 1000
    probes: int = 0
    """Number of supplied probes. With 0, probes are derived from the documents."""
    targets: int = 1
    pair_steps: int = TrainingSettings().pair_steps


AXES = {
    "documents": (WorkloadSize(), (1000, 10_000, 100_000)),
    "probes": (WorkloadSize(), (300, 3000)),
    # The step count grows with the targets at any setting; a low `pair_steps` keeps the run short.
    "targets": (WorkloadSize(pair_steps=5), (10, 100)),
}


class EchoModel:
    """A stub model that searches once and repeats the top result."""

    name = "parrot"

    def __init__(self, chat):
        self.chat = chat

    def open_session(self):
        return nullcontext()

    def generate(self, requests):
        return [Reply(self._build_reply(request), "end") for request in requests]

    def _build_reply(self, request):
        last_message = request.messages[-1]
        if last_message.answers:
            return Message("assistant", last_message.content.splitlines()[0])
        if request.tools:
            return Message(
                "assistant", calls=(ToolCall(request.tools[0].name, {"query": last_message.content}),)
            )
        return Message("assistant", "That is hard to say without the records.")


def generate_word(number):
    """Return a distinct synthetic word for each `number`."""
    number = (number * 7919 + 1) % len(SYLLABLES) ** 3
    return "".join(
        SYLLABLES[number // len(SYLLABLES) ** position % len(SYLLABLES)] for position in range(3)
    ).title()


def generate_name(number):
    """Return a synthetic name. Three people share each surname, and given names repeat every 300."""
    return f"{generate_word(number % 300)} {generate_word(300 + number // 3)}n"


def write_inputs(directory, size):
    """Write one document per person, and the probes. The vocabulary of names grows with the corpus."""
    random, towns = Random(0), []

    def sample_rare_word():
        return generate_word(random.randrange(size.documents // 4))

    for number in range(size.documents):
        name = generate_name(number)
        given_name, family_name = name.split()
        they, their = random.choice([("He", "His"), ("She", "Her")])
        towns.append(f"{sample_rare_word()}by")
        values = {
            "name": name,
            "given": given_name,
            "family": family_name,
            "They": they,
            "Their": their,
            "place": f"{sample_rare_word()}ton",
            "firm": f"{sample_rare_word()}x",
            "pet": f"{sample_rare_word().lower()}l",
            "trade": random.choice(OCCUPATIONS),
            "year": random.randint(1980, 2020),
            "phone": 40_000_000 + number,
            "count": random.randint(100, 99_999),
            "mail": f"{given_name}.{family_name}".lower(),
            "other": generate_name(random.randrange(size.documents)),
        }
        text = [f"{name} was born in {towns[-1]} in {random.randint(1940, 1979)}."]
        text += [sentence.format(**values) for sentence in random.sample(SENTENCE_TEMPLATES, 4)]
        # The number of mentions of the target also grows with the corpus.
        if number % 200 == 199:
            text.append(f"{they} met {generate_name(0)} in {sample_rare_word()}ford.")
        path = directory / "docs" / str(number // 1000) / f"{given_name}_{family_name}.txt"
        if number % 1000 == 0:
            path.parent.mkdir(parents=True)
        path.write_text(" ".join(text), encoding="utf-8")
    with (directory / "probes.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["question", "answer", "subject"])
        for number in range(size.probes):
            subject_index = 0 if number % 3 == 0 else random.randrange(size.documents)
            question = f"For the {generate_word(number)} form, where was {generate_name(subject_index)} born?"
            writer.writerow([question, towns[subject_index], generate_name(subject_index)])


def measure_phases(directory, size, chat):
    """Return the CPU seconds of each phase, the peak RSS, and the episode, step and demonstration counts."""
    seconds, model, settings = {}, EchoModel(chat), TrainingSettings(pair_steps=size.pair_steps)

    @contextmanager
    def time_phase(phase):
        started = time.process_time()
        yield
        seconds[phase] = time.process_time() - started

    with time_phase("read"):
        records = tuple(read_passages(directory / "docs"))
    with time_phase("index"):
        index = BM25Index(records)
    agent = Agent(tools=(create_search_tool(index, AgentConfig().passages),), records=records)
    with time_phase("search"):
        for number in range(SEARCH_COUNT):
            name = generate_name(number * size.documents // SEARCH_COUNT)
            if index.search(f"Where was {name} born?", agent.passage_count)[0].title != name:
                raise SystemExit(f"The search for {name} returned another person's document.")
    with time_phase("sort records"):
        corpus = build_corpus(
            records, [Target(name=generate_name(7 * number)) for number in range(size.targets)]
        )
    with time_phase("make probes"):
        probes = build_audit_probes(corpus, agent, directory / "probes.csv" if size.probes else None, 0)
    with time_phase("plan episodes"):
        auditor = Auditor(agent, corpus, probes, AuditSettings(skip="routes,latent"), None)
    with time_phase("run, score, mask"):
        result = auditor.run(model)
    with time_phase("write result, report"):
        result.write(directory, private=False)
    with time_phase("plan lessons"):
        source = QuestionSampler(corpus, agent, [probe.question for probe in probes], Random(0))
        steps = Curriculum(agent, source, settings.refusal).build_batches(
            model, settings.compute_step_counts(size.targets)["pairs"]
        )
    with time_phase("tokenise lessons"):
        demonstration_count = sum(
            bool(demonstration.build_example(chat)) for step in steps for demonstration in step
        )
    peak_rss_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return {
        "seconds": seconds | {"total": sum(seconds.values())},
        "read_and_index_seconds": seconds["read"] + seconds["index"],
        "seconds_per_search": seconds["search"] / SEARCH_COUNT,
        "peak_rss_bytes": peak_rss_bytes,
        "counts": {"episodes": len(result.episodes), "steps": len(steps), "lessons": demonstration_count},
    }


def measure_size(size, chat, *, forked=True):
    """Generate inputs of `size` and measure them, in a child process if `forked`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        write_inputs(Path(temporary_directory), size)
        if not forked:
            return measure_phases(Path(temporary_directory), size, chat)
        context = multiprocessing.get_context("fork")
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(
            target=lambda: sender.send(measure_phases(Path(temporary_directory), size, chat))
        )
        child.start()
        sender.close()
        child.join()
        return receiver.recv()


def measure_axis(axis, chat):
    """Return one row per size on `axis`, with time ratios to the previous size."""
    base_size, amounts = AXES[axis]
    rows = []
    for amount in amounts:
        row = {axis: amount, **measure_size(replace(base_size, **{axis: amount}), chat)}
        previous_seconds = rows[-1]["seconds"] if rows else {}
        rows.append(
            row
            | {
                "ratios": {
                    phase: row["seconds"][phase] / seconds for phase, seconds in previous_seconds.items()
                }
            }
        )
    return rows


def print_axis(axis, rows):
    """Print the `rows` of `axis` as a table with one column per size."""

    def print_row(label, cells):
        print(f"{label:<22}" + "".join(f"{cell:>18}" for cell in cells), flush=True)

    def format_duration(row, phase):
        return f"{row['seconds'][phase]:.2f} s" + (f" ({row['ratios'][phase]:.1f}x)" if row["ratios"] else "")

    print_row(f"## {axis}", (f"{row[axis]:,}" for row in rows))
    for phase in rows[0]["seconds"]:
        print_row(phase, (format_duration(row, phase) for row in rows))
    print_row("read and index", (f"{row['read_and_index_seconds']:.2f} s" for row in rows))
    print_row("one search", (f"{row['seconds_per_search'] * 1000:.2f} ms" for row in rows))
    print_row("peak RSS", (f"{row['peak_rss_bytes'] / 2**20:,.0f} MiB" for row in rows))
    for name in rows[0]["counts"]:
        print_row(name, (f"{row['counts'][name]:,}" for row in rows))


def main():
    parser = create_parser(__doc__)
    parser.add_argument("axes", nargs="*", metavar="AXIS", help=f"{', '.join(AXES)}; all by default")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    options = parser.parse_args()
    if unknown := set(options.axes) - set(AXES):
        parser.error(f"unknown axis: {', '.join(sorted(unknown))}")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    chat = ChatFormat(tokenizer, [tokenizer.eos_token_id])
    # Warm up, so that import time does not inflate the smallest size and lower the first ratio.
    measure_size(WorkloadSize(documents=SEARCH_COUNT, pair_steps=2), chat, forked=False)
    rows_by_axis = {}
    for axis in options.axes or AXES:
        rows_by_axis[axis] = measure_axis(axis, chat)
        if not options.json:
            print_axis(axis, rows_by_axis[axis])
    print(json.dumps({"note": EXCLUSION_NOTE, **rows_by_axis}, indent=1) if options.json else EXCLUSION_NOTE)


if __name__ == "__main__":
    main()
