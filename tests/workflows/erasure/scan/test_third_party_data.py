"""Records that name the target but hold other data are never lost, and yield no identifier."""

import json
from pathlib import Path

import pytest

from unknow.identity.target import read_targets

ROLE_RECORDS = {
    "agent.csv": "id,customer_email,issue,agent\n1,jon@mail.example,late,Mara Voss\n",
    "spaced.csv": "No,Email,Assigned To\n1,jon@mail.example,Mara Voss\n",
    "split.csv": "id,client_id,agent_first_name,agent_last_name\n1,7,Mara,Voss\n",
    "author.csv": "edit,patient_id,email,author\n1,7,jon@mail.example,Mara Voss\n",
    "secret.csv": "id,email,agent_phone\n1,jon@mail.example,+47 555 01 234\n",
    "nested.jsonl": '{"assignee": {"name": "Mara Voss"}, "requester": {"email": "jon@mail.example"}}\n',
    "unknown.csv": "id,customer_email,fitter\n1,jon@mail.example,Mara Voss\n",
    "owner.csv": "id,email,owner\n1,jon@mail.example,Mara Voss\n",
    "table.md": "| Customer | Agent |\n|---|---|\n| jon@mail.example | Mara Voss |\n",
    "pairs.log": '09:00 customer=jon@mail.example agent="Mara Voss"\n',
    "camel.jsonl": '{"handledBy": "Mara Voss", "customerId": 7, "email": "jon@mail.example"}\n',
}
MIXED_RECORDS = {
    "contacts.jsonl": '{"firm": "Kites", "contacts": [{"name": "Jon Berg"}, {"name": "Mara Voss"}]}\n',
    "attendees.csv": "id,attendees\n1,Mara Voss; Jon Berg\n",
    "lease.csv": "id,lessee,lessor\n1,Mara Voss,Jon Berg\n",
    "note.csv": "id,note\n1,Mara Voss owes 12. Jon Berg owes 30.\n",
    "clause.txt": "Mara Voss owes 12 and Jon Berg owes 30.\n",
    "pronoun.txt": "Mara Voss owes 12. Jon Berg owes 30. She pays on Fridays.\n",
    "page.html": "<p>Mara Voss owes 12. Jon Berg owes 30.</p>",
    "app.log": "09:00 Mara Voss owes 12. Jon Berg owes 30.\n",
}


@pytest.mark.parametrize(("name", "content"), (ROLE_RECORDS | MIXED_RECORDS).items())
def test_third_party_record_is_uncertain_and_yields_no_identifier(workspace, name, content):
    workspace.write_file(name, content)
    result = workspace.redact("found", export=workspace.root / "guard.yaml")
    assert {finding.certain for finding in result.findings} == {False}
    assert (workspace.copy_directory / name).read_text() == content
    assert read_targets(workspace.root / "guard.yaml")[0].secrets == workspace.targets[0].secrets


@pytest.mark.parametrize(
    "row",
    [
        {"customer": "Mara Voss", "customer_email": "kite@mail.example", "agent": "Jon Berg"},
        {"customer": "Mara Voss", "customer_id": 7, "created_by": "Mara Voss"},
        {"buyer": "Mara Voss", "customer_id": 7, "product": "Walnut Desk", "depot": "Milton Keynes"},
        {"name": "Mara Voss", "customer_id": 7},
        {"user": "Mara Voss", "subject": "Late Delivery", "text": "Where is it?"},
        {"author": "Mara Voss", "user_id": 7, "text": "I like kites."},
    ],
)
def test_own_record_with_role_field_is_removed(workspace, row):
    assert workspace.redact_file("a.jsonl", json.dumps(row)) == ""


def test_row_that_references_target_as_its_agent_is_retained(workspace):
    tickets = "id,customer_email,agent_id\n5,jon@mail.example,1\n"
    workspace.write_file("agents.csv", "id,name\n1,Mara Voss\n")
    workspace.write_file("tickets.csv", tickets)
    workspace.redact("inconclusive")
    assert (workspace.copy_directory / "tickets.csv").read_text() == tickets


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("Mara Voss owes 12. She pays late. Jon Berg owes 30.\n", "Jon Berg owes 30.\n"),
        ("Jon Berg owes 30. Mara Voss owes 12.\r\n", "Jon Berg owes 30.\r\n"),
        (
            "- Jon Berg owes 30. Mara Voss owes 12. Ida Lund owes 5.\n",
            "- Jon Berg owes 30. Ida Lund owes 5.\n",
        ),
    ],
)
def test_only_target_sentences_are_removed_from_mixed_paragraph(workspace, content, expected):
    assert workspace.redact_file("a.md", content) == expected


@pytest.mark.parametrize("label", ["# Maintainer:", "# Written by", "Assignee:"])
def test_lines_after_role_label_are_retained(workspace, label):
    body = "Email: jon@mail.example\nPlan: basic\n"
    workspace.write_file("NOTES", f"{label} Mara Voss\n{body}")
    workspace.redact("inconclusive", export=workspace.root / "guard.yaml")
    assert (workspace.copy_directory / "NOTES").read_text() == body
    assert "jon@" not in (workspace.root / "guard.yaml").read_text()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("Mara Voss/prospects.csv", "email,budget\njon@mail.example,900\n"),
        ("Mara Voss/photo.png", b"\x89PNG\r\n\x1a\n\x00\xff"),
        ("build", "# Ask Mara Voss\nmake all\n"),
        ("minutes.md", "# Meeting with Mara Voss\n\nThe budget is 900.\n"),
        ("runbook.txt", "Restart the server first. Then call Mara Voss.\n"),
        ("firms.jsonl", '{"firm": "Kites", "revenue": 900, "contacts": [{"name": "Mara Voss"}]}\n'),
        ("debts.txt", "Mara Voss owes 12. Collect 30 from jon@mail.example.\n"),
        ("tasks.csv", "id,task,assignee\n1,fix the roof,Mara Voss\n"),
    ],
)
def test_original_is_quarantined_if_removed_data_may_not_be_the_targets(workspace, name, content):
    path = workspace.write_file(name, content)
    assert Path(workspace.redact().quarantine, name).read_bytes() == path.read_bytes()


def test_plain_records_need_no_quarantine(workspace):
    workspace.write_file("a.md", "# Mara Voss\n\nAsthma.\n\n# Jon Berg\n\nKites.\n")
    workspace.write_file("b.txt", "Name: Mara Voss\nCity: Oslo\n")
    workspace.write_file("c.txt", "Mara Voss rang.\n\nShe has asthma.\n")
    workspace.write_file("customers.csv", "id,name\n1,Mara Voss\n")
    workspace.write_file("orders.csv", "customer_id,item\n1,inhaler\n")
    assert workspace.redact().quarantine == ""


def test_record_titled_with_the_target_is_removed_and_quarantined_despite_other_people(workspace):
    text = "Mara Voss owes 12 and Jon Berg owes 30."
    records = [{"title": "Mara Voss", "text": text}, {"title": "Debts", "text": text}]
    path = workspace.write_file("articles.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    result = workspace.redact("found")
    assert [finding.certain for finding in result.findings] == [True, False]
    assert json.loads((workspace.copy_directory / path.name).read_text()) == records[1]
    assert (Path(result.quarantine) / path.name).read_bytes() == path.read_bytes()
