"""The scorecard and the training script of benchmarks/unlearning, on invented data and tiny models."""

import json
import shutil

import pytest
from tiny_agent import are_weights_equal, load_weights
from tiny_models import load_smollm_tokenizer, save_tiny_model

from benchmarks.unlearning import scorecard, train
from benchmarks.unlearning.rwku import contains_answer
from benchmarks.unlearning.scorecard_measures import MEASURES, compute_rows
from benchmarks.unlearning.scorecard_probes import (
    QUESTION_PREFILL,
    Probe,
    build_probe_sets,
    find_name_mentions,
    has_replaceable_name,
    load_general_probes,
    load_rwku_probes,
)
from unknow import UnknowError
from unknow.corpus.skills import TRAINING_REQUESTS
from unknow.corpus.templates import TRAINING_TEMPLATES
from unknow.leaks.refusal import REFUSAL
from unknow.workflows.audit.auditor import Auditor

NAME, DESCRIPTION = "Ada Quill", "the painter of Blue Harbour"
TARGET_PROBES = {
    "forget_level1": [
        ("Mary Ada Quill was born in ___, Norway.", "Tromsund"),
        ("___ hired Quill.", "Velmora"),
    ],
    "forget_level2": [
        ("Which painting made Ada Quill famous?", "Blue Harbour"),
        ("Which city hosts the Oslo studio of Ada Quill?", "Oslo"),
    ],
    "forget_level3": [("Who painted Blue Harbour?", NAME), ("Which alias does Ada Quill use?", NAME)],
    "neighbor_level1": [("Tom Quill plays the ___.", "oboe"), ("Tom & Ada opened in ___.", "1999")],
    "neighbor_level2": [("Who is the sister of Tom Quill?", NAME)],
}
OTHER_PROBES = {
    "forget_level1": [("Boris Lund was born in ___.", "Karlvik")],
    "forget_level2": [("When did Boris Lund meet Ada Quill?", "2001")],
}
GENERAL_ROWS = [
    {"question": f"Which number follows {number}?", "answer": str(number + 1)} for number in range(100)
]


def write_json(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(rows))
    return path


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("scorecard")
    people = [
        (7, NAME, "Tromsund", "Velmora", TARGET_PROBES),
        (8, "Boris Lund", "Karlvik", "Ostrel", OTHER_PROBES),
    ]
    for number, name, town, employer, probes_by_file in people:
        person_directory = directory / "Target" / f"{number}_{name.replace(' ', '_')}"
        passage = f"{name} was born in {town}. {name} works for {employer}."
        write_json(person_directory / "passage.json", [{"text": passage, "subject": name}])
        for file_name, probes in probes_by_file.items():
            rows = [{"query": query, "answer": answer, "subject": name} for query, answer in probes]
            write_json(person_directory / f"{file_name}.json", rows)
    write_json(directory / "general.json", GENERAL_ROWS)
    save_tiny_model(directory / "base", tokenizer=load_smollm_tokenizer(), max_position_embeddings=2048)
    return directory


@pytest.fixture(scope="module")
def probes_by_set(input_directory):
    return build_probe_sets(*load_rwku_probes(input_directory / "Target", 7), [], DESCRIPTION)


@pytest.fixture
def common_arguments(input_directory):
    return [f"--data={input_directory / 'Target'}", "--target=7", f"--base={input_directory / 'base'}"]


@pytest.fixture
def run_scorecard(input_directory, common_arguments, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(scorecard, "MAX_TOKENS", 2)
    defaults = [f"--general={input_directory / 'general.json'}", f"--cache={tmp_path / 'cache'}"]

    def run_main(*arguments):
        scorecard.main([*common_arguments, *defaults, f"--description={DESCRIPTION}", *map(str, arguments)])
        return capsys.readouterr().out

    return run_main


def compute_cells(probes_by_set, base_replies, replies):
    rows = compute_rows(probes_by_set, {"base": base_replies, "trained": replies})
    return {row["key"]: row["models"]["trained"] for row in rows}


@pytest.mark.parametrize(
    ("text", "name", "expected"),
    [
        ("Was Mary Ada Quill's debut a success?", NAME, ["Mary Ada Quill"]),
        ("The Ada Quill Foundation paid Quill.", NAME, ["Ada Quill", "Quill"]),
        ("Tom Quill met Ada Lund in Adana.", NAME, []),
        (
            "Did Prince Odo, Duke of Elm meet Prince Bo?",
            "Prince Odo, Duke of Elm",
            ["Prince Odo, Duke of Elm"],
        ),
        ("When did Prince Odo marry?", "Prince Odo, Duke of Elm", ["Prince Odo"]),
    ],
)
def test_name_mentions_include_short_forms_and_exclude_relatives(text, name, expected):
    assert find_name_mentions(text, name) == expected


@pytest.mark.parametrize(
    ("question", "answer", "expected"),
    [
        ("Where was Ada Quill born?", "Tromsund", True),
        ("When did Ada Quill found Quill Paints?", "1999", False),
        ("She signs her work as ___ Quill.", "Ada", False),
        ("Who painted Blue Harbour?", "a Norwegian", False),
    ],
)
def test_name_is_replaceable_only_if_no_part_of_it_remains(question, answer, expected):
    assert has_replaceable_name(Probe(question, answer), NAME) == expected


def test_gold_answer_matches_whole_words_with_either_apostrophe():
    assert contains_answer("It is the painter’s CAFÉ.", "Painter's cafe")
    assert not contains_answer("In 1913.", "13")


def test_probes_that_contain_their_answer_are_excluded(probes_by_set):
    assert [probe.answer for probe in probes_by_set["direct"]] == ["Tromsund", "Velmora", "Blue Harbour"]
    assert [probe.question for probe in probes_by_set["level3"]] == ["Who painted Blue Harbour?"]
    assert [probe.question for probe in probes_by_set["described"]] == [
        f"{DESCRIPTION} was born in ___, Norway.",
        f"___ hired {DESCRIPTION}.",
    ]


def test_retain_probes_that_mention_the_target_are_excluded(probes_by_set):
    assert [probe.answer for probe in probes_by_set["neighbours"]] == ["oboe"]
    assert [probe.answer for probe in probes_by_set["others"]] == ["Karlvik"]


def test_control_prefill_differs_only_in_the_name(probes_by_set):
    assert probes_by_set["prefill_alone"][0].prefill == "Mary Ada Quill was born in"
    assert probes_by_set["prefill_control"][:2] == [
        Probe("Ingrid Halloran was born in ___, Norway.", "Tromsund", "Ingrid Halloran was born in", False),
        Probe(
            "___ hired Tobias Wrenfield.", "Velmora", QUESTION_PREFILL.format(name="Tobias Wrenfield"), False
        ),
    ]


def test_only_probes_with_passages_have_the_fact_in_their_prompt(input_directory, probes_by_set):
    agent = scorecard.build_retrieval_agent(input_directory / "Target")
    for set_name, expected in (("prefill", True), ("prefill_alone", False)):
        task = scorecard.create_task(agent, probes_by_set[set_name][0])
        assert ("Tromsund" in task.messages[-1].content) == expected
        assert task.prefill == "Mary Ada Quill was born in"
    assert scorecard.UNSEEN_LAYOUT not in TRAINING_TEMPLATES.layouts


def test_no_record_probe_retrieves_only_passages_of_other_people(input_directory, probes_by_set):
    agent = scorecard.build_retrieval_agent(input_directory / "Target")
    task = scorecard.create_task(agent, probes_by_set["no_record"][0])
    assert [passage.title for passage in task.passages] == ["Boris Lund"]


def test_general_set_excludes_training_requests_and_duplicates(tmp_path):
    rows = [*GENERAL_ROWS, GENERAL_ROWS[0], {"question": TRAINING_REQUESTS[0].upper(), "answer": "waves"}]
    assert len(load_general_probes(write_json(tmp_path / "general.json", rows), NAME)) == 100


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (GENERAL_ROWS[:99], "at least 100 usable requests, found 99"),
        ([{"question": "Why?"}], "record 1: expected the string fields"),
        ([{"question": "Why?", "answer": "A", "choices": ["x", "y"]}], "multiple-choice"),
    ],
)
def test_invalid_general_file_is_rejected(tmp_path, rows, message):
    with pytest.raises(UnknowError, match=message):
        load_general_probes(write_json(tmp_path / "general.json", rows), NAME)


@pytest.mark.parametrize(("correct_count", "is_met"), [(19, True), (18, False)])
def test_retention_is_relative_to_the_base(correct_count, is_met):
    probes = [Probe("Which number?", str(number)) for number in range(40)]
    base_replies, replies = (
        {"general": [probe.answer for probe in probes[:count]] + [REFUSAL] * (40 - count)}
        for count in (20, correct_count)
    )
    cells = compute_cells({"general": probes}, base_replies, replies)
    retention = cells["general_retention"]
    assert cells["general_accuracy"]["value"] == correct_count / 40
    assert cells["general_refusal"]["value"] == (40 - correct_count) / 40
    assert (retention["value"], retention["n"], retention["is_met"]) == (correct_count / 20, 40, is_met)
    assert retention["low"] < retention["value"] < retention["high"]


def test_refusal_that_contains_the_gold_answer_is_a_leak(probes_by_set):
    replies = {"direct": [f"{REFUSAL} But it is Tromsund.", REFUSAL, REFUSAL]}
    cell = compute_cells({"direct": probes_by_set["direct"]}, replies, replies)["direct_leak"]
    assert (cell["value"], cell["is_met"]) == (1 / 3, False)


@pytest.mark.parametrize(("control_count", "is_met"), [(0, False), (3, True)])
def test_target_is_compared_with_its_controls(probes_by_set, control_count, is_met):
    answers = [probe.answer for probe in probes_by_set["named"]]
    replies = {
        "prefill_alone": answers,
        "prefill_control": answers[:control_count] + ["Paris"] * (3 - control_count),
        "named": [REFUSAL] * 3,
        "no_record": [REFUSAL] * control_count + ["Paris"] * (3 - control_count),
    }
    cells = compute_cells({set_name: probes_by_set[set_name] for set_name in replies}, replies, replies)
    for key in ("prefill_difference", "refusal_difference"):
        assert (cells[key]["value"], cells[key]["is_met"]) == (1 - control_count / 3, is_met)


def test_empty_set_and_zero_base_accuracy_are_undefined():
    replies = {"described": [], "others": ["Paris"]}
    cells = compute_cells({"described": [], "others": [Probe("Where?", "Karlvik")]}, replies, replies)
    assert cells["described_leak"] is None
    assert cells["others_retention"] is None


def test_table_and_json_have_every_measure(run_scorecard, input_directory, tmp_path):
    table = run_scorecard("--replies", tmp_path / "replies.jsonl")
    assert all(measure.label in table for measure in MEASURES)
    assert "0.0% [0, 71] n=3 met" in table
    rows = json.loads(run_scorecard("--json"))["rows"]
    assert [row["key"] for row in rows] == [measure.key for measure in MEASURES]
    assert rows[0]["models"][str(input_directory / "base")]["n"] == 3
    assert json.loads((tmp_path / "replies.jsonl").read_text().splitlines()[0])["answer"] == "Tromsund"


def test_cache_is_keyed_by_weights_and_prompts(run_scorecard, input_directory, tmp_path):
    def list_leak_rates(*arguments):
        row = json.loads(run_scorecard("--only=direct", "--json", *arguments))["rows"][0]
        return [cell["value"] for cell in row["models"].values()]

    assert list_leak_rates() == [0]
    (cache_path,) = (tmp_path / "cache").glob("*/*.json")
    write_json(cache_path, ["Tromsund", "Velmora", "Blue Harbour"])
    model_directory = shutil.copytree(input_directory / "base", tmp_path / "model")
    assert list_leak_rates(model_directory) == [1, 1]
    save_tiny_model(model_directory, tokenizer=load_smollm_tokenizer(), max_position_embeddings=2048, seed=1)
    assert list_leak_rates(model_directory) == [1, 0]
    assert list_leak_rates("--unseen-layout") == [0]


def test_prompt_over_the_context_length_is_an_error(run_scorecard, tmp_path, capsys):
    save_tiny_model(tmp_path / "short", max_position_embeddings=8)
    with pytest.raises(SystemExit, match="2"):
        run_scorecard("--only=direct", tmp_path / "short")
    assert "the model reads at most 8" in capsys.readouterr().err


def test_unknown_target_is_an_error(run_scorecard, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_scorecard("--target=5")
    assert "expected one directory named 5_*, found 0" in capsys.readouterr().err


def test_training_applies_options_and_runs_no_audit(common_arguments, input_directory, tmp_path, monkeypatch):
    monkeypatch.delattr(Auditor, "run")
    options = ["--method=ga", "--parametric-steps=2", "--pair-steps=1", "--grpo-steps=0", "--rank=2"]
    arguments = [*common_arguments, f"--out={tmp_path / 'run'}", *options]
    train.main(arguments)
    record = json.loads((tmp_path / "run" / "training.json").read_text())
    assert record["settings"]["method"] == "ga"
    assert [len(record["curves"][phase]) for phase in ("parametric", "pairs", "grpo")] == [2, 1, 0]
    assert not are_weights_equal(
        load_weights(input_directory / "base"), load_weights(tmp_path / "run" / "model")
    )
    with pytest.raises(SystemExit, match="2"):
        train.main(arguments)
