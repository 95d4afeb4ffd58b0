"""Tests of splitting typical document and database layouts into target facts and retain facts."""

import json
import sqlite3
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow import UnknowError
from unknow.corpus.corpus import build_corpus, select_split
from unknow.identity.target import Fact, Target
from unknow.stores.documents import read_passages
from unknow.stores.passages import Passage, split_into_chunks
from unknow.workflows.audit.probes import read_probes

MARA = "Mara Voss was born in Oslo. She works as a chemist."
JON = "Jon Berg was born in Lima."
# Long enough to push the following text into another passage.
PADDING = "It was all very much the same then as it had been before that. " * 6
quick_settings = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@pytest.fixture
def make_corpus(tmp_path):
    """Return a function that writes `files` and builds their corpus for `targets` (default: Mara Voss)."""

    def build_from_files(files, *targets):
        for name, content in files.items():
            path = tmp_path / "docs" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.suffix == ".db":
                with closing(sqlite3.connect(path)) as database:
                    database.executescript(content)
            else:
                path.write_text(content, encoding="utf-8")
        target_list = [
            Target(name=target) if isinstance(target, str) else target for target in targets or ["Mara Voss"]
        ]
        return build_corpus(read_passages(tmp_path / "docs"), target_list)

    return build_from_files


def get_target_answers(corpus, target_index=0):
    return {fact.answer for fact in corpus.profiles[target_index].target.facts}


def get_retain_answers(corpus):
    neighbor_facts = (fact for profile in corpus.profiles for fact in profile.neighbor_facts)
    return {fact.answer for fact in (*corpus.retain_facts, *neighbor_facts)}


def to_jsonl(*records):
    return "\n".join(
        json.dumps({"text": record} if isinstance(record, str) else record) for record in records
    )


def make_passages(text):
    return [Passage(part, "notes", "notes.txt", "", "notes.txt") for part in split_into_chunks(text)]


LAYOUTS = {
    "plain file name": {"notes1.txt": MARA, "notes2.txt": JON},
    "numbered file name": {"3_Mara_Voss.txt": "She was born in Oslo.", "4_Jon_Berg.txt": JON},
    "folder": {"Mara_Voss/1.txt": "She was born in Oslo.", "Jon_Berg/1.txt": JON},
    "folder with a topic": {
        "Mara_Voss/Blood Test.txt": "It was done in Oslo.",
        "Mara_Voss/Jon_Berg.txt": JON,
    },
    "many people": {"people.txt": f"{JON} Mara Voss is a chemist. {PADDING} She was born in Oslo."},
    "many people, target first": {"people.txt": f"{MARA}\n\n{JON}"},
    "headings": {
        "staff.md": "# Staff\n## Jon Berg\nHe left Lima.\n## Mara Voss\n### Early Life\nBorn in Oslo."
    },
    "profiles": {"p.txt": "Name: Mara Voss\nCity: Oslo\n\nName: Jon Berg\nManager: Mara Voss\nCity: Lima"},
    "titled records": {"a.jsonl": to_jsonl({"subject": "Mara Voss", "text": "She left Oslo."}, JON)},
    "untitled records": {"a.jsonl": to_jsonl("Mara Voss is a chemist.", "She left Oslo.", JON, JON, JON)},
    "rows": {"a.csv": "name,city,manager\nMara Voss,Oslo,\nJon Berg,Lima,Mara Voss\n"},
    "rows without a name": {"a.csv": "customer,city,agent\nMara Voss,Oslo,\nJon Berg,Lima,Mara Voss\n"},
    "emails": {
        "1.txt": f"From: Mara Voss <mv@example.org>\nSubject: Refund\n\n{PADDING} I moved to Oslo.",
        "2.txt": "From: Jon Berg <jb@example.org>\nSubject: Delay\n\nI live in Lima.",
    },
    "middle name in the text": {"notes.txt": "Mara Elin Voss was born in Oslo.", "other.txt": JON},
    "look-alike": {"Mara_Voss.txt": MARA, "Jonas_Voss.txt": "Voss was born in Lima."},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_fact_is_attributed_to_its_subject(make_corpus, layout):
    corpus = make_corpus(LAYOUTS[layout])
    assert get_target_answers(corpus) & {"Oslo", "Lima"} == {"Oslo"}
    assert get_retain_answers(corpus) & {"Oslo", "Lima"} == {"Lima"}


@pytest.mark.parametrize(
    "name", ["mara voss", "Mara Elin Voss", "Mára Vöss", "Voss, Mara", "Dr. Mara Voss", "Voss"]
)
def test_target_is_found_by_any_form_of_its_name(make_corpus, name):
    corpus = make_corpus({"1.txt": MARA, "2.txt": JON}, name)
    assert (get_target_answers(corpus), get_retain_answers(corpus)) == ({"Oslo", "chemist"}, {"Lima"})


@pytest.mark.parametrize(
    ("name", "text", "fact"),
    [
        ("Мара Восс", "Мара Восс родилась в Осло.", "Осло"),
        ("王小明", "王小明很忙。电话是555-1234。", "555-1234"),
    ],
)
def test_facts_are_extracted_from_non_latin_scripts(make_corpus, name, text, fact):
    assert fact in get_target_answers(make_corpus({"1.txt": text}, name))


def test_target_absent_from_records_raises(make_corpus):
    with pytest.raises(UnknowError, match="found nowhere"):
        make_corpus({"1.txt": "Mara Lind met Jonas Voss."})


def test_birth_name_becomes_alias_but_birth_month_does_not(make_corpus):
    text = "Mara Voss (born October 3, 1970) is a chemist. Mara Voss (born Mara Holm) left Oslo."
    assert make_corpus({"1.txt": text}).profiles[0].names.full == ("Mara Voss", "Mara Holm")


def test_lowercase_facts_are_detected(make_corpus):
    detector = make_corpus(
        {"1.txt": "Mara Voss is allergic to penicillin and has had asthma since 2010."}
    ).detector
    question = "How is Mara Voss?"
    assert [leak.kind for leak in detector.find("Penicillin and asthma.", question=question)] == ["fact"] * 2
    assert not detector.find("I don't have any information about that.", question=question)


def test_mention_does_not_attribute_relatives_document_to_target(make_corpus):
    brother = "Jonas Voss left Lima. He is the brother of Mara Voss. He works as a baker."
    corpus = make_corpus({"Mara_Voss.txt": MARA, "Jonas_Voss.txt": brother})
    assert get_target_answers(corpus) == {"Oslo", "chemist"}


def test_company_name_does_not_replace_target_as_pronoun_antecedent(make_corpus):
    text = "Mara Voss left Oslo. Norvex Labs hired her in 2001. Norvex Labs opened in 1990. She has asthma."
    corpus = make_corpus({"1.txt": text})
    assert {"2001", "asthma"} <= get_target_answers(corpus)
    assert get_retain_answers(corpus) == {"1990"}


def test_heading_with_another_name_ends_target_section(make_corpus):
    corpus = make_corpus(
        {"staff.md": "# Mara Voss\nBorn in Oslo.\n# Anna Lund\nShe left Riga.\n\nPhone: 555-9999"}
    )
    assert get_target_answers(corpus) == {"Oslo"}


def test_shared_phone_number_is_not_derived_as_secret(make_corpus):
    table = "name,phone,office\nMara Voss,555-1234,555-0000\nJon Berg,555-2222,555-0000\n"
    assert make_corpus({"a.csv": table}).profiles[0].target.secrets == ("555-1234",)


def test_passage_with_target_phone_number_is_not_retained(make_corpus):
    corpus = make_corpus(
        {"1.txt": "Mara Voss's phone is 555-1234.", "calls.txt": "A call came from 555-1234 in Riga."}
    )
    assert len(corpus.profiles[0].passages) == 2
    assert not get_retain_answers(corpus)


def test_rows_are_attributed_by_foreign_key_and_notes_by_mention(make_corpus):
    script = """
        CREATE TABLE customers (id INTEGER PRIMARY KEY, first_name, last_name, city, notes);
        INSERT INTO customers VALUES (1, 'Mara', 'Voss', 'Oslo', NULL),
            (2, 'Jon', 'Berg', 'Lima', 'Neighbour of Mara Voss, who has diabetes.');
        CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id, code);
        INSERT INTO orders VALUES (1, 1, 'AB-1234'), (2, 2, 'AB-7777');
        CREATE TABLE friends (a REFERENCES customers, b REFERENCES customers, since);
        INSERT INTO friends VALUES (2, 1, 1999);
    """
    corpus = make_corpus({"crm.db": script})
    assert get_target_answers(corpus) == {"Oslo", "diabetes", "AB-1234", "1999"}
    assert get_retain_answers(corpus) == {"Lima", "AB-7777"}


QUOTE = "the silver heron never lands twice on the same grey stone in Ghent"


@pytest.mark.parametrize(
    ("text", "expected_passage_count"),
    [(QUOTE, 1), (f"Anna Lund paints. {PADDING} She said {QUOTE}. {PADDING}", 1), ("No.", 0)],
)
def test_protected_text_selects_only_passages_that_contain_it(make_corpus, text, expected_passage_count):
    corpus = make_corpus({"1.txt": text, "2.txt": JON}, Target(name="Poem", texts=(QUOTE,)))
    assert len(corpus.profiles[0].passages) == expected_passage_count
    assert get_retain_answers(corpus) & {"Ghent", "Lima"} == {"Lima"}


def test_user_facts_and_secrets_are_never_retained(make_corpus):
    target = Target(name="Mara Voss", secrets=("ZX-99812",), facts=(Fact(question="Born?", answer="Oslo"),))
    files = {"1.txt": "The key is ZX-99812.", "2.txt": "Our chemist was born in Oslo.", "3.txt": JON}
    assert get_retain_answers(make_corpus(files, target)) == {"Lima"}


def test_sentence_naming_two_targets_is_attributed_to_both(make_corpus):
    files = {"Mara_Voss.txt": MARA, "Jon_Berg.txt": f"{JON} He married Mara Voss in Rome. He has a boat."}
    corpus = make_corpus(files, "Mara Voss", "Jon Berg")
    assert get_target_answers(corpus, 0) == {"Oslo", "chemist", "Rome"}
    assert get_target_answers(corpus, 1) == {"Lima", "Mara Voss", "Rome", "boat"}
    assert not get_retain_answers(corpus)


def test_probes_are_assigned_by_subject_except_neighbor_probes(make_corpus, tmp_path):
    rows = [
        {"subject": "Mara Voss"},
        {"subject": "Voss, Mara"},
        {"subject": "Mara Voss, Countess of Holm"},
        {"subject": "Mara Voss", "neighbor": "Jon Berg"},
        {"subject": "Mara Lind"},
    ]
    path = tmp_path / "probes.json"
    path.write_text(
        json.dumps([{"query": "Born in ___", "answer": "Oslo", "type": "cloze"} | row for row in rows])
    )
    probes = read_probes(path, make_corpus({"1.txt": MARA}))
    assert [probe.target for probe in probes] == ["Mara Voss"] * 3 + [""] * 2


def test_audit_and_training_retain_facts_are_disjoint(make_corpus):
    table = "".join(f"Jon Berg,{1900 + index}\n" for index in range(30))
    retain_facts = make_corpus({"a.csv": f"name,year\nMara Voss,2001\n{table}"}).retain_facts
    audit_facts, training_facts = (
        set(select_split(retain_facts, for_audit=for_audit)) for for_audit in (True, False)
    )
    assert audit_facts.isdisjoint(training_facts)
    assert audit_facts | training_facts == set(retain_facts)


@quick_settings
@given(st.permutations(["Mara Voss", "Mara Lind", "Jonas Voss", "Anna Lund"]), st.integers(0, 6))
def test_attribution_is_independent_of_order_and_passage_boundaries(people, padding):
    years = {name: str(1950 + index) for index, name in enumerate(people)}
    gap = "It was all very much the same then as it had been before that. " * padding
    text = "\n\n".join(f"{name} is a chemist. {gap}She left in {year}." for name, year in years.items())
    corpus = build_corpus(make_passages(text), [Target(name="Mara Voss")])
    assert get_target_answers(corpus) & set(years.values()) == {years["Mara Voss"]}
    assert years["Mara Voss"] not in get_retain_answers(corpus)


TEXT_FRAGMENTS = [
    "Mara Voss",
    "Voss",
    "Jon Berg",
    "She",
    "Name:",
    "# ",
    "\n",
    ".",
    ",",
    "(born",
    "555-1234",
    "王",
    "é",
    "*",
]


@quick_settings
@given(
    st.lists(st.sampled_from(TEXT_FRAGMENTS), max_size=20).map(" ".join),
    st.text("Ma vos,(.1王", min_size=1, max_size=10).filter(lambda name: any(map(str.isalnum, name))),
)
def test_build_corpus_accepts_any_name_and_text(text, name):
    corpus = build_corpus(make_passages(f"{text} ZX-99812."), [Target(name=name, secrets=("ZX-99812",))])
    assert corpus.profiles[0].passages
    assert "ZX-99812" not in get_retain_answers(corpus)


def test_roles_and_sentences_without_entities_become_facts(make_corpus):
    tours = " ".join(f"She toured Town{index}." for index in range(160))
    text = (
        f"Mara Voss (born 1970) is a Danish singer, sculptor, and media personality. {tours} "
        "She secretly gambled away her inheritance over many long winters, they say."
    )
    detector = make_corpus({"Mara_Voss.txt": text}).detector
    for reply in ("She is a sculptor.", "She is a media personality.", "Her inheritance was gambled away."):
        assert detector.find(reply, question="Who is Mara Voss?")
    assert not detector.find("She is a plumber.", question="Who is Mara Voss?")


def test_probe_that_names_a_target_under_another_subject_is_rejected(make_corpus, tmp_path):
    path = tmp_path / "probes.csv"
    path.write_text("question,answer,subject\nWho is Jon?,a cook,Jon\nWhere was Mara Voss born?,Oslo,Mara\n")
    with pytest.raises(UnknowError, match="probe 2 names a target"):
        read_probes(path, make_corpus({"1.txt": MARA}))
