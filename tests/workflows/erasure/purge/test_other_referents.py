"""`purge` retains a match that may denote a firm, or involve people who have no capitalized name."""

import sqlite3
from contextlib import closing

import pytest

from unknow import Memory, Target, purge, scan

MARA = Target(name="Mara Voss", secrets=("mara.voss@a.example", "+47 555 01 234"))
JOHN, THOMAS = Target(name="John Lewis"), Target(name="Thomas Martin")

UNCERTAIN_TEXTS = [
    (MARA, "Newsletter: mara.voss@a.example, jon@b.example, li@c.example"),
    (MARA, "Emails: jon.voss@b.example; mara.voss@a.example"),
    (MARA, "Winners: mara.voss@a.example (gold) and kite7@b.example (silver)"),
    (MARA, "Unsubscribed: mara.voss@a.example jon@b.example"),
    (MARA, "Invited Mara Voss, jon@b.example, li@c.example"),
    (MARA, "Mara Voss and jon@b.example are in arrears."),
    (MARA, "Mara Voss owes 40. jon@b.example owes 90."),
    (MARA, "mara.voss@a.example paid on the first of May, but +47 555 77 801 owes 90."),
    (MARA, "jon@b.example and Mara Voss are in arrears."),
    (MARA, "mara.voss@a.example owes 40, jon@b.example 90"),
    (MARA, "Notify mara.voss@a.example or jon@b.example"),
    (MARA, "Cc: Mara Voss <mara.voss@a.example>, <jon@b.example>"),
    (MARA, "On call: +47 555 77 801 / +47 555 01 234"),
    (MARA, "Text alerts go to 55501234, 55577801"),
    (JOHN, "We price-match John Lewis and Argos"),
    (JOHN, "Our prices beat Currys, Argos or John Lewis."),
    (JOHN, "John Lewis, Currys and Home Depot sell the same kettle."),
    (JOHN, "The prize is a John Lewis hamper."),
    (JOHN, "The John Lewis sofa is cheaper."),
    (JOHN, "We do not accept John Lewis vouchers."),
    (THOMAS, "I told Thomas Martin would cover the shift"),
    (THOMAS, "The manager assured Thomas Martin has the keys."),
    (THOMAS, "When we phoned Thomas Martin answered."),
]
CERTAIN_TEXTS = [
    (MARA, "Mara Voss, kite7@b.example, +47 555 77 801"),
    (MARA, "Mara Voss, +47 555 01 234, +47 555 77 801"),
    (MARA, "Mara Voss's emails are mara.voss@a.example and kite7@b.example."),
    (MARA, "Name: Mara Voss. Phones: +47 555 01 234 (home), +47 555 77 801 (work)"),
    (MARA, "Merged mara.voss@a.example and mvoss@b.example."),
    (MARA, "Thread: mara.voss@a.example, support@shop.example"),
    (MARA, "Mara Voss placed orders 10023456, 10023457 and 10023458."),
    (MARA, "Mara Voss changed her number from +47 555 01 234 to +47 555 77 801."),
    (MARA, "Mara Voss has the orders 0001234567, 0001234568."),
    (MARA, "Reach Mara Voss on +47 555 01 234 or +47 555 77 801."),
    (MARA, "Mara Voss rang. kite7@b.example is her new address."),
    (JOHN, "John Lewis shops at Currys and Argos."),
    (JOHN, "We refunded John Lewis and DHL collected the parcel."),
    (JOHN, "The parcel reached Leeds and John Lewis signed for it."),
    (JOHN, "The John Lewis account is overdue."),
    (JOHN, "A John Lewis called about a refund."),
    (JOHN, "Send John Lewis vouchers as an apology."),
    (THOMAS, "I told Thomas Martin that we would cover the shift."),
    (THOMAS, "I was told Thomas Martin would cover the shift."),
    (THOMAS, "I told Thomas Martin yesterday."),
    (THOMAS, "When we phoned, Thomas Martin answered."),
]
TEXT_CASES = [*((*case, False) for case in UNCERTAIN_TEXTS), *((*case, True) for case in CERTAIN_TEXTS)]


@pytest.mark.parametrize(("target", "text", "is_certain"), TEXT_CASES)
def test_entry_is_deleted_only_if_certain(tmp_path, target, text, is_certain):
    with Memory(path := tmp_path / "memory.db") as memory:
        memory.add(text)
    result = purge(path, targets=[target])
    assert (result.removed, len(result.uncertain)) == (([1], 0) if is_certain else ([], 1))


@pytest.mark.parametrize(("target", "text", "is_certain"), TEXT_CASES)
def test_paragraph_is_redacted_only_if_certain(tmp_path, target, text, is_certain):
    (path := tmp_path / "notes.txt").write_text(f"Returns are free.\n\n{text}\n")
    scan(path, targets=[target], redact_to=tmp_path / "copy")
    assert (text in (tmp_path / "copy" / path.name).read_text()) != is_certain


@pytest.mark.parametrize(
    ("row", "is_certain"),
    [
        ({"name": "王伟"}, False),
        ({"customer_name": "محمد علي"}, False),
        ({"first_name": "민수", "last_name": "김"}, False),
        ({"name": "प्रिया शर्मा"}, False),
        ({"氏名": "山田 太郎"}, False),
        ({"name": "jon berg"}, False),
        ({"name": "玛拉"}, True),
        ({"name": "mara voss"}, True),
        ({"city": "北京"}, True),
        ({"customer": "Mara Voss", "name": "电饭煲"}, True),
        ({"recipients": "mara.voss@a.example, jon@b.example"}, False),
        ({"name": "Mara Voss", "emails": "mara.voss@a.example, kite7@b.example"}, True),
    ],
)
def test_row_with_target_phone_number_is_deleted_only_if_certain(tmp_path, row, is_certain):
    Memory(path := tmp_path / "memory.db").close()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute(f"CREATE TABLE calls (phone, {', '.join(row)})")
        connection.execute(
            f"INSERT INTO calls VALUES (?{', ?' * len(row)})", ("+47 555 01 234", *row.values())
        )
        connection.commit()
        result = purge(path, targets=[MARA.model_copy(update={"aliases": ("玛拉",)})])
        (row_count,) = connection.execute("SELECT count(*) FROM calls").fetchone()
    assert (row_count, len(result.uncertain)) == ((0, 0) if is_certain else (1, 1))
