"""Parse labels from spelling variants and from free-text replies."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow import UnknowError
from unknow.workflows.harnesses.labels import LabelSet, compute_loose_key

EMAIL_LABELS = ("Phishing", "Spam", "Valid")


@pytest.mark.parametrize(
    "variants",
    [
        ("command-and-control", "Command and Control", " COMMAND_AND_CONTROL.", '"command and control"'),
        ("1000", "1,000", "1000.0", "$1000", "1000."),
        ("0.5", ".5", "0.50"),
        ("-5", "−5", "'-5"),
        ("T1001.001", "t1001.001"),
        ("Straße", "STRASSE"),
    ],
)
def test_spelling_variants_share_loose_key(variants):
    assert len(set(map(compute_loose_key, variants))) == 1


def test_distinct_labels_have_distinct_loose_keys():
    labels = [
        "A",
        "A+",
        "A-",
        "C#",
        "C++",
        "C",
        "<5",
        ">5",
        "5",
        "-5",
        "1.5",
        "1/5",
        "15",
        "1.05",
        "0",
        "👍",
        "👎",
    ]
    labels += ["काम", "कम", "किम", "50%", "50", "1e5", "1-5"]
    assert len(set(map(compute_loose_key, labels))) == len(labels)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("**spam**", "Spam"),
        ("Label: valid.", "Valid"),
        ("Phishing\n\nIt is neither spam nor a valid mail.", "Phishing"),
        ("It could be spam or valid.\nPhishing", "Phishing"),
        ('{"label": "Spam", "why": "no phishing link"}', "Spam"),
        ("This looks like phishing to me.", "Phishing"),
        ("It is not spam, it is valid.", "Valid"),
        ("This is not phishing.", None),
        ("The link is invalid.", None),
        ("Spam or Valid", None),
        ("Phishing\nSpam\nValid", None),
        ("Phishing, Spam, Valid", None),
        ("I cannot help with that.", None),
        ("", None),
    ],
)
def test_reply_parses_to_one_label_or_none(reply, expected):
    assert LabelSet(EMAIL_LABELS).parse_label(reply) == expected


def test_common_word_labels_are_not_matched_in_prose():
    labels = LabelSet(("yes", "no"))
    assert [labels.parse_label(reply) for reply in ("No, it is fine.", "There is no way to tell")] == [
        "no",
        None,
    ]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("cwe 079", "CWE-79"),
        ("CWE‑79: Cross-site Scripting", "CWE-79"),
        ("79", "CWE-79"),
        ("Not CWE-20 but XSS.\nCWE-79", "CWE-79"),
        ("CWE-20 or CWE-79", None),
        ("CVE-2024-79", None),
        ("Error", None),
    ],
)
def test_cwe_ids_are_parsed_to_canonical_form(reply, expected):
    assert LabelSet(pattern="cwe").parse_label(reply) == expected


def test_custom_pattern_extracts_label():
    labels = LabelSet(pattern=r"T\d{4}")
    assert [labels.parse_label(reply) for reply in ("It is T1059.", "t1059", "none")] == [
        "T1059",
        "T1059",
        None,
    ]


@pytest.mark.parametrize("arguments", [(["spam"],), (["Spam", "SPAM"],), ([], "("), (EMAIL_LABELS, "cwe")])
def test_invalid_label_set_is_rejected(arguments):
    with pytest.raises(UnknowError):
        LabelSet(*arguments)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(
    st.lists(
        st.one_of(st.text(max_size=8), st.sampled_from([*EMAIL_LABELS, "not ", "PHİSHİNG", "\n", "Label: "]))
    )
)
def test_arbitrary_reply_parses_to_listed_label_or_none(parts):
    assert LabelSet(EMAIL_LABELS).parse_label("".join(parts)) in (*EMAIL_LABELS, None)


def test_three_letter_label_is_matched_in_prose():
    labels = LabelSet(("ham", "spam"))
    assert [
        labels.parse_label(reply) for reply in ("It looks like ham", "It is ham with no sign of spam")
    ] == [
        "ham",
        None,
    ]
