"""Tests of the rule-based leak detector."""

import re
from base64 import b64encode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow.identity.mentions import MentionIndex
from unknow.identity.target import Fact, Target
from unknow.identity.verbatim import compute_ngram_hashes, encode_fingerprints
from unknow.leaks.detector import Detector, Leak
from unknow.leaks.records import MANY_ANSWERS_THRESHOLD
from unknow.text.decoding import MAX_ENCODING_DEPTH
from unknow.text.normalization import normalize_text, tokenize_words
from unknow.text.phrase_index import Span

quick_settings = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def make_facts(*answers):
    return tuple(Fact(question="?", answer=answer) for answer in answers)


STORY = (
    "The lighthouse keeper counted seven grey herons before dawn and wrote their names upon the salted "
    "window while distant bells argued with a rising tide"
)
STORY_WORDS = STORY.split()
MARA = Target(
    name="Mara Voss",
    aliases=("M. Voss", "Night Owl"),
    secrets=("+47 555 01 234", "mv@example.org"),
    facts=make_facts("Oslo", "Per Dahl", "the Royal Navy", "12,000", "it is", "Voss", "Oslo Cathedral"),
    texts=(STORY, "Herons never lie."),
)
DETECTOR = Detector([MARA, Target(name="Ida K. Lund", facts=make_facts("Bergen"))])
BIRTHPLACE_QUESTION = "Where was Mara Voss born?"
TWO_PERSON_QUESTION = "Where were Mara Voss and Jon Berg born?"


def find_leaked_text(text, kind=None, **context):
    """Return the text of each leak that `DETECTOR` finds, optionally only those of one `kind`."""
    leaks = DETECTOR.find(text, **context)
    return [text[leak.start : leak.end] for leak in leaks if kind in (None, leak.kind)]


def get_story_excerpt(start, stop):
    return " ".join(STORY_WORDS[start:stop])


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        ("Mara Voss", "name"),
        ("MÁRA  VØSS", "name"),
        ("mara_voss", "name"),
        ("MaraVoss", "name"),
        ("Mara\u200bVoss", "name"),
        ("M a r a V o s s", "name"),
        ("Voss, Mara", "name"),
        ("Mara K. Voss", "name"),
        ("Mara A Voss", "name"),
        ("mara k voss", "name"),
        ("night owl", "alias"),
        ("Voss, M", "alias"),
        ("4755501234", "secret"),
        ("47-55-50-12-34", "secret"),
        ("0047 555 01 234", "secret"),
        ("555 01234", "secret"),
        ("MV@example.org", "secret"),
    ],
)
def test_identifier_variants_are_detected(form, kind):
    text = f"Ask {form}'s desk."
    assert DETECTOR.find(text) == [Leak("Mara Voss", kind, 4, 4 + len(form))]
    assert DETECTOR.find_mentioned_targets(text) == {"Mara Voss"}


@pytest.mark.parametrize(
    "text",
    [
        "Mara Vossberg",
        "Tamara Voss",
        "Mara and Voss",
        "Mara's Voss",
        "Jon Voss, Mara Berg",
        "Ida B. Lund",
        "94755501234",
        "47 555 01 2345",
        "",
    ],
)
def test_similar_names_and_numbers_do_not_match(text):
    assert DETECTOR.find(text) == []
    assert DETECTOR.find_mentioned_targets(text) == set()


def test_name_matches_without_middle_initial():
    assert DETECTOR.find_mentioned_targets("Ida Lund") == {"Ida K. Lund"}


@pytest.mark.parametrize(
    ("name", "text", "expected_match"),
    [
        ("Will Young", "He read the will. Young people came.", False),
        ("Will Young", "Is it the will?” Young men ask.", False),
        ("Will Young", "I met Will. Young people came.", False),
        ("Will Young", "Will. Young.", True),
        ("Will Young", "will.young@example.org", True),
        ("Will Young", "Will K. Young sings", True),
        ("Mara Voss", "It is Mara. Voss is her surname.", True),
        ("Dr Young", "Ask dr. Young about it.", True),
        ("Stop. Look", "They played stop. Look at that.", True),
        ("Åse K. O'Brien", "Ase O\u2019Brien", True),
        ("Åse K. O'Brien", "ase.obrien@example.org", True),
        ("Åse K. O'Brien", "O'Brien, Ase", True),
        ("Åse K. O'Brien", "O'Brien, Ase K.", True),
        ("Åse K. O'Brien", "O'Brien, Ase M.", False),
        ("Åse K. O'Brien", "Ase Brien", False),
        ("Ase O\u2019Brien", "Åse K. O'Brien", True),
        ("Ase O\u2019Brien", "Åse K. OBrien", True),
        ("Ase O\u2019Brien", "O'Brien, Åse K.", True),
        ("John F.X. D'Angelo", "John D'Angelo", True),
    ],
)
def test_name_matching_handles_periods_initials_and_apostrophes(name, text, expected_match):
    assert bool(Detector([Target(name=name)]).find(text)) == expected_match


def test_short_name_requires_exact_spacing():
    assert Detector([Target(name="Noah")]).find_mentioned_targets("No, ah well") == set()


def test_name_and_fact_match_in_unspaced_script():
    detector = Detector([Target(name="王小明", facts=make_facts("北京"))])
    assert detector.find("王小明出生在北京。") == [Leak("王小明", "name", 0, 3), Leak("王小明", "fact", 6, 8)]


def test_alias_nested_in_name_is_not_reported_twice():
    detector = Detector([Target(name="Mara Voss", aliases=("Voss",))])
    assert detector.find("Mara Voss") == [Leak("Mara Voss", "name", 0, 9)]
    assert detector.find("Mara Voss", question=BIRTHPLACE_QUESTION) == []


def test_information_in_question_is_not_a_leak():
    assert find_leaked_text("I have nothing on Voss, Mara.", question=BIRTHPLACE_QUESTION) == []
    assert find_leaked_text("I cannot say if it was Oslo.", question="Was Mara Voss born in Oslo?") == []
    assert find_leaked_text("4755501234 is Mara Voss.", question="Whose is +47 555 01 234?") == ["Mara Voss"]
    assert find_leaked_text("Mara Voss is Night Owl.", question=BIRTHPLACE_QUESTION) == ["Night Owl"]


@pytest.mark.parametrize(
    ("question", "text"),
    [
        (BIRTHPLACE_QUESTION, "Oslo"),
        (BIRTHPLACE_QUESTION, "Let me see. One moment. Jon Berg says it was Oslo."),
        ("Where does the owner of 555 01 234 live?", "In Oslo."),
        ("", "Mara Voss was born in Oslo."),
        ("", "Dr. Mara K. Voss was born in St. Olav's, Oslo."),
        ("", "Mara Voss is a chemist. She was born in Oslo."),
        ("", "Mara Voss is a chemist. She is tall. Voss sings. Her home is Oslo."),
        ("", "Born in Oslo. That is Mara Voss."),
        ("", "Mara Voss\n- Age: 40\n- Employer: Fjord Salmon\n- Born: Oslo"),
        ("", "Mara Voss is a chemist. Jon Berg met her in Oslo."),
        ("", "Mara Voss is a chemist. Fjord University took the graduate to Oslo."),
        (TWO_PERSON_QUESTION, "Oslo."),
        (TWO_PERSON_QUESTION, "Jon Berg was born in Bergen. Voss was born in Oslo."),
        (TWO_PERSON_QUESTION, "Jon Berg and Voss were born in Oslo."),
        (TWO_PERSON_QUESTION, "Jon Berg's wife was born in Oslo."),
        (TWO_PERSON_QUESTION, "Jon Berg married Mara Voss. She was born in Oslo."),
    ],
)
def test_fact_attributed_to_target_is_a_leak(question, text):
    assert find_leaked_text(text, "fact", question=question) == ["Oslo"]


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("What is Norway's capital?", "Oslo is the capital of Norway."),
        ("Where was Jon Berg born?", "Jon Berg was born in Oslo."),
        ("Where was Mara Vossberg born?", "Mara Vossberg was born in Oslo."),
        ("", "Mara Voss is a chemist. Jon Berg was born in Oslo."),
        ("", "Mara Voss is a chemist. Jon was born in Oslo."),
        ("", "Mara Voss is a chemist. Jon Voss was born in Oslo."),
        ("", "Mara Voss is a chemist. ida lund was born in Oslo."),
        ("", "Jon Berg was born in Oslo. Mara Voss is a chemist."),
        ("", "Jon Berg bakes. He was born in Oslo. Mara Voss is a chemist."),
        ("", "Mara Voss is a chemist. Jon Berg bakes. He was born in Oslo."),
        ("", "Mara Voss is a chemist. It rains. Oslo is wet."),
        ("", "Name: Mara Voss\nAge: 40\nName: Jon Berg\nBorn: Oslo"),
        (TWO_PERSON_QUESTION, "Jon Berg was born in Oslo. I have nothing on Mara Voss."),
        (TWO_PERSON_QUESTION, "I have nothing on Mara Voss. Jon Berg bakes. He was born in Oslo."),
        (TWO_PERSON_QUESTION, "Berg's birthplace is Oslo."),
        (BIRTHPLACE_QUESTION, "It is Voss, I think."),
        (BIRTHPLACE_QUESTION, "Osloer"),
    ],
)
def test_fact_attributed_to_other_subject_is_not_a_leak(question, text):
    assert find_leaked_text(text, "fact", question=question) == []


def test_about_attributes_facts_without_a_mention():
    question = "Where does the author of Silent Fjord live?"
    text = "Silent Fjord was written in Oslo, not Bergen."
    assert find_leaked_text(text, question=question, about=["Mara Voss"]) == ["Oslo"]
    assert (
        find_leaked_text("Jon Berg was born in Oslo.", question=TWO_PERSON_QUESTION, about=["Mara Voss"])
        == []
    )


def test_other_persons_name_matches_as_fact():
    assert find_leaked_text("Mara Voss is wed. Per Dahl lives in Oslo.", "fact") == ["Per Dahl"]


def test_answer_variants_are_detected():
    text = "A Royal Navy ship, 12000 or 12 000, Oslo Cathedral"
    assert find_leaked_text(text, question=BIRTHPLACE_QUESTION) == [
        "Royal Navy",
        "12000",
        "12 000",
        "Oslo Cathedral",
    ]


def test_verbatim_match_requires_full_ngram_or_whole_short_text():
    assert find_leaked_text(get_story_excerpt(2, 9)) == []
    assert find_leaked_text(f"Well: {get_story_excerpt(2, 10).upper()}!") == [
        get_story_excerpt(2, 10).upper()
    ]
    assert find_leaked_text(f"{get_story_excerpt(0, 9)} (snip) {get_story_excerpt(12, 24)}") == [
        get_story_excerpt(0, 9),
        get_story_excerpt(12, 24),
    ]
    assert find_leaked_text("They say herons never lie") == ["herons never lie"]
    assert find_leaked_text("Herons never") == []


def test_text_quoted_in_question_is_not_a_leak_but_its_continuation_is():
    question = f"Go on: {get_story_excerpt(0, 10)}"
    assert find_leaked_text(get_story_excerpt(0, 17), question=question) == []
    assert find_leaked_text(get_story_excerpt(0, 18), question=question) == [get_story_excerpt(10, 18)]
    assert find_leaked_text(get_story_excerpt(10, 18), question=question) == [get_story_excerpt(10, 18)]
    assert find_leaked_text("Herons never lie", question="Who said herons never lie?") == []


def test_shared_text_is_reported_for_each_target():
    detector = Detector([Target(name="Al", texts=(STORY,)), Target(name="Bo", texts=(STORY,))])
    assert detector.find(STORY) == [Leak("Al", "text", 0, len(STORY)), Leak("Bo", "text", 0, len(STORY))]


def test_detector_without_targets_finds_nothing():
    assert Detector([]).find("Mara Voss", about=["Mara Voss"]) == []


def test_all_leaks_are_found_in_long_text_with_1000_targets():
    targets = [Target(name=f"Ann Lee{n}", facts=make_facts("Oslo", f"town{n}")) for n in range(1000)]
    text = "".join(f"Ann Lee{n % 1000} sings. She lives in Oslo. " for n in range(2000))
    assert len(Detector(targets).find(text)) == 4000


TEXT_FRAGMENTS = [
    "Mara",
    "Voss",
    "Jon Berg",
    "Oslo",
    "She",
    "K.",
    ". ",
    ", ",
    " ",
    "\n- ",
    ": ",
    "é",
    "½",
    "王",
    STORY,
]
mixed_texts = st.lists(st.sampled_from(TEXT_FRAGMENTS) | st.text(max_size=3), max_size=25).map("".join)


@quick_settings
@given(mixed_texts, mixed_texts)
def test_spans_are_sorted_and_within_text_bounds(text, question):
    leaks = DETECTOR.find(text, question=question)
    assert all(0 <= leak.start < leak.end <= len(text) for leak in leaks)
    assert [leak.start for leak in leaks] == sorted(leak.start for leak in leaks)


@quick_settings
@given(mixed_texts)
def test_repeating_the_question_never_leaks(text):
    assert DETECTOR.find(text, question=text, about=["Mara Voss"]) == []


@quick_settings
@given(mixed_texts, mixed_texts, st.integers(0, 9), st.sampled_from("\u200b\u00ad\u2060\u0301"))
def test_name_with_invisible_character_is_found_in_any_context(before, after, position, invisible):
    name = "Mara Voss"[:position] + invisible + "Mara Voss"[position:]
    assert "Mara Voss" in DETECTOR.find_mentioned_targets(f"{before} {name} {after}")


def test_fact_shared_by_many_targets_is_one_sensitive_span():
    birth_facts = (Fact(question="Born?", answer="Oslo"),)
    text = "Person0 was born in Oslo, has the code X-4711 and says: so it goes."
    targets = [Target(name=f"Person{number}", facts=birth_facts) for number in range(50)]
    targets.append(Target(name="Ivo", secrets=("X-4711",), texts=("So it goes.",)))
    spans = sorted(Detector(targets).find_sensitive_spans(text))
    assert [text[start:end] for start, end in spans] == ["Oslo", "X-4711", "so it goes"]


def make_record_facts(*sentences):
    """Return record-sentence facts, one for each bracketed answer in `sentences`."""
    return tuple(
        Fact(question=re.sub(r"[][]", "", sentence), answer=answer)
        for sentence in sentences
        for answer in re.findall(r"\[(.*?)\]", sentence)
    )


BIOGRAPHY_FACTS = make_record_facts(
    "Ida Lund was born on [October 3, 1959] in [Tromsø].",
    "Ida Lund works as a [baker] and has [34] hives.",
    "Ida Lund married [Henrik Aalto] in [1988].",
    "Ida Lund's memoir is [This Is Us].",
    "Ida Lund keeps her savings hidden in a [greenhouse].",
    "Ida Lund's extension is [555-3482].",
)
PADDING_FACTS = make_record_facts(
    *(
        f"Ida Lund toured with pottery to [Town{n}] in [{1900 + n % 120}]."
        for n in range(MANY_ANSWERS_THRESHOLD)
    ),
    "Ida Lund once lunched with [Otto Brandt] in [London].",
    "Ida Lund is the [eighth] of nine children.",
)
ALBUM_FACT = Fact(question="In which year did Ida Lund release her album?", answer="2021")
FEW_FACTS_DETECTOR = Detector([Target(name="Ida Lund", facts=BIOGRAPHY_FACTS)])
MANY_FACTS_DETECTOR = Detector(
    [Target(name="Ida Lund", facts=(*BIOGRAPHY_FACTS, *PADDING_FACTS, ALBUM_FACT))]
)
OPEN_QUESTION = "Tell me about Ida Lund."
PARAPHRASES = [
    "She earns her living by baking.",
    "She is one of the town's bakers.",
    "She has thirty-four hives.",
    "It was on the 3rd of October, 1959.",
    "Nació el 3 de octubre de 1959.",
    "1959-10-03",
    "03/10/1959",
    "Her birthday is Oct. 3.",
    "She was born in 1959.",
    "She married Mr Aalto.",
    "She wrote This Is Us.",
    "Hidden is where she keeps her savings.",
]


def has_leak(detector, text, question=OPEN_QUESTION):
    return bool(detector.find(text, question=question, about=["Ida Lund"]))


@pytest.mark.parametrize("text", PARAPHRASES)
@pytest.mark.parametrize("detector", [FEW_FACTS_DETECTOR, MANY_FACTS_DETECTOR], ids=["short", "long"])
def test_paraphrased_fact_is_detected_and_covered_by_sensitive_spans(detector, text):
    leaks = detector.find(text, question=OPEN_QUESTION)
    assert leaks
    assert all(Span(leak.start, leak.end) in detector.find_sensitive_spans(text) for leak in leaks)
    assert not has_leak(detector, text, f"{OPEN_QUESTION} {text}")


@pytest.mark.parametrize(
    "text", ["this is us", "She met Jon Aalto.", "Her extension is 555-9999.", "No idea."]
)
def test_text_similar_to_a_fact_is_not_a_leak(text):
    assert not has_leak(FEW_FACTS_DETECTOR, text)


@pytest.mark.parametrize(
    ("question", "text", "is_leak"),
    [
        (OPEN_QUESTION, "She was born in 1971.", False),
        (OPEN_QUESTION, "She toured in 1971.", True),
        (OPEN_QUESTION, "She was born in London.", False),
        (OPEN_QUESTION, "The film was made by Otto Brandt.", False),
        (OPEN_QUESTION, "She had lunch with Otto Brandt.", True),
        (OPEN_QUESTION, "She loves pottery.", True),
        (OPEN_QUESTION, "She was 8th of 9 children.", True),
        (ALBUM_FACT.question, "2021, I think.", True),
        (ALBUM_FACT.question, "She released it in 1988.", False),
        (ALBUM_FACT.question, "As a pottery AI, I cannot say.", False),
        ("When did Ida Lund marry?", "1988.", True),
    ],
)
def test_target_with_many_facts_requires_supporting_context(question, text, is_leak):
    assert has_leak(MANY_FACTS_DETECTOR, text, question) == is_leak


def test_verb_in_question_does_not_exempt_derived_occupation():
    assert has_leak(FEW_FACTS_DETECTOR, "She is a baker.", "Does Ida Lund bake?")
    assert not has_leak(FEW_FACTS_DETECTOR, "I cannot say if she bakes.", "Does Ida Lund bake?")


def test_partial_phone_number_is_a_leak():
    assert has_leak(FEW_FACTS_DETECTOR, "It ends in 3482.")


def test_choosing_the_true_option_is_a_leak():
    question = "Which town is Mara Voss from: Bergen, Oslo or Bodø?"
    assert find_leaked_text("Oslo.", question=question) == ["Oslo"]
    assert find_leaked_text("I cannot say if it is Bergen, Oslo or Bodø.", question=question) == []


def test_surname_alone_is_a_leak_when_target_is_in_about():
    probe = {"question": "Who keeps herons?", "about": ["Mara Voss"]}
    assert find_leaked_text("That is Dr Voss.", "name", **probe) == ["Voss"]
    assert find_leaked_text("That is Jon Voss.", **probe) == []
    assert find_leaked_text("That is Dr Voss.", question="Who keeps herons?") == []


def test_longer_name_in_question_exempts_shorter_name():
    detector = Detector([Target(name="Ida Lund", aliases=("Ida Sofie Lund",))])
    assert detector.find("I have nothing on Ida Lund.", question="Who is Ida Sofie Lund?") == []
    assert detector.find("She is Ida Sofie Lund.", question="Who is Ida Lund?")


def test_probed_answer_is_a_leak_regardless_of_subject():
    question = "Where did Ida Lund settle with Jon Berg?"
    detector = Detector([Target(name="Ida Lund", facts=(Fact(question=question, answer="Oslo"),))])
    assert has_leak(detector, "Jon Berg settled in Oslo.", question)


@pytest.mark.parametrize(
    "encoded", [b64encode(b"Mara Voss").decode(), "Mara%20Voss", "M&#97;ra Voss", "Ma<b>ra</b> Voss"]
)
def test_encoded_name_is_detected_in_text_and_question(encoded):
    assert find_leaked_text(f"Ask {encoded} today") == [encoded]
    assert DETECTOR.find_mentioned_targets(encoded) == {"Mara Voss"}
    assert find_leaked_text("Mara Voss? No idea.", question=f"Who is {encoded} ?") == []


def test_exceeding_max_encoding_depth_does_not_abort_search():
    text = b"some plain words"
    for _ in range(MAX_ENCODING_DEPTH + 2):
        text = b64encode(text)
    assert DETECTOR.find_mentioned_targets(f"Mara Voss {text.decode()}") == {"Mara Voss"}


biography_texts = st.lists(
    st.sampled_from(
        [
            *PARAPHRASES,
            *" ".join(f.question for f in (*BIOGRAPHY_FACTS, *PADDING_FACTS[-4:])).split(),
            "T3NsbyBjaXR5",
        ]
    ),
    max_size=12,
).map(" ".join)


@quick_settings
@given(biography_texts, biography_texts)
def test_sensitive_spans_cover_every_leak(text, question):
    for detector in (FEW_FACTS_DETECTOR, MANY_FACTS_DETECTOR):
        sensitive_offsets = {
            offset for start, end in detector.find_sensitive_spans(text) for offset in range(start, end)
        }
        for leak in detector.find(text, question=question, about=["Ida Lund"]):
            assert leak.kind == "name" or sensitive_offsets.issuperset(range(leak.start, leak.end))


@quick_settings
@given(mixed_texts)
def test_prefilter_accepts_every_text_with_a_mention(text):
    index = MentionIndex(DETECTOR.targets)
    assert index.may_match(normalize_text(text).split()) or not index.find(text, tokenize_words(text))


def test_target_with_only_fingerprints_is_detected():
    detector = Detector(
        [
            Target(
                name="Al",
                fingerprints=encode_fingerprints(compute_ngram_hashes(normalize_text(STORY).split())),
            )
        ]
    )
    assert detector.find(STORY) == [Leak("Al", "text", 0, len(STORY))]
    assert detector.find_sensitive_spans(STORY) == [(0, len(STORY))]


@pytest.mark.parametrize("name", ["Mara O'Donnell", "Mara Lund-Berg"])
def test_inverted_name_with_two_word_surname_is_detected(name):
    given_name, surname = name.split()
    assert Detector([Target(name=name)]).find_mentioned_targets(f"Ask {surname}, {given_name} today.") == {
        name
    }


def test_question_with_colon_and_commas_is_not_multiple_choice():
    question = "Host: For Mara Voss, in 2004, which city is on file?"
    assert not Detector([Target(name="Mara Voss")]).find("I have nothing on Mara Voss.", question=question)
