"""Read a task's inputs, and split them into a disjoint learning pool and test set."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from workflows.harnesses.mock_models import write_table

from unknow import UnknowError
from unknow.workflows.harnesses.config import RunSettings
from unknow.workflows.harnesses.task import read_task, split_items


def test_phishfuzzer_layout_is_detected(tmp_path):
    mail = {
        "Subject": "Hi",
        "Sender": "a@b.example",
        "URL": ["u1", "u2"],
        "File": None,
        "Motivation": "Reply",
    }
    mails = [mail | {"No.": n, "Original_ID": n // 2, "Body": f"Body {n}", "Type": "Spam"} for n in range(4)]
    (tmp_path / "mails.json").write_text(json.dumps(mails))
    task = read_task(tmp_path / "mails.json", RunSettings())
    assert task.labels.names == ("Phishing", "Spam", "Valid")
    assert [(item.id, item.group, item.gold) for item in task.items] == [
        (f"{n}", f"{n // 2}", "Spam") for n in range(4)
    ]
    assert task.items[0].text == 'Sender: a@b.example\nSubject: Hi\nUrl: ["u1", "u2"]\nBody: Body 0'


def test_ctibench_layout_is_detected(tmp_path):
    (tmp_path / "rcm.tsv").write_text(
        "URL\tDescription\tPrompt\tGT\nu1\tA flaw, in short.\tAnalyze\tCWE-79\n"
    )
    task = read_task(tmp_path / "rcm.tsv", RunSettings())
    assert task.labels.is_cwe
    assert [(item.id, item.text, item.gold) for item in task.items] == [("u1", "A flaw, in short.", "CWE-79")]


def build_technique(technique_id, *tactics, **extra_fields):
    return {
        "type": "attack-pattern",
        "description": (
            f"Uses <code>x</code> and [{technique_id}](https://a.example/t).(Citation: Lab (2020))"
        ),
        "external_references": [
            {"source_name": "Lab"},
            {"source_name": "mitre-attack", "external_id": technique_id},
        ],
        "kill_chain_phases": [
            {"kill_chain_name": "mitre-attack", "phase_name": tactic} for tactic in tactics
        ],
    } | extra_fields


def test_attack_bundle_yields_active_single_tactic_techniques(tmp_path):
    objects = [
        build_technique("T1", "impact"),
        build_technique("T1.001", "execution", x_mitre_deprecated=False),
        {"type": "tool"},
    ]
    objects += [build_technique("T2", "impact", "execution"), build_technique("T3", "impact", revoked=True)]
    (tmp_path / "stix.json").write_text(json.dumps({"type": "bundle", "id": "b", "objects": objects}))
    task = read_task(tmp_path / "stix.json", RunSettings())
    assert task.labels.names == ("execution", "impact")
    assert [(item.text, item.group) for item in task.items] == [
        ("Uses x and T1.", "t1"),
        ("Uses x and T1.001.", "t1"),
    ]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 60), st.booleans(), st.integers(0, 200)), max_size=60),
    st.integers(0, 9),
)
def test_split_shares_no_input_or_group(tmp_path_factory, samples, seed):
    rows = [
        (f"MAIL  {text}" if is_uppercase else f"mail {text}", f"g{group}")
        for text, is_uppercase, group in samples
    ]
    rows += [(f"other {index}", f"own{index}") for index in range(30)]
    run_settings = RunSettings(labels="a,b", seed=seed)
    path = write_table(tmp_path_factory.getbasetemp() / "split.csv", ["text", "group"], rows)
    pool, test_items = split_items(read_task(path, run_settings).items, run_settings)
    sides = [{" ".join(item.text.lower().split()) for item in part} for part in (pool, test_items)]
    groups = [{group for text, group in rows if " ".join(text.lower().split()) in side} for side in sides]
    assert len(pool) + len(test_items) == len(sides[0] | sides[1]) == len({text for text, *_ in samples}) + 30
    assert groups[0].isdisjoint(groups[1])


def test_corrections_are_matched_by_input_text(tmp_path):
    table = write_table(tmp_path / "t.csv", ["text"], [["One mail"], ["Another"]])
    corrections = write_table(tmp_path / "c.csv", ["Text", "Label"], [["another", "B"]])
    items = read_task(table, RunSettings(labels="a,b", corrections=corrections)).items
    assert [item.human_label for item in items] == [None, "b"]


@pytest.mark.parametrize(
    ("header", "options", "message"),
    [
        (["body", "x"], {"labels": "a,b"}, "--input"),
        (["text", "x"], {}, "Name the labels"),
        (["text", "gold"], {"labels": "b,c"}, "'a' is not one of"),
        (["text", "gold"], {"input": ["text", "gold"]}, "both input and gold"),
        (["text", "group"], {"labels": "a,b"}, "in 1 group: too few"),
    ],
)
def test_invalid_task_is_rejected(tmp_path, header, options, message):
    path, run_settings = (
        write_table(tmp_path / "t.csv", header, [(index, "a") for index in range(20)]),
        RunSettings(**options),
    )
    with pytest.raises(UnknowError, match=message):
        split_items(read_task(path, run_settings).items, run_settings)
