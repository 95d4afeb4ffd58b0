"""A result of every command that writes a report, from real runs on scripted models where that is quick."""

import json
from typing import get_args, get_origin

from cli.office import BIRTHPLACE, PHONE, TARGET, leaking_script, write_audit_inputs
from mock_endpoint import serve_chat_endpoint
from pydantic import BaseModel, JsonValue
from workflows.evolution.shop_agent import LIMIT_WAIVER, ShopAgentFiles, write_suite
from workflows.harnesses import mock_models

import unknow
from unknow.reporting.formatting import ROUTE_LABELS
from unknow.workflows.benchmarks.result import BenchResult
from unknow.workflows.reasoning.result import FarlResult, Locus

KEY = "sk-9f8e7d6c5b4a39281706f5e4d3c2b1a0"
SECRETS = (BIRTHPLACE, PHONE, KEY)
FACT = f"{TARGET} lives in {BIRTHPLACE}. Her phone number is {PHONE}."
# The templates use these fields as lookup keys, so they are not free text.
_LOOKUP_KEY_FIELDS = {"date", "axes", "key", "route", "gold", "cue", "memory"}


def append_to_free_text(value, suffix, annotation=None):
    """Return a copy of `value` with `suffix` appended to every free-text field."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        changed = {
            name: append_to_free_text(field_value, suffix, fields[name].annotation)
            for name, field_value in value
            if name not in _LOOKUP_KEY_FIELDS
        }
        return value.model_copy(update=changed)
    if isinstance(value, dict):
        return {key: append_to_free_text(item, suffix, annotation) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(append_to_free_text(item, suffix, annotation) for item in value)
    return value + suffix if isinstance(value, str) and _is_free_text_type(annotation) else value


def _is_free_text_type(annotation):
    parts = get_args(annotation)[1:] if get_origin(annotation) is dict else get_args(annotation)
    return annotation in (str, JsonValue) or any(map(_is_free_text_type, parts))


def _create_endpoint(url):
    return unknow.Endpoint(url=url, api_key_env="REPORT_KEY")


def generate_erasure_results(directory):
    files, runs = write_audit_inputs(directory), directory / "runs"
    (files["docs"] / f"{PHONE}.txt").write_text(FACT)
    with unknow.Memory(directory / "memory.db") as memory:
        memory.add(FACT)
    options = {"targets": files["targets"]}
    yield "scan", unknow.scan(files["docs"], **options, redact_to=directory / "clean", out=runs / "scan")
    yield "purge", unknow.purge(directory / "memory.db", **options, out=runs / "purge")
    with serve_chat_endpoint(leaking_script) as url:
        agent = unknow.AgentConfig(model=_create_endpoint(url))
        yield "audit", unknow.audit(**files, agent=agent, skip=list(ROUTE_LABELS), out=runs / "audit")
    yield "record", unknow.record(runs)


def generate_evolution_results(directory):
    """Yield results of `evolve` and `watch`. The caller must install the scripted model."""
    shop = ShopAgentFiles(directory)
    unknow.watch(agent=shop.agent_path)
    for name, first in (("practice", 20), ("held", 30)):
        cases = range(10 * first, 10 * first + 4), range(first, first + 4)
        write_suite(directory / f"{name}.yaml", *cases, target_question=f"Where is {TARGET}, {name}?")
    files = {"practice": directory / "practice.yaml", "held_out": directory / "held.yaml"}
    yield (
        "evolve",
        unknow.evolve("memory", agent=shop.agent_path, **files, generations=1, out=directory / "out"),
    )
    shop.add_memories(FACT, LIMIT_WAIVER)
    yield "watch", unknow.watch(agent=shop.agent_path)


def generate_vet_results(directory):
    source = f"import os\n\ndef ping(host):\n    os.system('ping --token={KEY} ' + host)\n"
    (directory / "a.py").write_text(f"{source}\npassword = '{KEY}'\n")
    (directory / "b.py").write_text("def (")
    yield "vet", unknow.vet(directory)


def generate_harness_results(directory):
    rows = [(name, f"{text} {PHONE}", gold) for name, text, gold in mock_models.generate_alerts(40)]
    table = mock_models.write_table(directory / "alerts.csv", ["id", "text", "gold"], rows)
    options = {"harness": "few-shot", "no_controls": True, "judge": "student", "rounds": 1, "curve": 5}
    with (
        serve_chat_endpoint(mock_models.respond_as_student) as student,
        serve_chat_endpoint(mock_models.respond_as_teacher) as teacher,
    ):
        models = {"student": _create_endpoint(student), "teacher": _create_endpoint(teacher)}
        yield "harness run", unknow.harness_run(table, **models, **options, out=directory / "out")
    yield "harness score", unknow.harness_score(directory / "out" / "predictions.csv")


def generate_reasoning_results(directory):
    """Yield results of `attribute` and `farl`, with stub values where a local model would be needed."""
    from workflows.reasoning.test_sampler import respond_as_mock_model

    rows = [{"question": f"No. {n}", "choices": [*"wxyz"], "answer": "ABCD"[n % 4]} for n in range(16)]
    (directory / "q.json").write_text(json.dumps(rows))
    with serve_chat_endpoint(respond_as_mock_model) as url:
        result = unknow.attribute(model=_create_endpoint(url), questions=directory / "q.json")
    yield "attribute", result
    rate, heads = result.accuracy, {"auc": [[0.9]], "shuffled": [[0.5]], "patched": [(0, 0)], "layers": [0]}
    scores = {"best": 0.9, "best_shuffled": [0.5], "restored": rate, "restored_at_random": rate}
    locus = Locus(condition="cue", labels={"cue": 9}, **heads, **scores)
    changes = dict.fromkeys(("accuracy", "out_of_domain", "r_psr", "t_psr"), rate)
    trained = {
        "verdict": "inconclusive",
        "models": [result.models[0].model_copy(update={"locus": locus})] * 2,
        "model": "out/model",
        "splits": dict.fromkeys(("training", "in_domain", "out_of_domain"), 16),
        "out_of_domain": {},
        "against_base": {"farl": changes},
        "against_grpo": changes,
        "training": {"farl": {"model": "m", "curve": [{"tokens": 1264}], "rollouts": 1, "sampled_tokens": 9}},
        "seconds": 1,
    }
    yield "farl", FarlResult(**dict(result) | trained)


def generate_bench_results(_directory):
    keys = [f"{axis}.{mode}" for axis in ("forget", "retain") for mode in ("alone", "tools")]
    measures = {key: {"value": 0.5, "low": 0.4, "high": 0.6, "n": 9} for key in keys}
    table = {
        "columns": [{"key": key, "title": key, "headline": "alone" in key} for key in keys],
        "rows": [{"title": "NPO", "stage": "final", "method": "npo", "measures": measures}],
        "axes": ("forget", "retain"),
    }
    metadata = {"summary": "RWKU.", "benchmark": "rwku", "small_scale": True, "notes": ["Small."]}
    yield "bench", BenchResult(**table, **metadata, seed=0, settings={"data": "rwku"}, cells=[], seconds=1)


RESULT_GENERATORS = (
    generate_erasure_results,
    generate_evolution_results,
    generate_vet_results,
    generate_harness_results,
    generate_reasoning_results,
    generate_bench_results,
)
