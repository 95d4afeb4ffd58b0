"""`purge` deletes only certain matches, and lists the others."""

import base64
import gzip
import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow import Fact, Memory, Target, UnknowError, purge, scan

BIRTH_FACT = Fact(question="When was Mara Voss born?", answer="12 May 1984")


def create_memory(directory, entries, script=""):
    path = directory / "memory.db"
    with Memory(path) as memory, memory.transaction():
        for entry in entries:
            memory.add(*([entry] if isinstance(entry, str) else entry))
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    return path


def query_rows(path, query):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute(query).fetchall()


def get_uncertain_reasons(result):
    return {match["location"]: match["reason"] for match in result.model_dump().get("uncertain", ())}


def is_entry_accepted(path, text):
    with Memory(path) as memory:
        return memory.add(text) is not None


@pytest.mark.parametrize("holder_count", [0, 1, 5])
@pytest.mark.parametrize(
    ("mention", "contact"),
    [
        ("Mara Voss was told to write to {}.", "support@shop.example"),
        ("Mara Voss's email is {}.", "info@shop.example"),
        ("Mara Voss was told to write to {}.", "kite@shop.example"),
        ("Mara Voss rang {} twice.", "020 7946 0000"),
        ("Mara Voss's doctor's phone is {}.", "020 7946 0000"),
        ("Mara Voss asked for the plumber, whose number is {}.", "020 7946 0000"),
        ("Mara Voss ordered {}.", "SKU-20417"),
    ],
)
def test_contact_without_evidence_of_ownership_is_not_a_secret(tmp_path, mention, contact, holder_count):
    policies = [f"For case {index}, use {contact}." for index in range(holder_count)]
    path = create_memory(tmp_path, [mention.format(contact), *policies])
    result = purge(path, target="Mara Voss")
    assert (result.removed, result.exit_status) == ([1], 0)
    assert is_entry_accepted(path, f"Refunds go through {contact}.")


@pytest.mark.parametrize(
    "other_entry",
    ["Jon Berg's phone is 020 7946 0123.", "Ask Jon Berg on 02079460123.", "Our shop is on 020-7946-0123."],
)
def test_contact_that_another_party_has_is_not_a_secret(tmp_path, other_entry):
    path = create_memory(tmp_path, ["Mara Voss's phone is 020 7946 0123.", other_entry])
    assert purge(path, target="Mara Voss").removed == [1]
    assert is_entry_accepted(path, other_entry)


@pytest.mark.parametrize(
    ("mention", "holder_count"), [("Mara Voss wrote from {}.", 1), ("Mara Voss's email is {}.", 7)]
)
def test_entries_with_a_possible_contact_stay_listed(tmp_path, mention, holder_count):
    holders = [f"Invoice {index} went to kite@example.org." for index in range(holder_count)]
    path = create_memory(tmp_path, [mention.format("kite@example.org"), *holders])
    for expected_removed in ([1], []):
        result = purge(path, target="Mara Voss")
        assert (result.removed, len(get_uncertain_reasons(result))) == (expected_removed, holder_count)
    result = purge(path, targets=[Target(name="Mara Voss", secrets=("kite@example.org",))])
    assert (len(result.removed), result.exit_status) == (holder_count, 0)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Mark Price", "Always mark price changes in red."),
        ("Mark Price", "Mark price changes in red."),
        ("Mark Price", "Mark Price changes in red."),
        ("Mark Price", "Mark Price and tax separately."),
        ("Mark Price", "How To Mark Price Changes"),
        ("Mark Price", "ALWAYS MARK PRICE CHANGES"),
        ("Mark Price", "Check the price, mark it down."),
        ("Will Young", "Will Young people get a discount?"),
        ("Rose Bush", "Prune the rose bush in March."),
        ("Grant Access", "Never grant access by phone."),
        ("Mara Voss", "Mara Voss-Lund keeps goats."),
        ("Ann Lee", "Mary Ann Lee keeps goats."),
        ("Voss", "Jonas Voss keeps goats."),
        ("김민", "김민수 고객님이 환불을 요청했습니다."),
        ("王芳", "王芳华要求退款。"),
    ],
)
def test_ambiguous_name_is_listed_and_accepted_after_purge(tmp_path, name, text):
    path = create_memory(tmp_path, [f"{name} was late.", text])
    result = purge(path, target=name)
    assert (result.removed, list(get_uncertain_reasons(result)), result.exit_status) == ([1], ["entry 2"], 1)
    assert is_entry_accepted(path, text)
    assert not is_entry_accepted(path, f"{name} was late again.")


@pytest.mark.parametrize(
    ("name", "entry"),
    [
        ("Mara Voss", ("call mara voss tomorrow",)),
        ("Mara Voss", ("Remind mara voss about it.",)),
        ("Mara Voss", ("Mara Voss was referred by Jon Berg.",)),
        ("Mara Voss", ("Mara Voss lives in New York. She works at Norvex Labs.",)),
        ("Mara Voss", ("Mara Voss, Gold Tier, asked about Apple Pay. Refund Approved.",)),
        ("Mark Price", ("Mark Price collects stamps.",)),
        ("Mark Price", ("Mark Price prefers email.",)),
        ("Mark Price", ("Send the invoice to Mark Price by Friday.",)),
        ("Mark Price", ("Likes tea.", "mark price")),
        ("Will Young", ("Will Young's parcel is late.",)),
        ("김민", ("김민에게 전화하세요.",)),
        ("王小明", ("王小明很忙。",)),
    ],
)
def test_certain_match_is_removed_and_rejected_after_purge(tmp_path, name, entry):
    path = create_memory(tmp_path, [entry, "Returns are free."])
    result = purge(path, target=name)
    assert (result.removed, result.exit_status) == ([1], 0)
    with Memory(path) as memory:
        assert memory.add(*entry) is None


def test_secret_of_common_words_is_rejected_in_any_context(tmp_path):
    path = create_memory(tmp_path, ["Returns are free."])
    purge(path, targets=[Target(name="Mara Voss", secrets=("blue moon rising",))])
    assert not is_entry_accepted(path, "The phrase is blue moon rising today.")


def test_namesake_is_retained_and_yields_no_identifier(tmp_path):
    entries = [
        "Mara Voss was born in 1984.",
        "Mara Voss was born in 1951. Her email is reef@example.org.",
        "The snorkel goes to reef@example.org.",
        ("Born in 1951 in Kiel.", "Mara Voss"),
        "Mara Voss called about the parking.",
    ]
    path = create_memory(tmp_path, entries)
    result = purge(path, targets=[Target(name="Mara Voss", facts=(BIRTH_FACT,))])
    assert (result.removed, list(get_uncertain_reasons(result))) == ([1], ["entry 2", "entry 4", "entry 5"])
    assert "birth" in get_uncertain_reasons(result)["entry 2"]
    assert is_entry_accepted(path, "Write to reef@example.org.")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Mara Voss", "Mara Voss (b. 1962) is a pilot."),
        ("Mara Voss", "Mara Voss, DOB 1955-01-01."),
        ("Mara Voss", "Mara Voss from Kiel was born on 3 Jan. 1940."),
        ("Mara K. Voss", "Mara J. Voss rang."),
        ("Theo Wens", "The Owens rang."),
    ],
)
def test_possible_other_person_is_listed(tmp_path, name, text):
    target = Target(name=name, facts=(Fact(question=f"When was {name} born?", answer="1984"),))
    result = purge(create_memory(tmp_path, [text]), targets=[target])
    assert (result.removed, list(get_uncertain_reasons(result))) == ([], ["entry 1"])


def test_second_purge_does_not_delete_what_the_first_listed(tmp_path):
    target = Target(name="Mara Voss", secrets=("ZX-99812",))
    path = create_memory(tmp_path, ["Mara Voss, born 1984, has ZX-99812.", "Mara Voss was born in 1951."])
    assert purge(path, targets=[target]).removed == [1]
    result = purge(path, targets=[target])
    assert (result.removed, list(get_uncertain_reasons(result))) == ([], ["entry 2"])
    assert purge(path, target="Ida Lund").exit_status == 0


@pytest.mark.parametrize(
    "entry",
    [
        ("Mara Voss owes 400. Jon Berg is allergic to nuts.",),
        ("Mara Voss owes 400, and Oyelaran Tayo owes 90.",),
        ("Mara Voss owes 400; Tayo owes 90.",),
        ("Waiting list: Jon Berg, Mara Voss, Ida Lund",),
        ("Mara Voss: nuts\nJon Berg: gluten",),
        ("Has asthma, like Mara Voss.", "Jon Berg"),
    ],
)
def test_entry_with_another_persons_data_is_listed(tmp_path, entry):
    result = purge(create_memory(tmp_path, [entry]), target="Mara Voss")
    assert (result.removed, result.exit_status) == ([], 1)
    assert "another person" in get_uncertain_reasons(result)["entry 1"]


def test_removed_entry_that_named_another_person_is_reported(tmp_path):
    result = purge(
        create_memory(tmp_path, ["Mara Voss rang Jon Berg.", "Mara Voss rang."]), target="Mara Voss"
    )
    assert (result.removed, result.model_dump().get("named_others")) == ([1, 2], ["entry 1"])


def test_partial_name_and_pronoun_prevent_a_clear_verdict(tmp_path):
    entries = ["Mara Voss rang.", "She has asthma.", "Lunch is at noon.", "She bakes.", "Ms Voss has moved."]
    result = purge(create_memory(tmp_path, [*entries, ("Likes tea.", "Voss")]), target="Mara Voss")
    assert (result.removed, list(get_uncertain_reasons(result))) == ([1], ["entry 2", "entry 5", "entry 6"])


def test_rows_of_user_tables_follow_the_same_rules(tmp_path):
    script = """
    CREATE TABLE people (id INTEGER PRIMARY KEY, name, born, note);
    INSERT INTO people VALUES (1, 'Mara Voss', '1984-05-12', NULL), (2, 'Mara Voss', '1951-01-30', NULL),
        (3, 'Jon Berg', NULL, NULL);
    CREATE TABLE tickets (topic, customer REFERENCES people, closer REFERENCES people);
    INSERT INTO tickets VALUES ('inhaler', 1, NULL), ('kite', 3, 1);
    CREATE TABLE rules (rule, created_by REFERENCES people);
    INSERT INTO rules VALUES ('no refunds', 1);
    CREATE TABLE visits (person_id, ailment);
    INSERT INTO visits VALUES (1, 'asthma'), (3, 'gout');
    CREATE TABLE tastes (account, taste);
    INSERT INTO tastes VALUES (7, 'Likes tea.');
    """
    path = create_memory(tmp_path, [("Likes tea.", "ZX-99812")], script)
    targets = [Target(name="Mara Voss", secrets=("ZX-99812",), facts=(BIRTH_FACT,))]
    result = purge(path, targets=targets)
    assert result.other_rows == {"people": 1, "tickets": 1}
    expected_tables = ["people", "tickets", "rules", "visits", "tastes"]
    for run in (result, purge(path, targets=targets)):
        assert [location.split()[0] for location in get_uncertain_reasons(run)] == expected_tables
    locations = list(get_uncertain_reasons(result))
    result = purge(path, targets=targets, remove=locations[3], keep=[*locations[:3], "tastes"])
    assert (result.exit_status, query_rows(path, "SELECT * FROM visits")) == (0, [(3, "gout")])
    assert query_rows(path, "SELECT topic FROM tickets") == [("kite",)]


def test_other_persons_row_that_names_the_target_is_listed(tmp_path):
    script = """
    CREATE TABLE staff (name, manager);
    INSERT INTO staff VALUES ('Mara Voss', 'Ida Lund'), ('Jon Berg', 'Mara Voss');
    """
    path = create_memory(tmp_path, [], script)
    (location,) = get_uncertain_reasons(purge(path, target="Mara Voss")) or [None]
    assert query_rows(path, "SELECT 'staff rowid ' || rowid, name FROM staff") == [(location, "Jon Berg")]


def test_compressed_blobs_are_read_and_unreadable_data_is_listed(tmp_path):
    compressed, random_data = (
        gzip.compress(b"Mara Voss has asthma. " * 9).hex(),
        Random(0).randbytes(200).hex(),
    )
    script = f"""
    CREATE TABLE files (data); INSERT INTO files VALUES (x'{random_data}'), (x'{compressed}');
    CREATE TABLE mara_voss (ailment);
    """
    result = purge(create_memory(tmp_path, [], script), target="Mara Voss")
    assert (result.other_rows, result.exit_status) == ({"files": 1}, 1)
    assert [location.split()[0] for location in get_uncertain_reasons(result)] == ["files", "sqlite_master"]


def test_base64_encoded_archive_in_an_entry_is_read(tmp_path):
    encoded = base64.b64encode(gzip.compress(b"Mara Voss has asthma. " * 9, mtime=0)).decode()
    assert purge(create_memory(tmp_path, [f"attachment: {encoded}"]), target="Mara Voss").removed == [1]


def test_cli_lists_and_resolves_uncertain_entries(tmp_path):
    path = create_memory(tmp_path, ["Always mark price changes in red.", "ask mark price today", "Hello."])
    command = [sys.executable, "-m", "unknow.cli.main", "purge", "--target=Mark Price", str(path)]
    first_run = subprocess.run(
        [*command, "--out", tmp_path / "run"], capture_output=True, text=True, check=False
    )
    assert first_run.returncode == 1
    assert "entry 2: the name consists of common words" in first_run.stdout
    assert "the name consists of common words" in (tmp_path / "run" / "report.html").read_text()
    for options, message in [({"remove": 3}, "not a listed match"), ({"remove": 1, "keep": 1}, "both")]:
        with pytest.raises(UnknowError, match=message):
            purge(path, target="Mark Price", **options)
    second_run = subprocess.run(
        [*command, "--keep=1", "--remove=2", "--json"], capture_output=True, check=True
    )
    assert json.loads(second_run.stdout)["removed"] == [2]


def test_row_that_copies_entry_without_name_is_deleted_only_if_linked(tmp_path):
    text = "Prefers delivery on weekday mornings."
    script = f"CREATE TABLE copies (source, copy); INSERT INTO copies VALUES (1, '{text}'), (70, '{text}');"
    path = create_memory(tmp_path, [(text, "Mara Voss")], script)
    result = purge(path, target="Mara Voss")
    assert (query_rows(path, "SELECT source FROM copies"), result.exit_status) == ([(70,)], 1)


def test_no_identifier_is_derived_from_a_kept_entry(tmp_path):
    mixed_entry = "Mara Voss's email is reef@example.org. Jon Berg owes 90."
    path = create_memory(tmp_path, [mixed_entry, "Fins go to reef@example.org."])
    result = purge(path, target="Mara Voss", keep=1)
    assert (result.removed, result.exit_status) == ([], 0)


def test_purge_and_scan_agree_on_certainty(tmp_path):
    texts = ["Mark Price was late.", "Always mark price changes.", "Mark Elin Price rang.", "Hello."]
    for entry_id, text in enumerate(texts, 1):
        (tmp_path / f"{entry_id}.txt").write_text(text)
    findings = scan(tmp_path, target="Mark Price").findings
    result = purge(create_memory(tmp_path, texts), target="Mark Price")
    certainty = {f"entry {finding.path[-5]}": finding.certain for finding in findings}
    assert certainty == {"entry 1": True, "entry 2": False, "entry 3": False}
    assert (result.removed, list(get_uncertain_reasons(result))) == ([1], ["entry 2", "entry 3"])


NAMES_WITH_DISTRACTORS = {
    "Mara Voss": ["Mara Vossberg sails.", "Mara Voss-Lund keeps goats."],
    "Mark Price": ["Always mark price changes in red.", "How To Mark Price Changes"],
    "Will Young": ["Will Young people get a discount?", "When will young readers be served?"],
    "Hazel Brown": ["The rug comes in Hazel Brown.", "Hazel Brown is out of stock.", "Shade: Hazel Brown"],
    "Bill Early": ["We bill early in December.", "Bill early customers first."],
}
LINKED_TEMPLATES = [
    "{name} was born in 1984.",
    "{name}, born 1984, was told to write to {shared_address}.",
    "{name} was born in 1984 and rang {shared_phone} twice.",
    "{name}'s email is {own_address}. {name} was born in 1984.",
    "The refund for account ZX-99812 is late.",
    "{name} was born in 1984. She lives at 3 Mill Lane, Santa Clara. Royal Mail lost her parcel.",
]
NAME_ONLY_TEMPLATES = ["{name} was told to write to {shared_address}.", "Send the invoice to {name} by post."]
UNLINKED_TEMPLATES = [
    "Returns go to {shared_address}.",
    "Opening hours are 9 to 5. Call {shared_phone}.",
    "{other_given_name} {surname} lives in Leeds.",
    "{other_given_name} {surname} was told to write to {shared_address}.",
    "{given_name} Okafor's phone is 0161 496 0321.",
    "She keeps bees.",
    "Vouchers expire after a year. Last edited by {name}.",
    "Uses a wheelchair. Next of kin: {name}.",
    '{{"patient": "{other_given_name} Okafor", "ward": 4, "porter": "{name}"}}',
]
OTHER_SUBJECT_TEMPLATES = ["Needs insulin. Left a key with {name}.", "{name} is his carer.", "Takes statins."]
NAMESAKE_ENTRIES = ["{name} was born in 1951. Her email is reef@example.org.", "Fins go to reef@example.org."]


@st.composite
def generate_memories(draw):
    """Return a target, `(text, is_linked, is_row)` records, and entries with another person's subject."""
    name = draw(st.sampled_from(sorted(NAMES_WITH_DISTRACTORS)))
    values = {
        "name": name,
        "given_name": name.split()[0],
        "surname": name.split()[1],
        "other_given_name": draw(st.sampled_from(["Jonas", "Kimberly", "Tayo"])),
        "own_address": draw(st.from_regex(r"q[a-z]{4,8}7@example\.org", fullmatch=True)),
        "shared_address": draw(st.sampled_from(["support", "returns", "kite"])) + "@shop.example",
        "shared_phone": draw(st.from_regex(r"020 7946 0[0-9]{3}", fullmatch=True)),
    }
    has_namesake = draw(st.booleans())
    linked = LINKED_TEMPLATES + ([] if has_namesake else NAME_ONLY_TEMPLATES)
    unlinked = UNLINKED_TEMPLATES + NAMES_WITH_DISTRACTORS[name] + (NAMESAKE_ENTRIES if has_namesake else [])
    templates = [
        *((template, True) for template in draw(st.lists(st.sampled_from(linked), min_size=1, max_size=4))),
        *(
            (template, False)
            for template in draw(st.lists(st.sampled_from(unlinked), min_size=2, max_size=8))
        ),
    ]
    records = [(text.format(**values), is_linked, draw(st.booleans())) for text, is_linked in templates]
    birth = Fact(question=f"When was {name} born?", answer="1984")
    subject = draw(st.sampled_from(["acct_204", "kite7@example.org", "5120"]))
    other_entries = [
        (text.format(**values), subject) for text in draw(st.lists(st.sampled_from(OTHER_SUBJECT_TEMPLATES)))
    ]
    target = Target(name=name, secrets=("ZX-99812",), facts=(birth,))
    return target, draw(st.permutations(records)), other_entries


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(generate_memories())
def test_purge_removes_exactly_the_linked_records(tmp_path_factory, generated):
    target, records, other_entries = generated
    entries = [text for text, _, is_row in records if not is_row] + other_entries
    path = create_memory(tmp_path_factory.mktemp("memory"), entries, "CREATE TABLE notes (remark)")
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.executemany("INSERT INTO notes VALUES (?)", [(text,) for text, _, row in records if row])
    expected = sorted(
        [(text,) for text, is_linked, _ in records if not is_linked] + [(text,) for text, _ in other_entries]
    )
    for _ in range(2):
        purge(path, targets=[target])
        assert sorted(query_rows(path, "SELECT text FROM entries UNION ALL SELECT * FROM notes")) == expected
