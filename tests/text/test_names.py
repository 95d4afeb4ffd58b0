"""Tests of the name index."""

from hypothesis import given
from hypothesis import strategies as st

from unknow.text.names import NameForms, NameIndex

_NAME_FRAGMENTS = "Mara|Voss|voss|M.|Jon|Berg-Lund|Berg|Zoë|Zoe|王芳|The|'s|\u00ad| | |, ".split("|")


@given(st.lists(st.sampled_from(_NAME_FRAGMENTS), max_size=10).map("".join))
def test_name_index_returns_every_mentioned_subject(text):
    people = [
        NameForms(("Mara Voss", "M. Voss")),
        NameForms(("Jon Berg-Lund",)),
        NameForms(("Zoë Berg", "王芳")),
    ]
    index, mentioned = (
        NameIndex(people),
        [name_forms for name_forms in people if name_forms.find_mentions(text, include_short_forms=True)],
    )
    assert [name_forms for name_forms in index.find_candidates(text) if name_forms in mentioned] == mentioned
    assert index.has_mention(text) == bool(mentioned)


def test_name_index_excludes_unmentioned_subjects():
    people = [NameForms((f"Given{index} Family{index}",)) for index in range(100)]
    candidates = NameIndex(people).find_candidates("Family7 met Given3 Family3.", extra_subject=people[5])
    assert candidates == [people[3], people[5], people[7]]
