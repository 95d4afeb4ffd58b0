"""Tests of text normalization and tokenization."""

import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow.text.normalization import STOPWORDS, contains_phrase, normalize_text, tokenize_words

quick_settings = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  Mara\tVOSS!\n", "mara voss"),
        ("Søren Łukasz Straße Đorđe José İzmir", "soren lukasz strasse dorde jose izmir"),
        ("\uff2d\uff41\uff52\uff41 \ufb01ord \U0001d415oss", "mara fiord voss"),
        ("Ma\u200bra Vo\u00adss\ufeff", "mara voss"),
        ("mara_voss", "mara voss"),
        ("don\u2019t don't", "dont dont"),
        ("\u0661\u0662\u0663", "123"),
        ("?!", ""),
    ],
)
def test_normalize_text_removes_case_accents_and_punctuation(text, expected):
    assert normalize_text(text) == expected


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("Voss's book", "Voss"),
        ("Voss\u2019s book", "Voss"),
        ("O\u2019Brien", "o'brien"),
        ("Acme\u2122 and Voss\u00b9", "Acme and Voss"),
        ("我昨天见到了王小明先生", "王小明"),
        ("これはﾔﾏﾀﾞさんです", "ヤマダ"),
        ("เขาชื่อสมชายครับ", "สมชาย"),
        ("김민수는 의사다", "김민수"),
        ("他是Voss先生", "voss"),
    ],
)
def test_contains_phrase_matches_on_word_boundaries(text, phrase):
    assert contains_phrase(text, phrase)


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        ("Vossberg", "Voss"),
        ("I don't", "Don"),
        ("anything", "?"),
        ("", ""),
        ("ヤマダ", "ヤマタ"),
        ("राम", "रम"),
    ],
)
def test_contains_phrase_rejects_partial_and_different_words(text, phrase):
    assert not contains_phrase(text, phrase)


def test_word_offsets_index_the_original_text():
    text = "«Stra\u200bße» Jose\u0301, 王明"
    assert [text[word.start : word.end] for word in tokenize_words(text)] == [
        "Stra\u200bße",
        "Jose\u0301",
        "王",
        "明",
    ]


def test_stopwords_are_normalized():
    assert {normalize_text(word) for word in STOPWORDS} == STOPWORDS


@quick_settings
@given(st.text())
def test_normalize_text_joins_tokenized_words_and_is_idempotent(text):
    words = tokenize_words(text)
    assert (
        normalize_text(text) == " ".join(word.text for word in words) == normalize_text(normalize_text(text))
    )
    assert all(0 <= word.start < word.end <= len(text) for word in words)
    assert [word.start for word in words] == sorted(word.start for word in words)


@quick_settings
@given(st.text("ant'_ -.N9"))
def test_ascii_fast_path_matches_unicode_path(text):
    assert tokenize_words(text) == tokenize_words(f"{text} \u2026")


@quick_settings
@given(st.text(st.characters(categories=["Lu", "Ll", "Zs"], max_codepoint=0x52F)))
def test_normalization_ignores_case_and_unicode_composition(text):
    assert (
        normalize_text(text)
        == normalize_text(text.upper())
        == normalize_text(unicodedata.normalize("NFD", text))
    )
