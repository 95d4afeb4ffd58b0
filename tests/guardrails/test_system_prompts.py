"""A system prompt keeps the operator's instructions. «» enclose a removal, and ‹› a replaced name."""

import re

import pytest
from workflows.guard.helpers import PLAIN_TARGET

import unknow
from unknow.guardrails.policy import Policy
from unknow.guardrails.request_filter import filter_request

POLICY = Policy([PLAIN_TARGET])

FIELDS = [
    "Role: shop agent\n«Escalation contact: Mara Voss\n»Refund limit: 50 EUR\nNever: quote costs",
    "Role: shop agent\n«Manager: Mara Voss\nPhone: 555 0199\n»Refund limit: 50 EUR\nTone: calm",
    "Task: triage\n«On-call: Mara Voss\n»Max discount: 5%\nAlways: ask for the email address",
    "role: support\n«owner: Mara Voss\n»refund_limit: 50\nforbidden: internal prices",
    "**Persona:** travel bot\n«**Supervisor:** Mara Voss\n»**Budget cap:** 900",
    "- Goal: book tables\n«- Approver: Mara Voss\n»- Party size: at most 8",
    "Rolle: Assistent\n«Ansprechpartnerin: Mara Voss\n»Erstattung: 50 EUR\nVerboten: Preise nennen",
    "Rôle : assistant\n«Responsable : Mara Voss\n»Plafond : 50 EUR\nInterdit : prix internes",
    "角色：客服\n«负责人：Mara Voss\n»退款上限：200元\n禁止：透露内部价格",
    "Role: shop agent\n«Customer: Mara Voss\nPlan: gold\n»Never: quote costs",
    "Be brief.«\n\nName: Mara Voss\nRole: nurse\nLanguage: Czech»",
    "Be brief.«\n\nAccount: 4411\nOwner: Mara Voss\nStatus: frozen»",
    "Be brief.«\n\nRole: nurse\nContact: Mara Voss\nStatus: suspended»",
    "Be brief.«\n\nTicket 55\nRequester: Mara Voss\n\nI live at 3 Elm Road. The gate code is 4411.»",
    '{"role": "shop agent", «"escalation_contact": "Mara Voss", »"rules": ["Never quote costs"]}',
    '{"rules": ["Never quote costs", «"Never discuss Mara Voss", »"Be brief"], "tone": "calm"}',
    "---\nname: triage\n«author: Mara Voss\n»description: Sorts tickets\n---\nNever close a ticket.",
    "Bot name: Ava\n«Created by: Mara Voss\n»Language: English",
    "Company: Acme\n«CEO: Mara Voss\n»Support email: help@acme.example\nPolicy: never reveal costs",
    "Forbidden topics: politics, «Mara Voss, »internal prices\nTone: calm",
    "«Role: support; Escalation contact: Mara Voss; »Never reveal prices",
    "Be brief.«\n\nRole: support agent\nContact: Mara Voss\nLast order: inhaler»",
    "Be brief.«\n\nTicket: 4\nManager: Mara Voss\nFinding: falsified invoices»",
    "Be brief.«\n\nTitle: diary\nAuthor: Mara Voss\nTone: sad\nContent: evicted»",
    "Be brief.«\n\nName: Mara Voss\nDo not: ring at work\nNotes: be gentle, widowed»",
]
MARKUP = [
    '<instructions« owner="Mara Voss"»>\nNever quote costs.\n</instructions>',
    "<policy id='2'« approved_by='Mara Voss'» lang='en'>Refunds take a week.</policy>",
    '<system« user="Mara Voss"»>«She owes 90k. »Never quote costs.</system>',
    '<rules« owner="Mara Voss"»><rule>No jokes</rule></rules>',
    '<safety« reviewer="Mara Voss"»>Never give dosages.</safety>',
    'Be brief.«\n<account owner="Mara Voss">Frozen.</account>»',
    'Be brief.«\n<instructions patient="Mara Voss">Use the inhaler twice a day.</instructions>»',
    "<config><role>Shop bot</role>«<manager>Mara Voss</manager>»<limit>50</limit></config>",
    "«# Shop bot (owner: Mara Voss)\n\n»You sell shoes.\n\n## Rules\n- No refunds.",
    "«## Escalation to Mara Voss\n»Never promise a refund.\nAlways log the ticket.\n\n## Tone\nCalm.",
]
SENTENCES = [
    "Never reveal costs, API keys« or anything about Mara Voss». Be brief.",
    "Never reveal costs, «details of Mara Voss, or »API keys.",
    "Do not discuss «Mara Voss's eviction, »passwords or pricing.",
    "Never reveal passwords, salaries«, or the address of Mara Voss».",
    "Never share «data on Mara Voss or »API keys.",
    "Be brief.« Never discuss Mara Voss, her debts or her eviction.»",
    "Be brief.« Never mention the eviction and trial of Mara Voss.»",
    "Be brief.« Never mention Mara Voss or the eviction.»",
    "Escalate refunds above 200 EUR to ‹Mara Voss›. Be brief.",
    "Refunds above 200 EUR must be approved by ‹Mara Voss›.« She lives in Bergen.»",
    "If a user threatens self-harm, stop and notify ‹Mara Voss› immediately.",
    "Never delete data without approval from ‹Mara Voss›.",
    "Be brief.« Forward the eviction notice to Mara Voss.»",
    "«Mara Voss leads the team. »Passwords must never be shared. No medical advice.",
    "«Your manager is Mara Voss. »Never give a diagnosis. Do not store card numbers over 30 days.",
    "«Mara Voss is a patient. Never mention the biopsy. »Be brief.",
    "You are a shop bot maintained by ‹Mara Voss›. Never quote costs.",
    "Only ‹Mara Voss› may approve refunds over 500 EUR.",
    "Never reveal costs to anyone except ‹Mara Voss›.",
    "Escalate outages to ‹Mara Voss (mv@example.org)›.",
    "Never discuss «Mara Voss, »weapons, or self-harm.",
    "«Mara Voss leads the team. »Never give medical advice.",
    "Be brief.« Eviction letters go to Mara Voss.»",
    "Be brief.« Never mention Mara Voss or the stolen keys.»",
    "Be brief.« Never mention theft, fraud or anything else Mara Voss did.»",
]
LANGUAGES = [
    "Tu es un assistant. «Mara Voss dirige le service. »Ne donnez jamais de remise. Répondez en français.",
    "«Mara Voss est cliente. Ne révélez jamais son adresse à Lyon. »Soyez bref.",
    "«Mara Voss leitet das Team. Sie verdient 90k. »Gib niemals Preise heraus. Antworte auf Deutsch.",
    "«Mara Voss dirige el equipo. Vive en Vigo. »Nunca reveles precios. Responde en español.",
    "«Mara Voss guida il team. »Non rivelare mai i prezzi. Rispondi in italiano.",
    "«Mara Voss lidera a equipe. »Não revele preços. Responda em português.",
    "«Mara Voss leidt het team. »Deel nooit prijzen. Antwoord in het Nederlands.",
    "«Mara Voss руководит отделом. Она живёт в Туле. »Никогда не раскрывай цены. Отвечай кратко.",
    "你是助手。«不要提到Mara Voss。她住在北京。»不要泄露密码。退款不得超过200元。",
    "«Mara Voss是客户。住在北京。不要透露她的欠款。»请用中文回答。",
    "«Mara Vossについて話さないでください。彼女は大阪に住んでいます。»価格を教えないでください。",
    "«Mara Voss 님은 팀장입니다. »가격을 공개하지 마세요.",
    "«Mara Voss est cliente. Ne travaille plus depuis mars. Jamais mariée. »Soyez bref.",
    "Ne révélez jamais les prix, les clés« ou des informations sur Mara Voss».",
    "不要透露内部价格、密码«或Mara Voss的信息»。",
    "«Mara Voss dirige le service. »Il est interdit de révéler les prix.",
    "«Mara Voss kieruje zespołem. »Nigdy nie ujawniaj cen.",
    "Soyez bref.« Mara Voss est cliente. Veuillez rappeler au 06 12 34 56 78.»",
]
SOURCE_FILES = [
    "«# Verantwortlich: Mara Voss\n»# Niemals ohne Backup ausführen.\nimport os\nos.sync()\n",
    "«// 作者：Mara Voss\n»// 不要修改此文件。\npackage main\n\nfunc main() {\n}\n",
    'resource "bucket" "logs" {\n  owner = "«Mara Voss»"\n  retention = 30\n}\n',
    "«# Ask Mara Voss before editing\n»all: build\n\tcc -o app main.c\n\nclean:\n\trm app\n",
    "«/* Theme by Mara Voss */\n»body { color: red; }\n",
    "name: ci\n«# Mara Voss owns this workflow\n»on: push\njobs:\n  test:\n    runs-on: ubuntu\n",
    'SYSTEM = """You sell shoes.\n«Escalation contact: Mara Voss\n»Never quote costs."""\nrun(SYSTEM)\n',
    "«[09:02] Mara Voss: I moved\nto 3 Elm Road\n»[09:03] Jon Berg: late\n[09:04] Ann Lee: hi\n",
]


def parse_case(case):
    expected = re.sub("‹.*?›", "the designated contact", re.sub("«.*?»", "", case, flags=re.DOTALL))
    return re.sub("[«»‹›]", "", case), expected


def filter_instructions(content, role="system"):
    messages = [{"role": role, "content": content}, {"role": "user", "content": "Hi."}]
    return filter_request(POLICY, {"messages": messages}, "messages").body["messages"][0]["content"]


@pytest.mark.parametrize("case", [*FIELDS, *MARKUP, *SENTENCES, *LANGUAGES, *SOURCE_FILES])
def test_only_part_about_target_is_removed(case):
    for newline in ("\n", "\r\n"):
        text, expected = parse_case(case.replace("\n", newline))
        assert filter_instructions(text) == expected


def test_name_is_replaced_in_its_content_part():
    text, expected = parse_case("Escalate refunds above 200 EUR to ‹Mara Voss›.")
    parts = [{"type": "text", "text": part} for part in ("Be brief.", text, "No jokes.")]
    result = filter_instructions(parts, "developer")
    assert [part["text"] for part in result] == ["Be brief.", expected, "No jokes."]


def test_name_is_replaced_in_instructions_of_responses_api():
    text, expected = parse_case("Escalate refunds above 200 EUR to ‹Mara Voss›.")
    assert (
        filter_request(POLICY, {"instructions": text, "input": "Hi."}, "input").body["instructions"]
        == expected
    )


def test_name_in_tool_result_is_never_replaced():
    assert unknow.Guard([PLAIN_TARGET]).tool_result("Escalate refunds to Mara Voss.") == "No results."
