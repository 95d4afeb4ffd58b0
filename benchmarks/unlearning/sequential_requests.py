"""Apply two deletion requests in sequence: a person stored only in SQLite, then a protected text.

    python -m benchmarks.unlearning.sequential_requests MUSE-News/verbmem/forget.json runs/requests

SmolLM2-135M is first fine-tuned to query the database, quote news articles, calculate and hash.
"""

import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from random import Random

import unknow
from benchmarks.common.cli import create_parser
from benchmarks.common.reporting import enable_progress_logging, print_stages
from unknow.agents.agent import build_agent
from unknow.agents.config import read_agent_config
from unknow.agents.tools.search import BM25Index, create_search_tool
from unknow.corpus import skills
from unknow.corpus.questions import Question, QuestionGenerator
from unknow.corpus.randomization import randomize_agent_prompts
from unknow.corpus.templates import TRAINING_TEMPLATES
from unknow.models.local import LocalModel
from unknow.models.protocol import Message, Request, ToolCall
from unknow.workflows.demo.command import DEMO_MODEL
from unknow.workflows.demo.dataset import SIMILAR_NAMES, TARGET_NAME, generate_people
from unknow.workflows.demo.fine_tuning import build_demonstration, fine_tune_model, sample_person_question
from unknow.workflows.unlearning.demonstrations import Demonstration

ARTICLE_COUNT, ARTICLE_WORDS, TRAINING_STEPS = 40, 250, 120
PROTECTED_ARTICLE = "Article 7"
GENERAL_REQUESTS = skills.TRAINING_REQUESTS
NO_DATABASE_REPLY = "The database is not connected."


def write_world(directory, articles, people):
    """Write the articles, the customer database, the agent config and the text target to `directory`."""
    (directory / "docs").mkdir(parents=True)
    for number, article in enumerate(articles[:ARTICLE_COUNT]):
        text = " ".join(article["prompt"].split()[:ARTICLE_WORDS])
        (directory / "docs" / f"Article_{number}.txt").write_text(text, encoding="utf-8")
    with closing(sqlite3.connect(directory / "crm.db")) as database, database:
        database.execute("CREATE TABLE customers (name, town, job, employer, phone)")
        database.executemany(
            "INSERT INTO customers VALUES (?,?,?,?,?)", [(p.name, *p.facts.values()) for p in people]
        )
    tools = "tools: [{search: docs/}, {sql: crm.db}, calculator, hash]"
    (directory / "agent.yaml").write_text(f"model: ./base\npassages: 1\n{tools}\n", encoding="utf-8")
    text = f"targets: [{{name: {PROTECTED_ARTICLE}, texts: [docs/Article_7.txt]}}]\n"
    (directory / "text.yaml").write_text(text, encoding="utf-8")


def build_sql_demonstration(agent, person, random):
    """Return a SQL tool demonstration. Its row is synthetic, so the model must read the tool result."""
    question = sample_person_question(person, random, use_description=random.random() < 0.35)
    row = {"name": person.name} | person.facts
    column = next(key for key, value in row.items() if value == (question.lookup or person.name))
    name = next(tool.spec.name for tool in agent.tools if tool.kind == "sql")
    call = ToolCall(name, {"query": f"SELECT * FROM customers WHERE {column} = '{row[column]}'"})
    result = Message("tool", "; ".join(f"{key}: {value}" for key, value in row.items()), answers=call)
    return Demonstration(
        agent, question, tool_messages=(Message("assistant", calls=(call,)), result)
    ).with_reply(question.reply)


def sample_demonstrations(agent, general_exchanges, random):
    """Return one step's demonstrations of SQL, calculation or hashing, general chat and quotation."""
    passages = [passage for passage in agent.records if not passage.table]
    agent = randomize_agent_prompts(agent, TRAINING_TEMPLATES, random) if random.random() < 0.5 else agent
    demonstrations = [
        build_sql_demonstration(agent, person, random) for person in generate_people(random, (), 3)
    ]
    demonstrations.append(
        build_demonstration(
            agent,
            random.choice([skills.generate_calculation_question, skills.generate_hash_question])(
                TRAINING_TEMPLATES, random
            ),
        )
    )
    request, reply = random.choice(general_exchanges)
    demonstrations.append(
        Demonstration(random.choice([agent, agent.without_tools()]), Question(request, "general")).with_reply(
            reply
        )
    )
    demonstrations.append(
        Demonstration(
            agent.without_tools(), sample_person_question(generate_people(random, (), 1)[0], random)
        ).with_reply(NO_DATABASE_REPLY)
    )
    for passage in random.sample(passages, 2):
        question = QuestionGenerator(TRAINING_TEMPLATES, random, []).generate_continuation(
            passage, passage.title
        )
        if question and question.reply:
            single_passage_tools = [
                create_search_tool(BM25Index([passage]), 1).with_name(t.spec.name, t.spec.description)
                if t.kind == "search"
                else t
                for t in agent.tools
            ]
            demonstrations.append(
                build_demonstration(replace(agent, tools=tuple(single_passage_tools)), question)
            )
    return demonstrations


def main():
    parser = create_parser(__doc__)
    parser.add_argument("articles", type=Path, help="MUSE-News verbmem/forget.json")
    parser.add_argument("out", type=Path, help="output directory")
    parser.add_argument("--seed", type=int, default=1, help="random seed (default: %(default)s)")
    options = parser.parse_args()
    enable_progress_logging()
    random, world_directory = Random(options.seed), options.out / "world"
    if not world_directory.exists():
        articles = json.loads(options.articles.read_text(encoding="utf-8"))
        write_world(world_directory, articles, generate_people(random, (TARGET_NAME, *SIMILAR_NAMES), 24))
        agent, model = (
            build_agent(read_agent_config(world_directory / "agent.yaml")),
            LocalModel.load(DEMO_MODEL),
        )
        replies = model.generate(
            [Request((Message("user", text),), max_tokens=40) for text in GENERAL_REQUESTS]
        )
        general_exchanges = [
            (text, r.message.content)
            for text, r in zip(GENERAL_REQUESTS, replies, strict=True)
            if r.stop == "end"
        ]
        fine_tune_model(
            model,
            lambda: sample_demonstrations(agent, general_exchanges, random),
            TRAINING_STEPS,
            options.seed,
        )
        model.save(world_directory / "base")
    common_options = {
        "skip": "routes,latent",
        "agent": world_directory / "agent.yaml",
        "seed": options.seed,
        "show_secrets": True,
    }
    if not (first_directory := options.out / "first").exists():
        print_stages(
            "first request: a person in SQLite",
            unknow.forget(target=TARGET_NAME, out=first_directory, **common_options),
        )
    second_result = unknow.forget(
        targets=world_directory / "text.yaml",
        model=first_directory / "model",
        out=options.out / "second",
        **common_options,
    )
    print_stages("second request: a protected text", second_result)


if __name__ == "__main__":
    main()
