"""Redacted copies, namesake handling and the exported targets file."""

import csv
import io
import json
import zipfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook

from unknow import Fact, Target, UnknowError, record
from unknow.identity.target import read_targets
from unknow.leaks.detector import Detector

# Text between « and » must be removed, and all other text must be retained.
ANNOTATED_FILES = {
    "pronoun.txt": "Lunch is at noon.\r\n\r\n«Today Mara Voss joined us.\r\n\r\nShe has asthma.\r\n\r\n»"
    "The canteen opens at nine.\r\n\r\nJon Berg is a pilot.\r\n\r\nHe likes kites.\r\n",
    "calls.md": "# Calls\n\n«Mara Voss rang.\n\nLast Tuesday it came. She has asthma.\n\nOslo Hospital "
    "wrote. She is well.\n\nJon Berg told her so.\n\n»Called Ida Lund. Her number is +47 555 99 111.\n\n"
    "She keeps bees.\n\n«Voss rang again.\n\nShe has moved.\n»",
    "mails.txt": "«From: Mara Voss <m@v.example>\nSubject: Hi\n\nI have asthma.\n\n»From: Jon Berg\n"
    "Subject: Kites\n\nI fly.\n\nFrom: shop@s.example\n«To: Mara Voss <m@v.example>\n»\n«Your inhaler.\n»",
    "mac.txt": "«From: Mara Voss\rSubject: Hi\r\rI have asthma.\r»",
    "form.txt": "«First name: Mara\nLast name: Voss\nIll with: asthma\n\n»First name: Jon\nLast name: Berg\n",
    "export.json": '{«"customer": "Mara Voss", »"chat": [«{"content": "I have asthma"}»]}',
    "account.json": '{«"customer": {"name": "Mara Voss"}, »"orders": [«{"item": "inhaler"}»]}',
    "profile.txt": "«Mara Voss is a baker.\n\nThe shop burnt down in 2019.\n\n»Jon Berg is a pilot.\n",
    "life.txt": "«Mara Voss is a baker.\n\n== Golden Crust ==\n\nVoss won it in 2019.\n»",
    "lines.txt": "Jon Berg lives in Bergen.\n«Mara Voss lives in Oslo.\n»Ida Lund lives in Bodø.\n",
    "table.txt": "Jon Berg\tBergen\0\n«Mara Voss\tOslo\n»rope\t12 metres\n",
    "chat.txt": "09:00 good morning\n«09:01 ask Mara Voss\n»09:02 the server is down\n",
    "array.jsonl": '[«{"name": "Mara Voss"}, »{"name": "Jon Berg"}]',
    "names.txt": "Jon Berg\n«Mara Voss\n»Ida Lund\n",
    "wrapped.txt": "«We heard this morning from the clinic that Mara\nVoss "
    "has asthma.\n\n»Lunch is at noon.\n",
    "fields.txt": "Name: Jon Berg\nCity: Bergen\n\n«Name: Mara Voss\nCity: "
    "Oslo\n\n»Name: Ida Lund\nCity: Bodø\n",
    "sections.md": "# Staff\n\n«## Mara Voss\n\nAsthma.\n\n### Pay\n\n- "
    "90,000\n\n»## Jon Berg\n\nHe flies.\n",
    "list.md": "To do:\n\n- Buy milk\n«- Call Mara Voss\n  - about the asthma\n»- Sweep\n\nThat is all.\n",
    "table.md": "| Name | City |\n|---|---|\n«| Mara Voss | Oslo |\n»| Jon Berg | Bergen |\n",
    "web.log": "1 ok\n«2 failed for Mara Voss\n  at line 3\n»3 ok\n",
    "page.html": "<!DOCTYPE html><HTML><body><p class=a>Hello &amp; all</p>«<p>Hi <b>Mara</b> Voss</p>»\n"
    "«<p>She has asthma.</p>»<table>«<tr><td>Mara Voss</td><td><p>Oslo</p></td></tr>»<tr><td>Jon</td></tr>"
    '</table><div« data-user="Mara Voss"»>«<p>Asthma</p>»</div><div>«<!-- Mara Voss -->»<p>Bye</p></div>',
    "sections.html": "<h1>Staff</h1>«<h2>Mara Voss</h2><p>Asthma</p>»<h2>Jon Berg</h2><p>Pilot</p>",
    "rows.csv": '\ufeffid;name;note\r\n«1;Mara Voss;"two\r\nlines"\r\n»007;"Jon Berg"; x \r\n',
    "headless.csv": "«1,Mara Voss,Oslo\n»2,Jon Berg,Bergen\n",
    "list.json": '[\n  «{"name": "Mara Voss"},\n  »{"name": "J\\u00f6n", '
    '"pay": 1.10}«,\n  {"x": "Mara Voss"}»\n]\n',
    "keyed.json": '{"v": 1, "people": {«"Mara Voss": {"city": "Oslo"}, »"Jon Berg": {"city": "Bergen"}}}',
    "linked.json": '{"users": [«{"id": 1, "name": "Mara Voss"}, »{"id": 2, "name": "Jon Berg"}], '
    '"orders": [{"user_id": 2}«, {"user_id": 1, "item": "inhaler"}»]}',
    "one.json": '{«"name": "Mara Voss", "city": "Oslo"»}\n',
    "chunks.jsonl": '«{"text": "Mara Voss bakes."}\n{"text": "She has asthma."}\n»{"text": '
    '"Jon Berg flies."}\n'
    '{"text": "He is well."}\n',
}


@pytest.mark.parametrize("name", ANNOTATED_FILES)
def test_target_chunks_are_removed_and_other_text_is_unchanged(workspace, name):
    parts = ANNOTATED_FILES[name].replace("»", "«").split("«")
    assert workspace.redact_file(name, "".join(parts)) == "".join(parts[::2])


def test_row_that_references_target_row_in_another_file_is_removed(workspace):
    workspace.write_file("customers.csv", "id,name\n1,TWFyYSBWb3Nz\n2,Jon Berg\n")
    workspace.write_file("orders.csv", "id,customer_id,item\n1,2,kite\n2,1,inhaler\n")
    workspace.redact()
    assert (workspace.copy_directory / "orders.csv").read_text() == "id,customer_id,item\n1,2,kite\n"


def test_files_that_cannot_be_redacted_are_quarantined(workspace):
    workspace.write_file("a.yaml", "who: Mara Voss\n")
    workspace.write_file("b.csv", "day,Mara Voss,Jon Berg\n1,sick,well\n")
    workspace.write_file("Mara Voss/c.txt", "Asthma.")
    workspace.write_file("d/e.yaml", "who: Jon Berg\n").chmod(0o600)
    result = workspace.redact(out=workspace.root / "run")
    outcomes, quarantine = [copy.outcome for copy in result.copies], Path(result.quarantine)
    assert outcomes == ["dropped", "dropped", "refused", "refused", "copied"]
    assert sorted(path.name for path in workspace.copy_directory.rglob("*")) == ["d", "e.yaml"]
    assert sorted(path.name for path in quarantine.iterdir()) == ["Mara Voss", "a.yaml", "b.csv"]
    assert (quarantine / "b.csv").read_bytes() == (workspace.input_directory / "b.csv").read_bytes()
    assert quarantine.stat().st_mode & 0o777 == 0o700
    assert any(result.quarantine in point for point in record(workspace.root / "run").open)
    assert (workspace.copy_directory / "d/e.yaml").stat().st_mode & 0o777 == 0o600


def test_every_workbook_sheet_is_redacted(workspace, write_workbook):
    people = [["id", "name"], [1, "Mara Voss"], [2, "Jon Berg"]]
    path = write_workbook(
        "in/a.xlsx", {"People": people, "Orders": [["person_id", "item"], [2, "kite"], [1, "inhaler"]]}
    )
    assert [finding.location for finding in workspace.redact().findings] == ["People row 2", "Orders row 3"]
    copy = CalamineWorkbook.from_path(workspace.copy_directory / path.name)
    assert copy.get_sheet_by_name("Orders", load_merged_cells=False).to_python() == [
        ["person_id", "item"],
        [2, "kite"],
    ]
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("xl/comments1.xml", "<comment><t>Ask Mara Voss</t></comment>")
    assert workspace.scan(redact_to=workspace.root / "second").copies[0].outcome == "refused"


CELL_STRATEGY = st.text(alphabet='ab ,;"\n{}[]\\é', min_size=1, max_size=8).map("x{}x".format)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from(["Mara Voss", "Voss, Mara", "Jon Berg"]), CELL_STRATEGY), min_size=1),
    st.booleans(),
)
def test_exactly_the_target_records_are_removed(create_workspace, rows, is_indented):
    workspace = create_workspace()
    records = [{"name": name, "note": note} for name, note in rows]
    csv.writer(table := io.StringIO()).writerows([("name", "note"), *rows])
    workspace.write_file("a.csv", table.getvalue())
    workspace.write_file("b.json", json.dumps({"rows": records}, indent=2 if is_indented else None))
    workspace.redact()
    expected_records = [record for record in records if record["name"] == "Jon Berg"]
    assert json.loads((workspace.copy_directory / "b.json").read_text()) == {"rows": expected_records}
    with (workspace.copy_directory / "a.csv").open(newline="") as file:
        assert list(csv.DictReader(file)) == expected_records


def write_namesake_files(workspace):
    rows = "1,Mara Voss,1984-05-12,kite@example.org\n2,Mara Voss,1951-01-30,reef@example.org\n"
    workspace.write_file("people.csv", f"id,name,born,email\n{rows}")
    workspace.write_file("orders.csv", "person_id,item\n1,inhaler\n2,snorkel\n")
    workspace.write_file("diver.md", "# Mara Voss\n\nMara Voss was born in 1951 in Kiel.\n\nShe dives.\n")
    workspace.write_file("note.txt", "Mara Voss called about the parking.\n")


def test_namesake_is_distinguished_and_name_only_match_is_uncertain(workspace):
    write_namesake_files(workspace)
    result = workspace.redact("found", export=workspace.root / "guard.yaml")
    assert [
        (finding.path.split("/")[-1], finding.location, finding.certain) for finding in result.findings
    ] == [
        ("note.txt", "line 1", False),
        ("orders.csv", "line 2", True),
        ("people.csv", "line 2", True),
    ]
    assert len(result.namesakes) == 5
    assert (workspace.copy_directory / "orders.csv").read_text() == "person_id,item\n2,snorkel\n"
    assert (workspace.copy_directory / "diver.md").read_text() == (
        workspace.input_directory / "diver.md"
    ).read_text()
    assert (workspace.copy_directory / "note.txt").read_text() == "Mara Voss called about the parking.\n"
    exported = (workspace.root / "guard.yaml").read_text()
    assert "kite@example.org" in exported
    assert not any(word in exported for word in ("reef", "snorkel", "Kiel", "parking"))


def test_target_and_namesake_are_uncertain_without_identifiers(workspace):
    write_namesake_files(workspace)
    workspace.targets = [Target(name="Mara Voss")]
    result = workspace.scan(redact_to=workspace.copy_directory, keep_uncertain=True)
    assert result.exit_status == 1
    assert not result.namesakes
    assert not any(finding.certain for finding in result.findings)
    assert {copy.outcome for copy in result.copies} == {"copied"}


@pytest.mark.parametrize(
    "content",
    [
        "Mara Voss was born in Norway.",
        "Mara Voss has a son. He was born in 2011.",
        "Mara Voss was born in Oslo and moved in 1999.",
        "Mara Voss now lives in Kiel, on 040 1234 5678.",
    ],
)
def test_target_is_not_classified_as_namesake(workspace, content):
    (target,) = workspace.targets
    workspace.targets = [
        target.merge(Target(name=target.name, facts=(Fact(question="Where was she born?", answer="Oslo"),)))
    ]
    workspace.write_file("a.txt", content)
    assert workspace.scan().exit_status == 1


def test_export_is_self_contained(workspace):
    target_sentence = "She sold the bakery on Storgata after the second flood of that winter."
    footer = "This record is kept under the rules of the national archive."
    poem = "The lamp went out at nine and nobody in the harbour thought to ask why."
    workspace.write_file(
        "a.md", f"# Mara Voss\n\nMara Ingrid Voss was born in Tromsø.\n\n{target_sentence}\n\n{footer}\n"
    )
    workspace.write_file("b.md", f"# Jon Berg\n\n{footer}\n")
    workspace.targets += [Target(name="Poem", texts=(poem, "Short and sweet")), Target(name="Ida Lund")]
    workspace.scan(export=(path := workspace.root / "guard.yaml"))
    assert path.stat().st_mode & 0o777 == 0o600
    assert target_sentence.removeprefix("She") not in path.read_text()
    mara, _, ida = targets = read_targets(path)
    assert ida == Target(name="Ida Lund")
    assert "Tromsø" in {fact.answer for fact in mara.facts}
    assert "Mara Ingrid Voss" in mara.aliases
    leaks_by_text = [
        [(leak.target, leak.kind) for leak in Detector(targets).find(text)]
        for text in (target_sentence, poem, footer)
    ]
    assert leaks_by_text == [[("Mara Voss", "text")], [("Poem", "text")], []]
    workspace.scan(export=path)
    assert read_targets(path) == targets
    path.write_text(path.read_text().replace(mara.fingerprints, mara.fingerprints[1:]))
    with pytest.raises(UnknowError, match="damaged"):
        read_targets(path)


def test_secret_disambiguates_rows_with_same_name(workspace):
    workspace.write_file("a.csv", "name,phone\nMara Voss,555 01 234\nMara Voss,555 09 876\n")
    assert {(finding.location, finding.certain) for finding in workspace.scan().findings} == {
        ("line 2", True),
        ("line 3", False),
    }
