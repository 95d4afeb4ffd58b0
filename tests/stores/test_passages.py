"""Sentence splitting, chunking and row names."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow.stores.passages import get_row_name, split_into_chunks, split_sentences


@pytest.mark.parametrize(
    "expected",
    [
        ["Dr. J. K. Voss hit No. 1 in 1999.", "She paid 3.50 for it!", "Why?"],
        ["Write to Mara.Voss@example.com or Ivo@Mail.Example.", "It works."],
        ["He joined the U.S. Navy and left the U.S.", "The rest is known."],
        ['She said "Go."', "Nobody went, e.g. Ivo stayed."],
        ["Her father is Tom Voss Jr. and he sails.", "1999 was his year."],
    ],
)
def test_prose_is_split_into_sentences(expected):
    assert split_sentences(" ".join(expected)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The tour ended.Next came a film.", ["The tour ended.", "Next came a film."]),
        ("It sold.== Early life ==Mara was born.", ["It sold.", "Early life", "Mara was born."]),
        ("# Mara Voss\nShe sails.", ["Mara Voss", "She sails."]),
        ("Mara Voss\n=====\nShe sails.", ["Mara Voss", "She sails."]),
        ("name: Mara\nphone: 555\nShe sails.", ["name: Mara", "phone: 555", "She sails."]),
        ("Likes:\n- tea\n- long\n  walks\n1. Rain", ["Likes:", "tea", "long walks", "1. Rain"]),
        ("She was born in\nOslo and said\nthis: no more.", ["She was born in Oslo and said this: no more."]),
        ("她住在北京。他不是。", ["她住在北京。", "他不是。"]),
        (" \n", []),
    ],
)
def test_headings_lists_and_fields_are_separate_sentences(text, expected):
    assert split_sentences(text) == expected
    assert [sentence for chunk in split_into_chunks(text) for sentence in split_sentences(chunk)] == expected


def test_chunks_contain_whole_sentences():
    sentence = "One two three four five six seven eight nine ten."
    assert split_into_chunks(" ".join([sentence] * 9)) == [" ".join([sentence] * 7), " ".join([sentence] * 2)]


def test_heading_starts_a_chunk():
    assert split_into_chunks("## Mara\nShe sails.\n## Ivo\nHe rows.") == [
        "Mara\n\nShe sails.",
        "Ivo\n\nHe rows.",
    ]


def test_overlong_sentence_is_split_evenly():
    assert [len(chunk.split()) for chunk in split_into_chunks("word " * 150)] == [50, 50, 50]


TOKENS = [
    "Mara",
    "sails",
    "Dr.",
    "7",
    ". ",
    ".",
    "?",
    " ",
    "\n",
    "\n\n",
    "# ",
    "==",
    "- ",
    ": ",
    '"',
    "x " * 40,
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(TOKENS), max_size=40).map("".join))
def test_chunks_are_bounded_and_preserve_alphanumeric_characters(text):
    chunks = split_into_chunks(text)
    assert list(filter(str.isalnum, "".join(chunks))) == list(filter(str.isalnum, text))
    assert all(0 < len(chunk.split()) <= 90 for chunk in chunks)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"Surname": "Voss", "name": "Acme", "First Name": "Mara"}, "Mara Voss"),
        ({"properties.firstname": "Mara", "properties.lastname": "Voss"}, "Mara Voss"),
        ({"kin_first_name": "Jon", "kin_last_name": "Berg", "name": "Mara Voss"}, "Mara Voss"),
        ({"first": "12.5", "last": "13"}, ""),
    ],
)
def test_row_name_is_built_from_name_columns(fields, expected):
    assert get_row_name(list(fields.items())) == expected
