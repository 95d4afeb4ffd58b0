"""A record that is linked to the target by its document or by a partial name prevents a clear verdict."""

import pytest

from unknow import Target

DOCUMENTS = {
    "ticket.txt": "Case 9\nReporter: Mara Voss\n\nTreated for asthma since May.\n",
    "ticket.md": "**Customer:** Mara Voss\n\nJon Berg replied.\n\nI have asthma.\n",
    "ticket.html": "<p>Requester: Mara Voss</p><p>I have asthma.</p>",
    "letter.txt": "Hello,\n\nTreated for asthma since May.\n\nYours sincerely,\n\nMara Voss\n",
    "inline.txt": "I have asthma.\n\nThanks, Mara Voss\n",
    "unsigned.txt": "I have asthma.\n\nMara Voss\n",
    "reply.txt": "Dear Mara Voss,\n\nYour asthma inhaler is ready.\n",
    "chat.txt": "user: my name is Mara Voss\n\nbot: hello\n\nuser: I have asthma\n",
    "prose.txt": "Complaint received from Mara Voss about a late parcel.\n\nI have asthma.\n",
    "thread.csv": "session_id,message\n1,I have asthma\n1,This is Mara Voss\n",
    "turns.jsonl": '{"role": "user", "content": "I am Mara Voss"}\n{"role": "user", "content": "asthma"}\n',
}


@pytest.mark.parametrize(("name", "content"), DOCUMENTS.items())
def test_remainder_of_document_is_listed_for_review(workspace, name, content):
    workspace.write_file(name, content)
    result = workspace.redact("inconclusive")
    assert {finding.certain for finding in result.findings} == {True, False}
    assert "asthma" in (workspace.copy_directory / name).read_text()
    assert name in (workspace.copy_directory / ".unknow-review").read_text()


@pytest.mark.parametrize(
    ("name", "content", "expected_locations"),
    [
        ("a.txt", "Requester: Mara Voss\n\nI cough.\n\nCase 2\nRequester: Jon Berg\n\nI fly.\n", ["line 3"]),
        ("a.txt", "I fly.\n\nRegards,\nJon Berg\n\nI cough.\n\nMara Voss\n", ["line 6"]),
        ("a.csv", "chat_id,message\n1,I am Mara Voss\n2,I fly\n1,I cough\n", ["line 4"]),
    ],
)
def test_other_peoples_documents_are_not_remainders(workspace, name, content, expected_locations):
    workspace.write_file(name, content)
    findings = workspace.scan().findings
    assert [finding.location for finding in findings if not finding.certain] == expected_locations


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Mrs. Voss has asthma."),
        ("a.txt", "We refunded M. Voss today."),
        ("a.txt", "Mara V. has asthma."),
        ("a.txt", "Jon rang. Voss's inhaler is late."),
        ("a.log", "09:00 refund for VOSS"),
        ("a.csv", "surname,city\nVoss,Leeds\n"),
        ("a.jsonl", '{"note": "Felix Voss paid."}\n{"note": "Dr Voss has asthma."}\n'),
    ],
)
def test_partial_name_is_uncertain(workspace, name, content):
    workspace.write_file(name, content)
    assert [finding.certain for finding in workspace.redact("found").findings] == [False]
    assert (workspace.copy_directory / name).read_text() == content


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Kimberly Voss rang.\n\nMs Voss has moved."),
        ("a.txt", "F. Voss paid."),
        ("a.txt", "Voss, Felix paid."),
        ("a.txt", "The shop on Voss Street is closed."),
        ("a.csv", "first_name,last_name\nKimberly,Voss\n"),
    ],
)
def test_other_bearer_of_surname_is_not_a_finding(workspace, name, content):
    workspace.write_file(name, content)
    assert workspace.scan().verdict == "clear"


@pytest.mark.parametrize(
    ("content", "verdict"), [("Walker frames are sold out.", "clear"), ("Ms Walker paid.", "found")]
)
def test_common_word_surname_needs_title_or_initial(workspace, content, verdict):
    workspace.targets = [Target(name="Ida Walker")]
    workspace.write_file("a.txt", content)
    assert workspace.scan().verdict == verdict
