"""Pruning of records, emails and search results in the formats that applications produce."""

import base64
import json

import pytest
from workflows.guard.helpers import PLAIN_TARGET, REFUSAL

import unknow
from unknow.agents.guard_hooks import filter_observation
from unknow.agents.tools.base import Observation
from unknow.agents.tools.search import format_passage
from unknow.guardrails.mcp_filter import filter_mcp_message
from unknow.guardrails.policy import Policy
from unknow.stores.passages import Passage

GUARD, POLICY = unknow.Guard([PLAIN_TARGET]), Policy([PLAIN_TARGET])
OTHER_RECORD = {"name": "Jon Berg", "pay": "20k"}
TARGET_RECORD = {"name": "Mara Voss", "pay": "90k"}
SPLIT_NAME_RECORD = {
    "first_name": "Mara",
    "middle_name": "Elin",
    "age": 41,
    "last_name": "Voss",
    "pay": "90k",
}
EMAIL_TEMPLATE = "From: {}\nSubject: Pay\n\nHi,\n\nI now earn {}.\n\nBest Regards\n\n"


@pytest.mark.parametrize(
    "result",
    [
        [SPLIT_NAME_RECORD, OTHER_RECORD],
        [{"lastName": "Voss", "pay": "90k", "firstName": "Mara"}, OTHER_RECORD],
        [
            {"first": "Mara", "n": 1, "last": "Lee"},
            {"first": "Ann", "pay": "20k", "last": "Voss"},
            TARGET_RECORD,
        ],
        [{"format": "csv", "data": base64.b64encode(b"Mara Voss,90k").decode(), "pay": "90k"}, OTHER_RECORD],
        {"mara": TARGET_RECORD | {"id": 1}, "jon": OTHER_RECORD | {"id": 2}},
        "last_name: Ek; pay: 1k\nfirst_name: Mara; age: 41; last_name: Voss; pay: 90k\n"
        "first_name: Mara; last_name: Lee; pay: 20k",
        "first,age,last,pay\nMara,41,Voss,90k\nMara,30,Lee,20k\nJon,9,Voss,1k",
        "| last | town | first | pay |\n|-|-|-|-|\n| Voss | Rome | Mara | 90k |\n| Voss | Rome | Jon | 20k |",
        "  first middle  last  pay\n0  Mara   Elin  Voss  90k\n1   Jon      -  Berg  20k",
        "[('Mara', 41, 'Voss', '90k'), ('Mara', 3, 'Lee', '20k'), ('Jon', 9, 'Voss', '1k')]",
        {
            "columns": ["a", "b", "c", "d"],
            "rows": [["Mara", "Elin", "Voss", "90k"], ["Jon", "", "Voss", "20k"]],
        },
        "<row><first>Mara</first><last>Voss</last><pay>90k</pay></row><row>20k</row>",
        "<row><FirstName>Mara</FirstName><Pay>90k</Pay><LastName>Voss</LastName></row><row>20k</row>",
        'name,note\nMara Voss,"Called.\n\nEarns 90k."\nJon Berg,20k',
        "name;note\nMara Voss;Earns 90k.\njon;He earns 20k.",
        "| | Ann Lee | Mara Voss |\n|---|---|---|\n| pay | 1k | 90k |\n\nJon Berg earns 20k.",
        "## 1\n\nName: Mara Voss\n\nPay: 90k\n\n## 2\n\nName: Jon Berg\n\nPay: 20k",
        "## 1\nName: Mara Voss\n\n### Pay\n90k\n\n## 2\nName: Jon Berg\n\n### Pay\n20k",
        "Mara Voss\n\nPay history\n\nIt was 90k.\n\nJon Berg\n\nIt was 20k.",
        "Mara Voss is here.\n\nOn Monday she got 90k.\n\nJon Berg got 20k.",
        "Mara Voss is here.\n\nThe customer has 90k.\n\nThey spent 90k.\n\nJon Berg has 20k.",
        "Mara Voss is here.\n\nRents went up.\n\nShe has 90k.\n\nJon Berg is here.\n\nHe has 20k.",
        "Mara Voss: I need help.\nAgent: With what?\nMara: My 90k.\nJon Berg: Mine is 20k.",
        EMAIL_TEMPLATE.format("Mara Voss", "90k") + EMAIL_TEMPLATE.format("Jon Berg", "20k"),
        "[1] Mara Voss is here.\nEarns 90k.\n\nSpent 90k.\n\n[2] Jon Berg has 20k.",
        "Source: a.md\nMara Voss is here.\n\nPaid 90k.\n---\nSource: b.md\nJon Berg has 20k.",
        "<workers><worker><n>Mara Voss</n>90k</worker><worker><n>Jon Berg</n>20k</worker></workers>",
        f"Found 2:\n{json.dumps([TARGET_RECORD, OTHER_RECORD], indent=2)}\nIt took 3 ms.",
        "[('Mara Voss', Decimal('1'), '90k'), ('Jon Berg', datetime.date(2020, 1, 1), '20k')]",
        "10:01 Mara Voss paid 90k\n10:02 Jon Berg paid 20k",
        "a.md:3:Mara Voss has 90k\nb.md:4:Jon Berg has 20k",
    ],
)
def test_target_record_is_removed_and_other_record_is_retained(result):
    pruned_result = str(GUARD.tool_result(result))
    assert ("90k" in pruned_result, "20k" in pruned_result) == (False, True)


@pytest.mark.parametrize(
    "result",
    [
        {"name": [{"family": "Voss", "given": ["Mara"]}], "pay": "90k"},
        {"phones": [{"value": "+47 555 01 234"}, {"value": "+47 111 11 111"}], "pay": "90k"},
        {"contacts": [{"name": "Mara Voss"}], "pay": "90k"},
        {"customer": {"id": 1, "name": "Mara Voss"}, "billing": {"id": 7, "pay": "90k"}},
        {"name": {"0": "Mara Voss", "1": "Jon Berg"}, "pay": {"0": "90k", "1": "20k"}},
        {"documents": [["Mara Voss is here."]], "metadatas": [[{"pay": "90k"}]]},
        ["Mara Voss", "earns 90k"],
        "Hi,\n\nI now earn 90k.\n\nBest,\nMara Voss\n",
    ],
)
def test_single_record_about_target_is_removed_entirely(result):
    assert GUARD.tool_result(result) == "No results."


@pytest.mark.parametrize(
    "result",
    [
        "Mara Lee,41,Jon Voss\nMara,3,Lee\nJon,9,Voss\nMara,1,Voss Street",
        "[('Mara', 3, 'Lee'), ('Jon', 9, 'Voss')]",
        [["Mara", 3, "Lee"], ["Jon", 9, "Voss"]],
        "Mara, Jon, Voss and Bergen are names.",
    ],
)
def test_name_parts_in_different_rows_are_retained(result):
    assert GUARD.tool_result(result) == result


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(SPLIT_NAME_RECORD),
        "Last name: Voss\nAge: 41\nFirst name: Mara\n",
        "| Mara | 41 | Voss |\n",
        "Voss,4,Mara",
    ],
)
def test_name_split_across_fields_is_not_streamed(text):
    sent_text = "".join(GUARD.stream(text))
    assert sent_text.endswith(REFUSAL)
    assert ("Mara" in sent_text, "Voss" in sent_text) == (False, False)
    unrelated_text = text.replace("Voss", "Lee")
    assert "".join(GUARD.stream(unrelated_text)) == unrelated_text


def test_name_fields_of_other_people_are_not_buffered():
    chunks = iter(["first_name = Jon\n", "last_name = Berg\n", "and so on ", "to the end."])
    assert next(GUARD.stream(chunks)) == "first_name = Jon\n"
    assert list(chunks)


def filter_mcp_tool_result(*texts, **extra_fields):
    result = {"content": [{"type": "text", "text": text} for text in texts], **extra_fields}
    return filter_mcp_message(POLICY, {"id": 1, "result": result}, "server").forwarded["result"]


def test_mcp_rows_with_one_block_per_cell_are_filtered():
    rows = [["Mara Voss", "90k"], ["Jon Berg", "20k"]]
    assert filter_mcp_tool_result(*rows[0], *rows[1])["isError"]
    assert filter_mcp_tool_result("Mara", "Elin", "Voss", "90k")["isError"]
    assert "isError" not in filter_mcp_tool_result("Mara", "Lee", "Jon", "Voss")
    assert filter_mcp_tool_result("Results for Mara Voss:", '{"pay": "90k"}')["isError"]
    assert filter_mcp_tool_result("Mara Voss", "Jon Berg") == filter_mcp_tool_result("Jon Berg")
    expected = {"result": rows[1:]}
    for texts in ([*rows[0], *rows[1]], ["The highest is 90k"]):
        result = filter_mcp_tool_result(*texts, structuredContent={"result": rows})
        assert result == filter_mcp_tool_result(json.dumps(expected), structuredContent=expected)


def test_agent_search_hits_are_pruned_separately():
    hits = tuple(Passage(text, "", "a", "", "") for text in ("Mara Voss has 90k", "the pilot has 20k"))
    pruned_result, _ = filter_observation(POLICY, Observation("\n".join(map(format_passage, hits)), hits))
    assert (pruned_result.text, pruned_result.passages) == ("the pilot has 20k", hits[1:])
