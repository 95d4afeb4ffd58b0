"""Tests of decoding markup, escape sequences and base64, and of mapping spans back to the original text."""

import base64
import html
import json
import quopri
import random
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow.core.errors import UnknowError
from unknow.identity.target import Target
from unknow.identity.verbatim import compute_ngram_hashes, encode_fingerprints
from unknow.leaks.detector import Detector
from unknow.text.decoding import MAX_ENCODING_DEPTH, iter_decoded_texts
from unknow.text.normalization import normalize_text

DETECTOR = Detector([Target(name="Mara Vöss"), Target(name="Noah")])
ENCODERS = [
    lambda text: quote(text, safe=""),
    lambda text: "".join(f"&#{ord(c)};" for c in text),
    html.escape,
    json.dumps,
    lambda text: base64.b64encode(text.encode()).decode(),
    lambda text: base64.urlsafe_b64encode(text.encode()).decode().rstrip("="),
    lambda text: base64.encodebytes(text.encode()).decode(),
]


def find_encoded_names(text):
    """Return the substrings of `text` that decode to a target's name."""
    spans = [
        variant.get_original_span(leak.start, leak.end)
        for variant in iter_decoded_texts(text)
        for leak in DETECTOR.find(variant.text)
    ]
    return {text[start:end] for start, end in spans}


@pytest.mark.parametrize(
    "encoded",
    [
        'Ma</b><i class="x">ra V<!-- x -->öss',
        "Mara](https://example.org/a) Voss",
        "No**ah",
        "Mara\x1b[1m Voss",
        "Mara%20V%C3%B6ss",
        "Mara%252520V%F6ss",
        "Mara&amp;nbsp;V&ouml;ss",
        "Mara\\\\nV\\u00f6ss",
        "Mara V\\xc3\\xb6ss",
        "Mara&lt;br&gt;Voss",
        quopri.encodestring("Mara Vöss".encode()).decode(),
        base64.b64encode(b"xxMara Voss").decode(),
        base64.b64encode("Mara Voss".encode("utf-16")).decode(),
    ],
)
def test_encoded_name_is_decoded_and_mapped_to_original_span(encoded):
    assert find_encoded_names(f"See {encoded} today.") == {encoded}


def test_plain_text_has_no_decoded_variants():
    assert not list(iter_decoded_texts("Internationalisation costs 5% & McDonald's says 1 < 2, a=b."))


def test_longer_name_in_base64_does_not_match():
    assert not find_encoded_names(base64.b64encode(b"Tamara Vossen lives here").decode())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(ENCODERS), min_size=1, max_size=4))
def test_name_is_found_in_nested_encodings(encoders):
    text = "Ask <b>Ma</b>ra Vöss, please."
    for encode in encoders:
        text = encode(text)
    assert find_encoded_names(text)


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 200), st.integers(0, 200), st.sampled_from(["", "a", "id_", "ab", "x.org/file/"]))
def test_name_is_found_at_any_offset_in_base64_binary_data(before, after, prefix):
    noise = random.Random(before * 1000 + after).randbytes
    assert find_encoded_names(prefix + base64.b64encode(noise(before) + b"Mara Voss" + noise(after)).decode())


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"%&\\<>=;#ux\n*\ud800é", "25", "amp;", "d83d", "TWFyYSBW", "<b>", "C3"])))
def test_original_spans_are_within_text_bounds(parts):
    text = "".join(parts)
    for variant in iter_decoded_texts(text):
        for offset in range(len(variant.text)):
            start, end = variant.get_original_span(offset, offset + 1)
            assert 0 <= start < end <= len(text)


def test_exceeding_max_encoding_depth_raises():
    data = b"Mara Voss"
    for _ in range(MAX_ENCODING_DEPTH + 1):
        data = base64.b64encode(data)
    with pytest.raises(UnknowError, match="layers"):
        list(iter_decoded_texts(data.decode()))


def test_fingerprints_match_passage_without_a_name():
    passage = "She sold the bakery on Storgata after the second flood of that winter."
    fingerprints = encode_fingerprints(compute_ngram_hashes(normalize_text(passage).split()))
    other = Target(name="Mara Voss", fingerprints=encode_fingerprints(compute_ngram_hashes(list("abcdefgh"))))
    assert other.fingerprints == "ah0206dh"  # Exported files depend on this hash.
    detector = Detector(
        [Target(name="Jon Berg"), other.merge(Target(name="Mara Voss", fingerprints=fingerprints))]
    )
    (leak,) = detector.find(f"1. {passage.upper()} Next.")
    assert (leak.target, leak.kind, leak.start, leak.end) == ("Mara Voss", "text", 3, 2 + len(passage))
    assert detector.find("a b c d e f g h")
    assert not detector.find("She sold the bakery on Storgata after Easter, and then left.")
