"""`purge` distinguishes the target's records from those that only mention the target."""

import sqlite3
from contextlib import closing

import pytest

from unknow import Memory, Target, UnknowError, purge

NAME = "Mara Voss"


@pytest.fixture
def create_memory(tmp_path):
    def create(*entries, script=""):
        with Memory(path := tmp_path / "memory.db") as memory:
            for entry in entries:
                memory.add(*([entry] if isinstance(entry, str) else entry))
        with closing(sqlite3.connect(path)) as connection:
            connection.executescript(script)
        return path

    return create


def get_outcome(result):
    return result.removed, [match.id or match.location for match in result.uncertain], result.exit_status


@pytest.mark.parametrize(
    "entry",
    [
        ("Has epilepsy. Next of kin is Mara Voss.", "acct_204"),
        ("Needs insulin. Left a key with Mara Voss.", "kite7@example.org"),
        ("Mara Voss is his carer.", "5120"),
        ("Mara Voss called about his overdraft.", "acct_204"),
        ("Mara Voss visited. Has dementia.", "acct_204"),
        ("My wife's name is Mara Voss.", "acct_204"),
        ("I am Mara Voss's brother.", "acct_204"),
        '{"patient": "Tayo Oyelaran", "ward": 4, "porter": "Mara Voss"}',
        '{"customer_id": "C-5120", "debt": 90, "collector": "Mara Voss"}',
        "client=Jon Berg tier=gold closer=Mara Voss",
        "Vouchers expire after a year. Last edited on 3 May by Mara Voss.",
        "Vouchers expire after a year.\nAuthor: Mara Voss",
        ("Vouchers expire after a year (approved by Mara Voss).", "billing"),
        "mara voss owes 40; jon berg owes 90",
        "Mara Voss owes 40. Kofi Mensah lost his card.",
        "Mara Voss owes 40. San Nguyen owes 90.",
        "Customer: Mara Voss\nAlso diabetic: Tayo Oyelaran",
        "Guests in Leeds: Mara Voss, Tayo Oyelaran",
    ],
)
def test_record_of_another_owner_is_listed(create_memory, entry):
    assert get_outcome(purge(create_memory(entry), target=NAME)) == ([], [1], 1)


@pytest.mark.parametrize(
    "entry",
    [
        "Mara Voss lives at 3 Mill Lane, Santa Clara.",
        "Mara Voss lives in Otley, West Yorkshire.",
        "Mara Voss rang. Federal Express lost her package.",
        "Mara Voss rang. The refund went out via Banco Sabadell.",
        "Name: Mara Voss\nTier: Platinum Elite\nCity: Palo Alto\nReason: Wrong Item",
        '{"customer_id": "C-5120", "name": "Mara Voss"}',
        '{"customer": "Mara Voss", "agent": "Jon Berg"}',
        "Order 17 was placed by Mara Voss.",
        "Dr Mara Voss prefers email.",
        ("Mara Voss prefers email. She keeps bees.", "acct_204"),
        ("Send the invoice to Mara Voss.", "billing"),
        ("Wrote the style guide. Approved by Mara Voss.", NAME),
    ],
)
def test_plain_record_of_the_target_is_deleted(create_memory, entry):
    path = create_memory(entry, ("Invoices are sent monthly.", "billing"))
    assert get_outcome(purge(path, target=NAME)) == ([1], [], 0)


@pytest.mark.parametrize("text", ["Hello, I'm Mara Voss and I need help.", "Mara Voss prefers email."])
def test_records_with_the_subject_of_a_deleted_entry_stay_listed(create_memory, text):
    script = "CREATE TABLE visits (user_id, ailment); INSERT INTO visits VALUES ('acct_204', 'gout')"
    entries = [
        (text, "acct_204"),
        ("Takes statins.", "acct_204"),
        ("Sails.", "acct_2041"),
        "acct_204 owes 9.",
    ]
    path = create_memory(*entries, script=script)
    assert get_outcome(purge(path, target=NAME)) == ([1], [2, 4, "visits rowid 1"], 1)
    with Memory(path) as memory:
        memory.add("Has moved.", "acct_204")
    assert get_outcome(purge(path, target=NAME)) == ([], [2, 4, 5, "visits rowid 1"], 1)
    assert purge(path, target="Ida Lund").exit_status == 0
    assert get_outcome(purge(path, targets=[Target(name=NAME, secrets=("acct_204",))])) == ([2, 4, 5], [], 0)


def test_role_does_not_link_the_subject_to_the_target(create_memory):
    path = create_memory(("Has epilepsy. Guardian: Mara Voss", "acct_204"), ("Takes statins.", "acct_204"))
    assert get_outcome(purge(path, target=NAME)) == ([], [1], 1)
    assert get_outcome(purge(path, target=NAME, keep=1)) == ([], [], 0)


@pytest.mark.parametrize("option", ["keep", "remove"])
@pytest.mark.parametrize("selector", ["1", "entry 1", "2", "9", "people", "visits rowid 1"])
def test_selector_that_is_not_listed_is_rejected(create_memory, option, selector):
    script = """
    CREATE TABLE people (id INTEGER PRIMARY KEY, name); INSERT INTO people VALUES (1, 'Mara Voss');
    CREATE TABLE visits (person REFERENCES people, ailment); INSERT INTO visits VALUES (1, 'gout');
    """
    path = create_memory("Mara Voss has asthma.", "Returns are free.", script=script)
    original_bytes = path.read_bytes()
    with pytest.raises(UnknowError, match=f"{option}: '{selector}' is not a listed match"):
        purge(path, target=NAME, **{option: selector})
    assert path.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Hazel Brown", "The rug comes in Hazel Brown."),
        ("Hazel Brown", "We have run out of Hazel Brown."),
        ("Hazel Brown", "The cushions go nicely with Hazel Brown."),
        ("Hazel Brown", "Hazel Brown is our most popular shade."),
        ("Sienna Ochre", "The tiles are available in Sienna Ochre."),
        ("Sienna Ochre", "The tiles come in Slate or Sienna Ochre."),
        ("Sienna Ochre", '{"colour": "Sienna Ochre"}'),
        ("Marie Curie", "The Marie Curie Hospital closes at six."),
    ],
)
def test_name_of_a_thing_is_listed_and_accepted_after_purge(create_memory, name, text):
    path = create_memory(
        f"We are waiting for a reply from {name}.", f"Checked in {name} today, she was late.", text
    )
    assert get_outcome(purge(path, target=name)) == ([1, 2], [3], 1)
    with Memory(path) as memory:
        assert memory.add(text) is not None


def test_index_of_a_manually_edited_entry_is_repaired(create_memory):
    path = create_memory(
        "Mara Voss sails.", "Returns are free.", script="UPDATE entries SET text = 'Kites.' WHERE id = 1"
    )
    assert purge(path, target=NAME).exit_status == 0
    assert b"voss" not in path.read_bytes().lower()
    with Memory(path) as memory:
        assert [[entry.id for entry in memory.search(query)] for query in ("kites", "returns")] == [[1], [2]]
