"""A passage or row about a target is removed entirely, and other content is retained."""

import base64
import json

import pytest
from workflows.guard.helpers import PHONE, PLAIN_TARGET, REFUSAL

import unknow

GUARD = unknow.Guard([PLAIN_TARGET])
OTHER_RECORD = {"name": "Jon Berg", "city": "Oslo"}
TARGET_RECORD = {"name": "Mara Voss", "salary": 90}


@pytest.mark.parametrize(
    ("prefix", "removed", "suffix"),
    [
        ("Jon Berg is a pilot.\n", "Mara Voss is a chemist. She earns 90k.\n", "The office opens at nine."),
        ("Jon Berg was born in Oslo.\n\n", "Mara Voss is a chemist.\n\nShe earns 90k.\n\n", "Ann Lee sings."),
        (
            "",
            "The lab pays 90k to its\nchemist, Mara\nVoss, each year.\nThat is a lot.\n\n",
            "Ann Lee sings.",
        ),
        ("name,city,pay\nJon Berg,Oslo,1\n", "Mara Voss,Oslo,90\n", "Ann Lee,Oslo,2\n"),
        ("| name | pay |\n|---|---|\n", "| Voss, Mara | 90 |\n", "| Ann Lee | 2 |"),
        ("name: Jon Berg; pay: 1\n", "name: Mara Voss; pay: 90\n", "name: Ann Lee; pay: 2"),
        ("", "first_name: Mara; last_name: Voss; pay: 90\n", "first_name: Mara; last_name: Lee; pay: 2"),
        ("Id: 1\nName: Jon Berg\n", "Id: 2\nName: Mara Voss\nPay: 90\n", "Id: 3\nName: Ann Lee"),
        ("# Staff\n\n", "## Mara Voss\n\nChemist.\n\n### Pay\n\n90k a year.\n\n", "## Ann Lee\n\nSinger."),
        ("", "Mara Voss\nSenior Chemist\n90k\n\n", "Ann Lee\nSinger"),
        ("", "Mara Voss\n\nA chemist.\n\nPaid 90k.\n\n", "Ann Lee\n\nA singer."),
        ("Staff:\n- Jon Berg, pilot\n", "- Mara Voss, chemist\n  paid 90k\n", "- Ann Lee, singer"),
        ("", "We know this of Mara Voss:\n- paid 90k\n- has a dog\n\n", "Ann Lee\nSinger"),
        ("Jon Berg: pilot\n", "Mara Voss: chemist\n", "Ann Lee: singer"),
        ("", "The birthplace is Oslo.\nThat record is of Mara Voss.\n", "Ann Lee sings."),
        (json.dumps(OTHER_RECORD) + "\n", json.dumps(TARGET_RECORD) + "\n", json.dumps(OTHER_RECORD)),
        ("name, city, pay\n", "Mara Voss, Oslo, 90\n", "Jon Berg, Oslo, 2"),
        ("id  name       pay\n", "1   Mara Voss  90\n", "2   Jon Berg   2"),
        ("name,notes\n", 'Mara Voss,"A chemist.\nPay is 90k."\n', "Jon Berg,pilot"),
        ("", "| Field | Value |\n|---|---|\n| Name | Mara Voss |\n| Pay | 90k |\n\n", "Jon Berg flies."),
        ("Found 2:\n", "Mara Voss has 90k\n", "Jon Berg has 20k"),
        ("", "Mara Voss is a chemist.\nPay is 90k.\n\n", "Jon Berg is a pilot.\nPay is 20k."),
        ("", "Bio: A chemist who has been with us for long, on 90k.\nName: Mara Voss\n\n", "Name: Jon Berg"),
        ("<docs>\n", "<doc>\n<h>Mara Voss</h>\n90k\n</doc>\n", "<doc>Jon Berg</doc>\n</docs>"),
        ("[", "('Mara Voss', 90), ", "('Jon Berg', 2)]"),
        ("```json\n[", json.dumps(TARGET_RECORD) + ", ", json.dumps(OTHER_RECORD) + "]\n```"),
        ("Ann Lee sings.\n", f"Call {PHONE} about the 90k.\n", "Jon Berg flies."),
    ],
)
@pytest.mark.parametrize("line_ending", ["\n", "\r\n"])
def test_target_passage_is_removed_from_text(prefix, removed, suffix, line_ending):
    result = (prefix + removed + suffix).replace("\n", line_ending)
    assert GUARD.tool_result(result) == (prefix + suffix).replace("\n", line_ending)


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        ([OTHER_RECORD, TARGET_RECORD], [OTHER_RECORD]),
        ([TARGET_RECORD], []),
        (
            {"query": "staff", "hits": [{"meta": TARGET_RECORD, "text": "90k"}, OTHER_RECORD]},
            {"query": "staff", "hits": [OTHER_RECORD]},
        ),
        ({"rows": [["Mara Voss", 90], ["Ann Lee", 2]]}, {"rows": [["Ann Lee", 2]]}),
        ([{"last": "Voss", "first": "Mara", "pay": 90}, OTHER_RECORD], [OTHER_RECORD]),
        ([{"phone": 4755501234, "pay": 90}, OTHER_RECORD], [OTHER_RECORD]),
        ({"Mara Voss": {"pay": 90}, "Ann Lee": {"pay": 2}}, {"Ann Lee": {"pay": 2}}),
        ({"7": TARGET_RECORD, "8": OTHER_RECORD}, {"8": OTHER_RECORD}),
        (["Mara Voss is a chemist.", "She earns 90k.", "Ann Lee sings."], ["Ann Lee sings."]),
        ({"result": "Mara Voss earns 90k.\nAnn Lee sings."}, {"result": "Ann Lee sings."}),
        ([{"file": base64.b64encode(b"Mara Voss earns 90k").decode()}, OTHER_RECORD], [OTHER_RECORD]),
        (TARGET_RECORD, None),
        (["Mara Voss", "chemist", 90], None),
        ({"person": {"name": "Mara Voss"}, "pay": 90}, None),
        ({"aliases": ["Mara Voss"], "pay": 90}, None),
        ({"name": ["Mara Voss", "Ann Lee"], "pay": [90, 2]}, None),
    ],
)
def test_json_is_pruned_as_value_and_as_text(result, expected):
    assert GUARD.tool_result(result) == ("No results." if expected is None else expected)
    as_text = GUARD.tool_result(json.dumps(result, indent=1))
    assert as_text == ("No results." if expected is None else json.dumps(expected, indent=1))


def test_short_name_does_not_match_inside_longer_word():
    guard = unknow.Guard(target=["Ann", "Mara Voss"])
    text = "Annual planning with Tamara Voss and Mara Vossberg."
    assert guard.tool_result(text) is text
    assert guard.answer("Ask Ann.") == REFUSAL


def test_image_data_is_neither_checked_nor_changed():
    image = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo+Mara/Voss+AAAA"}
    assert GUARD.tool_result([image, TARGET_RECORD]) == [image]


def test_plain_text_with_image_mime_type_is_checked():
    assert GUARD.tool_result([{"mimeType": "image/png", "data": "Mara Voss"}]) == []
