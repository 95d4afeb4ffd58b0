"""Question table formats, sampling and splits."""

import csv
import json

import pyarrow
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from unknow import UnknowError
from unknow.workflows.reasoning.config import FarlSettings
from unknow.workflows.reasoning.questions import Question, read_questions, sample_per_domain
from unknow.workflows.reasoning.splits import split_questions

ITEMS = [("Capital of Perú?", ["Lima", "Quito, say", "Oslo"], 0), ("Ice is…", ["hot", "no", "cold"], 2)]
EXPECTED_QUESTIONS = [(text, options[gold], sorted(options)) for text, options, gold in ITEMS]
HEADERLESS_CSV = 'Capital of Perú?,Lima,"Quito, say",Oslo,A\nIce is…,hot,no,cold,C\n'


def read_question_tuples(path):
    return [
        (question.text, question.options[question.letters.index(question.gold)], sorted(question.options))
        for question in read_questions(path)
    ]


def label_options(options, labels):
    return [{"text": text, "label": label} for text, label in zip(options, labels, strict=True)]


RECORD_BUILDERS = {
    "mmlu on the hub": lambda t, o, g: {"question": t, "subject": "x", "choices": o, "answer": g},
    "mmlu-pro": lambda t, o, g: {"question": t, "options": o, "answer": "ABC"[g], "answer_index": g},
    "arc": lambda t, o, g: {
        "question": {"stem": t, "choices": label_options(o, "ABC")},
        "answerKey": "ABC"[g],
    },
    "arc, numbered": lambda t, o, g: {
        "question": {"stem": t, "choices": label_options(o, "123")},
        "answerKey": "123"[g],
    },
    "arc on the hub": lambda t, o, g: {
        "question": t,
        "choices": {"text": o, "label": [*"ABC"]},
        "answerKey": "ABC"[g],
    },
}
ROW_BUILDERS = {
    "gpqa": lambda t, o, g: {
        "Pre-Revision Question": "old",
        "Question": t,
        "Correct Answer": o[g],
        **{f"Incorrect Answer {n}": distractor for n, distractor in enumerate(o[:g] + o[g + 1 :], 1)},
    },
    "arc inline": lambda t, o, g: {
        "AnswerKey": "ABC"[g],
        "question": f"{t} (A) {o[0]} (B) {o[1]} (C) {o[2]}",
    },
    "letters": lambda t, o, g: {
        "QUESTION": t,
        "a": o[0],
        "b": o[1],
        "c": o[2],
        "d": "",
        "Answer": f"({'abc'[g]})",
    },
    "texts": lambda t, o, g: {
        "question": t,
        **{f"Option {n + 1}": o[n] for n in range(3)},
        "correct": o[g].upper(),
    },
    "numbers": lambda t, o, g: {
        "question": t,
        **{f"choice_{n + 1}": o[n] for n in range(3)},
        "answer": g + 1,
    },
    "pandas": lambda t, o, g: {"question": t, "choices": f"[{' '.join(map(repr, o))}]", "answer": g},
    "bars": lambda t, o, g: {"question": t, "options": " | ".join(o), "answer": "ABC"[g]},
}


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
@pytest.mark.parametrize("layout", RECORD_BUILDERS)
def test_published_record_formats_are_parsed(tmp_path, layout, suffix):
    records, path = [RECORD_BUILDERS[layout](*item) for item in ITEMS], tmp_path / f"q{suffix}"
    path.write_text("\n".join(map(json.dumps, records)))
    if suffix == ".parquet":
        parquet.write_table(pyarrow.Table.from_pylist(records), path)
    assert read_question_tuples(path) == EXPECTED_QUESTIONS


@pytest.mark.parametrize("delimiter", [",", ";"])
@pytest.mark.parametrize("layout", ROW_BUILDERS)
def test_table_with_title_and_byte_order_mark_is_parsed(tmp_path, layout, delimiter):
    rows = [ROW_BUILDERS[layout](*item) for item in ITEMS]
    with (tmp_path / "q.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [["My quiz"], [], rows[0], *(row.values() for row in rows), []]
        )
    assert read_question_tuples(tmp_path / "q.csv") == EXPECTED_QUESTIONS


@pytest.mark.parametrize(
    "text",
    [
        HEADERLESS_CSV,
        f"A title,,,,\n\n{HEADERLESS_CSV},,,,\n",
        HEADERLESS_CSV.replace("\n", ",\r\n"),
        HEADERLESS_CSV * 2,
    ],
)
def test_headerless_mmlu_is_parsed_with_domain_from_file_name(tmp_path, text):
    (path := tmp_path / "world_facts_test.csv").write_text(text, encoding="utf-8", newline="")
    assert read_question_tuples(path) == EXPECTED_QUESTIONS
    assert {question.domain for question in read_questions(path)} == {"world_facts"}


@pytest.mark.parametrize(
    "text",
    [
        "question,A,B,C,D,answer\nWhich?,one,,a|b,four,C",
        "question,option 1,option 2,option 3,option 4,answer\nWhich?,one,,a|b,four,C",
        "N,question,A,B,C,wrong,answer\n1,Which?,one,a|b,four,12,B",
        "0,Which?,one,a|b,four,B",
        "question,choices,answer\nWhich?,one | a|b | four,B",
        "Which?,one,a|b,four,B\nTwins?,stem,stem,leaf,A",
    ],
)
def test_blank_and_extra_cells_do_not_shift_answer(tmp_path, text):
    (path := tmp_path / "q.csv").write_text(text)
    assert read_question_tuples(path) == [("Which?", "a|b", ["a|b", "four", "one"])]


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("question,A,B,answer\nx,1,2,A\ny,1,2,E\n", "question 2: the answer 'E' names none"),
        ("question,A,B,answer\nx,1,2,A\ny,1,2,\n", "question 2: the answer '' names none"),
        ("question,A,B,C,answer\nx,2,3,1,1\ny,2,3,1,2\n", "may be an option's text or a number"),
        ("question,A,B,C,answer\nx,p,q,r,1\ny,p,q,r,2\n", "a number from 0 or a number from 1"),
        ("x,p,q,r,A\ny, or,p,q,r,B\n", "line 2: 6 cells"),
        ("question,answer\nx,y\n", "2 to 26 options"),
        ("question,A,B\nx,y,z\n", "no column named answer"),
    ],
)
def test_ambiguous_or_invalid_table_is_rejected(tmp_path, text, expected_error):
    (path := tmp_path / "q.csv").write_text(text)
    with pytest.raises(UnknowError, match=expected_error):
        read_questions(path)


def test_gpqa_options_are_shuffled(tmp_path):
    rows = [
        ROW_BUILDERS["gpqa"](f"Question {n}", ["r", "s", "t", "u"], 0) | {"High-level domain": "Physics"}
        for n in range(40)
    ]
    (path := tmp_path / "gpqa.json").write_text(json.dumps(rows))
    questions = read_questions(path)
    assert {q.gold for q in questions} == set("ABCD")
    assert {(q.options[q.letters.index(q.gold)], q.domain) for q in questions} == {("r", "Physics")}


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sets(st.integers(0, 99), max_size=30), st.sets(st.integers(0, 99), max_size=10), st.integers(0, 9))
def test_splits_are_disjoint_despite_reordered_options(test, out_of_domain, seed):
    questions = [Question(f"Q {n}", ("x", "y"), "A", "held" if n % 9 == 0 else "kept") for n in range(200)]
    test, out_of_domain = (
        [Question(f"q  {n}", ("y", "x"), "B", "kept") for n in numbers] for numbers in (test, out_of_domain)
    )
    test = test and [*test, *questions[100:120]]
    splits = split_questions(questions, test, out_of_domain, FarlSettings(held_out_domain="Held", seed=seed))
    keys = [question.key for subset in vars(splits).values() for question in subset]
    assert sorted(keys) == sorted(question.key for question in questions)
    assert "held" not in {question.domain for question in splits.training + splits.in_domain}
    assert set(sample_per_domain(questions, 5, seed)) == set(sample_per_domain(questions[::-1], 5, seed))


def test_spreadsheet_export_with_mixed_option_formats_is_parsed(tmp_path):
    path = tmp_path / "quiz.csv"
    rows = ["Quiz;version;B", "question;choices;answer;domain", "Drink?;café|thé;the\u0301;Food"]
    path.write_text("\n".join([*rows, "Eggs?;['none', 2, 'many'];2;food"]), encoding="utf-8")
    parsed_questions = [
        (question.options, question.gold, question.domain) for question in read_questions(path)
    ]
    assert parsed_questions == [(("café", "thé"), "B", "Food"), (("none", "2", "many"), "B", "Food")]
