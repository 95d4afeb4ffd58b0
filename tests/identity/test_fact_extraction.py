"""Tests of subject tracking in fact extraction."""

from unknow.identity.fact_extraction import extract_facts
from unknow.stores.passages import Passage
from unknow.text.names import NameForms


def test_pronoun_of_other_gender_resolves_to_last_named_person():
    text = "Mara Voss rang. She lives in Bergen. Boris Kovac asked for help. He moved to Maribor."
    mara = NameForms(("Mara Voss",))
    facts = extract_facts(Passage(text, "", "", "", "calls"), None, [mara])
    assert {fact.answer: fact.subject for fact in facts if fact.kind == "name"} == {
        "Bergen": "Mara Voss",
        "Maribor": "Boris Kovac",
    }
