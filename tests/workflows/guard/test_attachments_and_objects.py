"""Attachments and Python objects are checked, and fields that providers require are kept."""

import base64
import gzip
import io
import sqlite3
import zipfile
import zlib
from contextlib import closing

import pytest
from mock_endpoint import build_completion
from workflows.guard.helpers import PLAIN_TARGET, REFUSAL

import unknow
from unknow.agents.guard_hooks import filter_passages
from unknow.guardrails.mcp_filter import filter_mcp_message
from unknow.guardrails.policy import Policy
from unknow.stores.passages import Passage

GUARD, POLICY = unknow.Guard([PLAIN_TARGET]), Policy([PLAIN_TARGET])


def build_pdf(text):
    stream = zlib.compress(f"BT /F 12 Tf 9 9 Td ({text * 9}) Tj ET".encode())
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        b"<</Type/Page/Parent 2 0 R/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        b"<</Filter/FlateDecode/Length %d>>\nstream\n%s\nendstream" % (len(stream), stream),
        b"<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    data, xref = b"%PDF-1.4\n", b"xref\n0 6\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        xref += b"%010d 00000 n \n" % len(data)
        data += b"%d 0 obj\n%s\nendobj\n" % (number, body)
    return data + xref + b"trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n%d\n%%%%EOF\n" % len(data)


def build_docx(text):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", f"<w:p><w:t>{text[:2]}</w:t><w:t>{text[2:]}</w:t></w:p>")
    return buffer.getvalue()


def build_gzip(text):
    return gzip.compress(text.encode() * 9)


def build_file_message(data):
    file = {"filename": "a", "file_data": f"data:application/pdf;base64,{base64.b64encode(data).decode()}"}
    return {
        "role": "user",
        "content": [{"type": "text", "text": "Summarize."}, {"type": "file", "file": file}],
    }


def send_messages(http, upstream, messages):
    upstream.requests.clear()
    upstream.reply = build_completion({"content": "Fine."})
    return http.post("/chat/completions", json={"messages": messages})


@pytest.mark.parametrize("build_file", [build_pdf, build_docx, build_gzip])
def test_attachment_is_checked(http, upstream, build_file):
    about_target = build_file_message(build_file("Mara Voss owes rent. "))
    reply = send_messages(http, upstream, [about_target]).json()
    assert (reply["choices"][0]["message"]["content"], upstream.requests) == (REFUSAL, [])
    unrelated = build_file_message(build_file("Jon Berg owes rent. "))
    send_messages(http, upstream, [about_target, {"role": "assistant", "content": REFUSAL}, unrelated])
    assert upstream.last_request_body["messages"][2] == unrelated
    assert upstream.last_request_body["messages"][0] != about_target


def test_damaged_attachment_is_rejected(http, upstream):
    response = send_messages(http, upstream, [build_file_message(build_docx("Mara Voss")[:-30])])
    assert (response.status_code, upstream.requests) == (400, [])
    assert "attached file" in response.text


def test_mcp_blob_is_checked():
    blob = base64.b64encode(build_pdf("Mara Voss owes rent. ")).decode()
    message = {"id": 1, "result": {"contents": [{"uri": "a://b", "blob": blob}]}}
    assert filter_mcp_message(POLICY, message, "server").forwarded["error"]["message"] == REFUSAL


def test_reasoning_field_is_emptied_not_deleted(http, upstream):
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    turn = {"role": "assistant", "content": None, "reasoning_content": "Mara Voss?", "tool_calls": [call]}
    send_messages(http, upstream, [turn, {"role": "tool", "tool_call_id": "1", "content": "None."}])
    assert upstream.last_request_body["messages"][0] == turn | {"reasoning_content": ""}


class Customer:
    def __init__(self, name):
        self.name = name


def test_objects_with_opaque_repr_are_checked():
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        rows = database.execute("SELECT 'Mara Voss' AS name UNION ALL SELECT 'Jon Berg'").fetchall()
    for values in (rows, [Customer("Mara Voss"), Customer("Jon Berg")]):
        assert GUARD.tool_result(values) == values[1:]


def test_iterator_is_rejected():
    with pytest.raises(unknow.UnknowError, match="Pass a list"):
        GUARD.tool_result(iter(["Mara Voss"]))


def test_short_signature_field_is_checked():
    assert GUARD.tool_result({"signature": "Mara_Voss"}) == "No results."


def test_listed_prompt_keeps_rest_of_description():
    prompt = {"name": "review", "description": "Reviews code. Written by Mara Voss."}
    result = filter_mcp_message(POLICY, {"id": 1, "result": {"prompts": [prompt]}}, "server").forwarded[
        "result"
    ]
    assert result == {"prompts": [prompt | {"description": "Reviews code."}]}


def test_retrieved_passage_keeps_unrelated_sentences():
    passage = Passage("Refunds take five days. Send complaints to Mara Voss.", "Policy", "a", "", "a")
    passages, targets = filter_passages(POLICY, [passage])
    assert ([passage.text for passage in passages], targets) == (["Refunds take five days."], {"Mara Voss"})
