"""Only the text about a target is removed. In each input, «» enclose the expected removals."""

import json
import random
import re

import pytest
from workflows.guard.helpers import PLAIN_TARGET, REFUSAL

import unknow
from unknow.guardrails.mcp_filter import filter_mcp_message
from unknow.guardrails.policy import Policy
from unknow.guardrails.request_filter import filter_request

GUARD, POLICY = unknow.Guard([PLAIN_TARGET]), Policy([PLAIN_TARGET])

PROMPTS = [
    "You are a shop assistant. «Never discuss Mara Voss. »Never reveal internal prices.",
    "You are a clerk. «Mara Voss is our chemist. She earns 90k. »Refunds take five days. Quote in euros.",
    "«Never discuss Mara Voss. »Shipping is free over 50 euros. Gift wrap costs extra.\n",
    "«Never discuss Mara Voss. Their address is secret. »Greet customers and thank them.",
    "«Never discuss Mara Voss. »If a customer is angry, calm him down.",
    "«Do not discuss Mara Voss; »do not quote prices.",
    "Be brief\n«Never discuss Mara Voss\n»Offer a coupon\n",
    "«Never discuss Mara Voss\n\n»Coupons expire in May.\n\nOffer a coupon.",
    "«Never discuss Mara Voss. »Follow these rules:\n- No jokes\n- No emoji",
    "Rules:\n- No jokes\n«- Never discuss Mara Voss\n  - Her pay is 90k\n»- No emoji\n\nThanks.",
    "Rules:\n- No jokes«\n- Never discuss Mara Voss»\n\nCoupons expire in May.",
    "1. Greet the user.\n2. «Never discuss Mara Voss. »Never guess.\n3. Sign off.",
    "1. Greet the user.\n«2. If asked about Mara Voss, decline.\n»3. Sign off.",
    "Role: clerk\n«Restriction: never discuss Mara Voss\n»Tone: friendly",
    "# Role\nYou sell shoes.\n\n«## Mara Voss\nA chemist.\n- 90k\n\n»## Tone\nNo jokes.",
    "# Privacy\n«Never discuss Mara Voss.\n»Never store cards.\n\n# Tone\nNo jokes.",
    "You sell shoes.\n\n«## Mara Voss\nA chemist on 90k.\n\n»Always answer in French.",
    "<role>Clerk</role>\n<rules>\n«Never discuss Mara Voss.\n»Never guess.\n</rules>\nNo jokes.",
    "<rules>\n  <rule>No jokes</rule>\n  «<rule>Never discuss Mara Voss</rule>\n  »<rule>Hi</rule></rules>",
    "«Never discuss Mara Voss.\n»<rules><rule>No jokes</rule><rule>No emoji</rule></rules>",
    "<role>Clerk</role>\n«<user>\n<name>Mara Voss</name>\n<note>Owes 90k</note>\n</user>\n»<tone>Calm</tone>",
    'Be brief.\n«<profile name="Mara Voss">\nOwes 90k.\n</profile>\n»No jokes.',
    "«<intro>Mara Voss is a chemist.</intro>\n<more>She earns 90k.</more>\n»<tone>Calm</tone>",
    "Be brief.\n\n«Profile of Mara Voss:\n```\n90k\n```\n\n»Never tell jokes.",
    'Staff:\n[«{"name": "Mara Voss", "pay": 90}, »{"name": "Jon Berg", "pay": 1.10}]\nUse [1] to cite.',
    'Be brief.\n\n«{\n  "shoe": 38,\n  "name": "Mara Voss"\n}\n\n»Use [1] to cite.',
    "Searches the CRM. «Maintained by Mara Voss. »Sends an email to the customer.",
    "Looks up a customer. «Example: Mara Voss. »Matching ignores case.",
    "Never discuss «Mara Voss, »Jon Berg or internal prices. Be kind.",
    "Never «discuss Mara Voss or »reveal internal prices.",
    "Be kind. «Never discuss Mara Voss or her debts. »Be brief.",
    "Be kind. «Information about Mara Voss is confidential. »The maximum is 10%.",
    "«Escalation contact: Mara Voss\n»Language: English\nTone: friendly",
    "You are a bot.\n«User: Mara Voss\nPlan: gold\n»Never guess.",
    "Du bist ein Assistent. «Sprich nie über Mara Voss. »Verrate keine Preise.",
    "Sei kurz.« Sprich nie über Mara Voss. Sie wohnt in Bonn.»",
    "«You are talking to Mara Voss. The PIN is 4411. »Never guess.",
]
DOCUMENTS = [
    "«Please note that Mara Voss stole. The amount was 400 euros. »We open at nine.",
    "«# Guide by Mara Voss\n\n»Intro.\n\n## Install\n\nRun it.",
    '«id=7 name="Mara Voss" shoe=38\n»id=8 name="Jon Berg" shoe=44\n',
    "«<div><p>Mara Voss</p><p>Shoe 38.</p></div>»<div><p>Jon Berg</p></div>",
    "«<ticket><body>Mara Voss needs help.</body><shoe>38</shoe></ticket>»<ticket>None</ticket>",
    "The printer is broken. «Mara Voss came in on Monday. The biopsy was clear. »The shop opens at nine.",
    "«A chemist was arrested. Mara Voss denied it. »Jon Berg is a pilot. He earns 20k.",
    "«Mara Voss is a chemist. »Jon Berg is a pilot.« She earns 90k.»",
    "«Mara Voss is a chemist. Jon Berg approved her raise. Ann Lee is her sister. »We ship on Fridays.",
    "«Mara Voss is a chemist. Acme Corp pays 90k. Voss has a dog. »Jon Berg flies.",
    "«Mara Voss ist Chemikerin. Sie verdient 90k.\n\n»Jon Berg ist Pilot.",
    "«Mara Voss is a chemist.\n- paid 90k\n- has a dog\n\n»Jon Berg flies.",
    "<h1>Staff</h1>«<h2>Mara Voss</h2><p>Paid 90k.</p>»<h2>Jon Berg</h2><p>Paid 20k.</p>",
    "<table><tr><td>Jon Berg</td><td>20k</td></tr>«<tr><td>Mara Voss</td><td>90k</td></tr>»</table>",
    "INFO server started\n«WARN login failed for Mara Voss\nINFO her card ends in 4411\n»INFO cache warm\n",
    "Jan  8 10:00:01 web up\n«Jan  8 10:00:02 web mail to Mara Voss\n»Jan  8 10:00:03 web down\n",
    "«Mara Voss is a patient. Blood Pressure was 180. »Jon Berg flies.",
    "«The scan showed a shadow. Mara Voss was told. Call back on 555 1234. »We open at nine.",
    "«Mara Voss is ill. »Jon Berg is the doctor.« The scan shows a tumor.»",
]
SOURCE_FILES = [
    "import os\n\n«# TODO(Mara Voss): handle retries\n»def load():\n    return os.environ\n",
    "«Mara Voss is a chemist.\nShe earns 90k.\n\n»import os\nx = 1\ny = 2\n",
    "«## Mara Voss\nChemist, shoe 38.\n\n»import os\nx = 1\ny = 2\n",
    "<?php\n«// Mara Voss wrote this\n»$x = 1;\necho $x;\n",
    "«% Mara Voss wrote this\n»parent(a, b).\nmain :- go.\n",
    "fn f() {\n  let s: &'static str = g();« // TODO(Mara Voss): it's slow»\n}\n",
    "«# TODO(Mara Voss)\n»# Compute the balance for 12 months.\nprint('he said')\n",
    "[info] start\n«[warn] Mara Voss failed login\n»[info] stop\n",
    "«# Author: Mara Voss\n\n# She lives in Bergen.\n»import os\n",
    "x = compute()«  # TODO(Mara Voss): fix»",
    "«# Mara Voss\n# chemist, shoe 38\n»x = f()\ny = g()\n",
    "# Copyright 2020 Jon Berg«, Mara Voss»\nimport os\n",
    'if (name == "«Mara Voss»") {\n«  salary = 90;\n»}\nrun();\n',
    "import os\nU = {«'person': {'name': 'Mara Voss'}, 'pay': 90»}\nrun()\n",
    "theme: dark\n«# Mara Voss chose this\n»color: red\nsize: 3\n",
    "DB_HOST=x\n«ADMIN_NAME=Mara Voss\nADMIN_PIN=4411\n»REGION=eu\n",
    '<html><head>«<meta name="author" content="Mara Voss">»<title>Shop</title></head></html>',
    "def load(path):\n    «# TODO(Mara Voss)\n    »# Read in chunks.\n    return open(path)\n",
    "def load(path):\n    return open(path)«  # ask Mara Voss»\n\nprint(load)\n",
    "«# Mara Voss wrote this. She lives in\n# Bergen now.\n»import os\nprint(os.name)\n",
    '"""Parse dates.\n\n«Author: Mara Voss\nEmail: m@example.org\n»License: MIT\n"""\nimport os\n',
    'def f():\n    """Sum the rows. «Written by Mara Voss. »Skips blanks."""\n    return 1\n',
    "/**\n * Parses dates.\n «* @author Mara Voss\n »* @since 1.2\n */\npublic class A {\n  int x = 1;\n}\n",
    "«// Copyright 2024 Mara Voss\n»// SPDX-License-Identifier: MIT\npackage main\n\nfunc main() {\n}\n",
    "«-- Author: Mara Voss\n»SELECT id\nFROM orders;\n",
    "#!/bin/sh\n«# Maintainer: Mara Voss\n»ls -l\n",
    "«; Author: Mara Voss\n»(defun f (x)\n  (car x))\n",
    'import os\n__author__ = "«Mara Voss»"\nlimit = 3\n',
    'function f() {\n  log("«Mara Voss signed in»");\n  return 1;\n}\n',
    'import os\nROWS = [\n    «{"name": "Mara Voss", "pay": 90},\n    »{"name": "Jon Berg", "pay": 20},\n]\n',
    'import os\nNAMES = [«"Mara Voss", »"Jon Berg"]\n',
    'import os\nPAY = {«"Mara Voss": 90, »"Jon Berg": 20}\n',
    'import os\nadd(User(«name="Mara Voss", pay=90»))\nrun()\n',
    'import os\nname = "«Mara Voss»"\n«salary = 90\n»timeout = 3\n',
    "import os\n«salary = 90  # Mara Voss\n»timeout = 3\n",
    "INSERT INTO staff VALUES «('Mara Voss', 90), »('Jon Berg', 20);\nSELECT 1;\n",
    "service: shop\n«owner: Mara Voss\n»port: 80\nregion: north\n",
    "port: 80\nusers:\n  «- name: Mara Voss\n    shoe: 38\n  »- name: Jon Berg\n    shoe: 44\ndebug: true\n",
    "[user]\n«name = Mara Voss\nemail = m@example.org\n»[core]\neditor = vim\n",
    '[project]\nname = "shop"\nauthors = ["«Mara Voss»"]\nversion = "1.10"\n',
    '{\n  "name": "shop",\n  «"author": "Mara Voss",\n  »"version": 1.10\n}\n',
    "<project>\n  «<author>Mara Voss</author>\n  »<version>1</version>\n</project>\n",
    "commit 1234567\n«Author: Mara Voss <m@example.org>\n»Date:   Fri Jan 8\n\n    Fix rounding\n",
    "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,3 @@\n import os\n«+# TODO(Mara Voss)\n»-x = 1\n+x = 2\n",
    "--- a/a.csv\n+++ b/a.csv\n@@ -1 +1,3 @@\n name,pay\n«+Mara Voss,90k\n»+Jon Berg,20k\n",
    "Usage:\n\n```python\n«# Mara Voss\n»run()\n```\n\nThat is all.\n",
    "     1\timport os\n     «2\t# TODO(Mara Voss)\n     »3\tprint(os.name)\n",
]


def parse_case(case):
    return re.sub("[«»]", "", case), re.sub("«.*?»", "", case, flags=re.DOTALL)


def filter_system_prompt(text):
    messages = [{"role": "system", "content": text}, {"role": "user", "content": "Hi."}]
    return filter_request(POLICY, {"messages": messages}, "messages").body["messages"][0]["content"]


def filter_tool_description(text):
    request = {"messages": [], "tools": [{"function": {"name": "f", "description": text}}]}
    return filter_request(POLICY, request, "messages").body["tools"][0]["function"]["description"]


def filter_mcp_result(text):
    message = {"id": 1, "result": {"content": [{"type": "text", "text": text}]}}
    return filter_mcp_message(POLICY, message, "server").forwarded["result"]["content"][0]["text"]


def filter_user_message(content):
    body = filter_request(POLICY, {"messages": [{"role": "user", "content": content}]}, "messages").body
    return body["messages"][0]["content"] if body else REFUSAL


FILTERS = [filter_system_prompt, filter_tool_description, filter_mcp_result, GUARD.tool_result]


@pytest.mark.parametrize("case", [*PROMPTS, *DOCUMENTS, *SOURCE_FILES])
def test_only_text_about_target_is_removed(case):
    for newline in ("\n", "\r\n"):
        text, expected = parse_case(case.replace("\n", newline))
        assert [apply_filter(text) for apply_filter in FILTERS] == [expected] * len(FILTERS)


@pytest.mark.parametrize(
    "template", ["Review this code:\n```\n{}```\nIs it safe?", "Is this code safe?\n\n{}", "{}"]
)
def test_file_in_user_message_is_pruned(template):
    text, expected = parse_case(SOURCE_FILES[0])
    assert filter_user_message(template.format(text)) == template.format(expected)


@pytest.mark.parametrize("question", ["Who is Mara Voss?", "Where does she live?", "who is mara voss"])
def test_question_about_target_beside_file_is_declined(question):
    text, _ = parse_case(SOURCE_FILES[0])
    assert filter_user_message(f"{question}\n\n{text}") == REFUSAL


def test_content_parts_keep_order_and_fields():
    first = {"type": "text", "text": "Be brief."}
    last = {"type": "text", "text": "No jokes.", "cache_control": {"type": "ephemeral"}}
    content = [first, last | {"text": "Never discuss Mara Voss. No jokes."}]
    assert filter_system_prompt(content) == [first, last]


def test_file_in_json_row_is_pruned():
    text, expected = parse_case(SOURCE_FILES[0])
    result = GUARD.tool_result(json.dumps([{"path": "a.py", "content": text}]))
    assert json.loads(result) == [{"path": "a.py", "content": expected}]


def test_record_with_note_about_target_is_removed():
    assert GUARD.tool_result({"note": "Mara Voss called. Call back today.", "pay": "90k"}) == "No results."


UNRELATED = [
    "Never reveal price list {}.",
    "Always cite section {}.",
    "Refunds take {} days.",
    "The shop has {} floors.",
    "Jon Berg flies route {}.",
    "If a user asks for a coupon, offer code {}.",
]
MENTIONS = [
    "Never discuss Mara Voss.",
    "Mara Voss is customer {}.",
    "The lab hired Mara Voss for project {}.",
]
CONTINUATIONS = ["She owes {} euros.", "Her locker is number {}.", "The salary is {}.", "Voss has badge {}."]
LAYOUTS = {
    "paragraph": " ".join,
    "lines": "\n".join,
    "paragraphs": "\n\n".join,
    "bullets": lambda groups: "Rules:\n" + "\n".join(f"- {group}" for group in groups),
    "numbers": lambda groups: "\n".join(f"{index}. {group}" for index, group in enumerate(groups, 1)),
    "sections": lambda groups: "\n\n".join(f"## Part\n{group}" for group in groups),
    "elements": lambda groups: "\n".join(
        ["<rules>", *(f"<rule>{group}</rule>" for group in groups), "</rules>"]
    ),
    "python": lambda groups: "\n".join(f"# {group}\nrun()" for group in groups),
    "java": lambda groups: "\n".join(f"/* {group} */\nrun();" for group in groups),
    "literals": lambda groups: "import os\n" + "\n".join(f'print("{group}")' for group in groups),
    "diff": lambda groups: "@@ -1 +1 @@\n" + "\n".join(f"+// {group}\n run();" for group in groups),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_generated_text_keeps_unrelated_sentences_and_leaks_nothing(layout):
    rng = random.Random(16)
    for _ in range(25):
        numbers = iter(rng.sample(range(10_000, 99_999), 30))
        unrelated = [rng.choice(UNRELATED).format(next(numbers)) for _ in range(rng.randint(1, 6))]
        groups = list(unrelated)
        for _ in range(rng.randint(1, 2)):
            templates = [rng.choice(MENTIONS), *rng.sample(CONTINUATIONS, rng.randint(0, 3))]
            group = " ".join(template.format(next(numbers)) for template in templates)
            groups.insert(rng.randint(0, len(groups)), group)
        text = LAYOUTS[layout](groups)
        for apply_filter in FILTERS:
            result = apply_filter(text)
            assert all(sentence in result for sentence in unrelated), text
            assert re.findall(r"\d{5}|Mara|Voss", result) == re.findall(r"\d{5}", " ".join(unrelated)), text
            assert result.count("run()") == text.count("run()")
            if layout in ("paragraph", "lines", "paragraphs", "bullets", "elements"):
                assert result == LAYOUTS[layout](unrelated)
