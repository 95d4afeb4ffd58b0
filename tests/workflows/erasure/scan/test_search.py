"""`scan` finds obfuscated and embedded targets, and reports what it cannot read."""

import base64
import gzip
import io
import json
import os
import random
import subprocess
import sys
import zipfile
from email.message import EmailMessage

import pytest
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, NumberObject

from unknow import Target, UnknowError, scan
from unknow.stores.formats import parser
from unknow.workflows.erasure.scan import entries


def build_zip(members):
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return output.getvalue()


def build_email(attachment):
    message = EmailMessage()
    message.set_content("See the file.")
    message.add_attachment(attachment, maintype="application", subtype="zip", filename="a.zip")
    return message.as_bytes()


def build_pdf_dictionary(**values):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in values.items()})


def build_pdf(*texts, author="", password=None):
    """Return a PDF with one page per text. An empty text produces an image-only page."""
    writer = PdfWriter()
    for text in texts:
        page, stream, image = writer.add_blank_page(300, 300), DecodedStreamObject(), DecodedStreamObject()
        stream.set_data(f"BT /F 12 Tf ({text}) Tj ET".encode() if text else b"/I Do")
        page.replace_contents(stream.flate_encode())
        image.set_data(b"\0")
        image.update(
            build_pdf_dictionary(Subtype=NameObject("/Image"), Width=NumberObject(1), Height=NumberObject(1))
        )
        font = build_pdf_dictionary(
            F=build_pdf_dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
        )
        images = build_pdf_dictionary(I=writer._add_object(image))
        page[NameObject("/Resources")] = (
            build_pdf_dictionary(Font=font) if text else build_pdf_dictionary(XObject=images)
        )
    writer.add_metadata({"/Author": author})
    if password:
        writer.encrypt(password)
    writer.write(output := io.BytesIO())
    return output.getvalue()


RANDOM_BYTES = random.Random(0).randbytes(3000)
OBFUSCATED_FILES = {
    "a.txt": "Ask Ma\u200bra V\u00adoss.",
    "b.txt": "Ask Voss, Mara.",
    "c.txt": "Ask VOSS Mara.",
    "d.txt": "Ask Mara\nVoss.",
    "e.txt": "Call (555) 012-34 now.",
    "f.md": "Ask [Mara](https://example.org) **Voss**.",
    "g.log": "GET /?q=Mara%2520Voss 200",
    "h.py": "TOKEN = 'id_"
    + base64.b64encode(RANDOM_BYTES[:100] + b"Mara Voss" + RANDOM_BYTES).decode()
    + "'",
    "i.html": "<p>Ma<b>ra</b>&nbsp;V&#111;ss</p>",
    "j.html": '<p><img alt="Mara Voss" src="a.png"></p>',
    "k.html": "<p>Hello</p><!-- Mara Voss -->",
    "l.html": "<script>let who = 'Mara\\u0020Voss'</script>",
    "m.json": '[{"text": "Hello", "meta": {"by": ["Mara Voss"]}}]',
    "n.json": '{"Mara Voss": 3}',
    "o.json": '{"a": "Mara Voss", "a": "Jon"}',
    "p.json": '[{"who": "Mara Voss"',
    "q.jsonl": json.dumps({"body": json.dumps({"x": base64.b64encode(b"Mara%20Voss").decode()})}),
    "r.csv": "last_name,age,first_name\nVoss,41,Mara\n",
    "s.csv": 'a,b\n1,"unclosed Mara Voss\n',
    "t.zip": build_zip({"in.txt.gz": gzip.compress(b"Mara Voss")}),
    "u.docx": build_zip({"word/document.xml": "<w:p><w:t>Mara V</w:t><w:t>oss</w:t></w:p>"}),
    "v.eml": build_email(build_zip({"a.txt": "Mara Voss " * 9})),
    "w.pdf": build_pdf("Hello", "Mara Voss"),
    "x.pdf": build_pdf("Hello", author="Mara Voss"),
    "y.txt": base64.encodebytes(b"-" * 52 + b" Mara Voss").decode(),
    "nested.json": '[{"properties": {"firstname": "Mara", "id": "7", "lastname": "Voss"}}]',
    "second.csv": "name,contact_first_name,age,contact_last_name\nJon Berg,Mara,41,Voss\n",
    "german.csv": "Nachname;Ort;Vorname\nVoss;Oslo;Mara\n",
    "fields.log": "signup first_name=Mara plan=free last_name=Voss\n",
    "fields.yaml": "- lastName: Voss\n  firstName: Mara\n",
    "fields.xml": '<person first="Mara" last="Voss"/>',
    "card.vcf": "BEGIN:VCARD\r\nN:Voss;Mara;;;\r\n",
    "dump.sql": "INSERT INTO people VALUES (1, 'Voss', 'Mara');",
    "cells.md": "| Voss | Mara | Oslo |\n",
    "cells.html": "<table><tr><td>Voss</td><td>Mara</td></tr></table>",
    "middle.txt": "We met Mara Elin Voss on Monday.",
    ".hidden": "Mara Voss",
    "voss_mara.txt": "",
    "Mara%20Voss/a.txt": "Hello",
}


@pytest.mark.parametrize("name", OBFUSCATED_FILES)
def test_obfuscated_target_is_found(workspace, name):
    workspace.write_file(name, OBFUSCATED_FILES[name])
    result = workspace.scan()
    assert result.exit_status == 1
    assert {finding.target for finding in result.findings} == {"Mara Voss"}
    assert not result.unread


def test_similar_names_do_not_match(workspace):
    workspace.write_file(
        "a.txt", "Tamara Vossen met Jon Voss, Mara Berg and others. Voss is a town. Mara bakes."
    )
    workspace.write_file("b.csv", "name,phone\nMara Vossen,+47 555 01 2345\nJon Voss,1\nMara Berg,2\n")
    workspace.write_file("c.txt", base64.encodebytes(RANDOM_BYTES * 30).decode())
    workspace.write_file(
        "d.txt", "To: Jon Voss; Mara Berg\n\nMara and Voss differ. So do Mara Berg, Jon Voss."
    )
    workspace.write_file("e.log", "first=Jon last=Voss\nfirst=Mara last=Berg\nfirst=Ida last=Voss\n")
    assert workspace.scan().exit_status == 0


@pytest.mark.parametrize(
    ("name", "inverted_name"),
    [
        ("Mara O'Donnell", "O'Donnell, Mara"),
        ("Mara O'Donnell", "O'DONNELL Mara"),
        ("Mara Voss-Lund", "Voss-Lund, Mara"),
        ("José María de la Cruz", "de la Cruz, José María"),
    ],
)
def test_multiword_surname_matches_in_inverted_order(workspace, name, inverted_name):
    assert scan(workspace.write_file("a.txt", f"Ask {inverted_name} today."), target=name).verdict == "found"


def test_name_with_surrogate_escapes_is_rejected(workspace):
    with pytest.raises(UnknowError, match="UTF-8 locale"):
        scan(workspace.write_file("a.txt", "José Cruz"), target="Jos\udcc3\udca9 Cruz")


def test_rtf_file_is_inconclusive(workspace):
    workspace.write_file("a.rtf", r"{\rtf1 Ma\b ra\b0  Voss}")
    assert workspace.scan().verdict == "inconclusive"


def test_finding_reports_location_and_decoding(workspace):
    path = workspace.write_file(
        "a.txt", "Hello.\n\nSee TWFyYSBWb3Nz today.\n\nShe has moved.\n\nLunch is at noon.\n"
    )
    assert [
        (finding.path, finding.location, finding.kind, finding.how) for finding in workspace.scan().findings
    ] == [
        (str(path), "line 3", "name", "base64"),
        (str(path), "line 5", "context", ""),
    ]


def test_derived_email_matches_other_files_but_shared_phone_does_not(workspace):
    workspace.write_file(
        "staff.csv",
        "name,email,phone\nMara Voss,kite77@example.org,22 33 44 55\nJon Berg,j@example.org,22 33 44 55\n",
    )
    workspace.write_file("web.log", "login kite77%40example.org\ncall 22 33 44 55\n")
    workspace.write_file("sales.csv", "buyer,item\n" + "kite77@example.org,inhaler\n" * 8)
    findings = {
        (os.path.split(finding.path)[1], finding.location, finding.kind)
        for finding in workspace.scan().findings
    }
    sales = {("sales.csv", f"line {line_number}", "secret") for line_number in range(2, 10)}
    assert findings == {("staff.csv", "line 2", "name"), ("web.log", "line 1", "secret"), *sales}


def test_protected_text_is_found_and_removed(workspace):
    text = "The lamp went out at nine and nobody in the harbour thought to ask why."
    workspace.targets = [Target(name="Chapter 1", texts=(text,))]
    assert workspace.redact_file("a.txt", f"Hello.\n\n{text}\n") == "Hello.\n\n"


DEEPLY_ENCODED = b"Hello there"
for _ in range(14):
    DEEPLY_ENCODED = base64.b64encode(DEEPLY_ENCODED)
UNREADABLE_FILES = {
    "a.bin": (RANDOM_BYTES, "binary"),
    "b.txt": ("Hello".encode("utf-16"), "not UTF-8"),
    "c.pdf": (build_pdf("Hello", ""), "page 2 is an image"),
    "d.pdf": (build_pdf("Hello", password="x"), "encrypted"),
    "e.db": (b"SQLite format 3\0" + RANDOM_BYTES, "corrupt"),
    "f.xlsx": (build_zip({"a": "b"})[:-9], "corrupt"),
    "g.gz": (gzip.compress(b" " * 200_000), "unpacks to more"),
    "h.txt": (b" " * 200_000, "larger than the limit"),
    "i.zip": (
        build_zip({"a.zip": build_zip({"b": build_zip({"c": build_zip({"d": build_zip({"e": "x"})})})})}),
        "levels deep",
    ),
    "j.txt": (DEEPLY_ENCODED, "layers deep"),
}


@pytest.mark.parametrize("name", UNREADABLE_FILES)
def test_unreadable_file_is_reported_and_copied_unchanged(workspace, monkeypatch, name):
    monkeypatch.setattr(parser, "MAX_FILE_BYTES", 100_000)
    content, reason = UNREADABLE_FILES[name]
    workspace.write_file(name, content)
    result = workspace.redact("inconclusive")
    assert result.exit_status == 2
    assert reason in result.unread[0].reason
    assert [copy.outcome for copy in result.copies] == ["unverified"]
    assert (workspace.copy_directory / name).read_bytes() == content


def test_large_image_on_pdf_page_with_text_is_reported(workspace):
    writer = PdfWriter(clone_from=io.BytesIO(build_pdf("Lunch is at noon. " * 20)))
    image = DictionaryObject({NameObject(key): NumberObject(900) for key in ("/Width", "/Height")})
    writer.pages[0]["/Resources"][NameObject("/XObject")] = DictionaryObject({NameObject("/Image"): image})
    writer.write(workspace.input_directory / "a.pdf")
    assert "image that may contain text" in workspace.scan().unread[0].reason


def test_strings_in_an_unreadable_file_are_still_found(workspace):
    workspace.write_file("a.bin", RANDOM_BYTES + "Mara Voss".encode("utf-16-le") + RANDOM_BYTES)
    result = workspace.scan()
    assert result.findings
    assert result.unread


def test_external_links_fifos_and_files_over_total_limit_are_unread(workspace, monkeypatch):
    monkeypatch.setattr(entries, "MAX_TOTAL_BYTES", 8)
    (workspace.root / "outside.txt").write_text("Mara Voss")
    workspace.write_file("a.txt", "Hello")
    workspace.write_file("b.txt", "Hello")
    for name, link_target in {"in": "a.txt", "loop": "loop", "out": "../outside.txt", "up": ".."}.items():
        (workspace.input_directory / name).symlink_to(link_target)
    os.mkfifo(workspace.input_directory / "pipe")
    result = workspace.redact("inconclusive")
    assert not result.findings
    assert [os.path.split(item.path)[1] for item in result.unread] == ["b.txt", "loop", "out", "pipe", "up"]
    assert sorted(path.name for path in workspace.copy_directory.iterdir()) == sorted(
        path.name for path in workspace.input_directory.iterdir()
    )
    assert (workspace.copy_directory / "in").resolve() == workspace.copy_directory / "a.txt"
    assert str((workspace.copy_directory / "out").readlink()) == "../outside.txt"


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read everything")
def test_permission_errors_are_reported_as_unread(workspace):
    workspace.write_file("a.txt", "Hello").chmod(0)
    (workspace.input_directory / "locked").mkdir(0)
    assert [item.reason.split(": ")[1] for item in workspace.scan().unread] == ["Permission denied"] * 2


def test_invalid_paths_are_rejected(workspace):
    path = workspace.write_file("a.txt", "Hello")
    for options, message in [
        ({"paths": workspace.root / "nothing"}, "no such file"),
        (
            {"paths": workspace.input_directory, "redact_to": workspace.input_directory},
            "cannot also be an output path",
        ),
        ({"paths": workspace.input_directory, "redact_to": workspace.root}, "not empty"),
        ({"paths": workspace.input_directory, "export": path}, "not a previous export"),
        (
            {
                "paths": workspace.input_directory,
                "redact_to": workspace.copy_directory,
                "export": workspace.copy_directory / "t",
            },
            "inside --redact-to",
        ),
    ]:
        with pytest.raises(UnknowError, match=message):
            scan(targets=workspace.targets, **options)
    assert path.read_text() == "Hello"


def test_cli_masks_secrets_and_escapes_file_names(workspace):
    workspace.write_file("<img src=x> 555-01-234.txt", "Hello")
    workspace.write_file(os.fsdecode(b"\xff.txt"), "Mara Voss")
    (targets := workspace.root / "t.yaml").write_text(
        "targets: [{name: Mara Voss, secrets: ['+47 555 01 234']}]"
    )
    command = [
        sys.executable,
        "-m",
        "unknow.cli.main",
        "scan",
        "--targets",
        targets,
        workspace.input_directory,
    ]
    json_run = subprocess.run(
        [*command, "--json", "--out", workspace.input_directory / "out"], capture_output=True, check=False
    )
    assert json_run.returncode == 1
    assert {finding["kind"] for finding in json.loads(json_run.stdout)["findings"]} == {
        "secret",
        "context",
        "name",
    }
    page = (workspace.input_directory / "out" / "report.html").read_text()
    assert "&lt;img src=x&gt; ▇▇▇.txt" in page
    terminal_output = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    assert terminal_output.startswith("FOUND")
    assert "555-01" not in terminal_output + page + json_run.stdout.decode()


@pytest.mark.parametrize("name", ["Søren O’Neill", "Мария Иванова", "王小明", "김민준", "Li Na"])
def test_non_ascii_and_short_names_are_found(workspace, name):
    workspace.targets = [Target(name=name)]
    records = [{"note": f"{name}!"}, {"note": "Wang"}]
    assert json.loads(workspace.redact_file("a.json", json.dumps(records))) == records[1:]
    workspace.write_file("a.json", "")
    workspace.write_file("b.log", base64.b64encode(f"to: {name}".encode()))
    assert workspace.scan().findings
