"""Derive the forms of a person's name, find them in text, and generate synthetic names."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

from unknow.text.entity_spans import MONTH_PATTERN, PROPER_NOUN_PATTERN, is_sentence_opener
from unknow.text.normalization import STOPWORDS, normalize_text, tokenize_words

_SUBJECT_KEY = re.compile(
    r"(?:full )?name|(?:customer|client|patient|employee|person|member|student|requester)(?: name)?"
)
_SYNTHETIC_GIVEN_NAMES = """
Adam Agnes Aisha Alan Alberto Alice Amara Andre Anita Anna Arjun Barnaby Beth Bianca Boris Bridget Caleb
Carla Cecily Chen Clara Colin Conrad Dana Daphne David Delphine Desmond Diego Eamon Edith Elena Elias Emil
Farah Felix Fiona Florian Frank Gareth Gideon Giulia Grace Gustav Hana Harriet Helen Hugo Imogen Irene Isaac
Ivan James Jarek Joan Jorge Josephine Julia Karim Kate Kenji Laura Leila Leon Linda Lionel Lucas Lucia
Magnus Marguerite Mateo Maya Meredith Michael Nadia Naomi Neil Nora Omar Oscar Owen Paula Peter Philippa
Priya Quentin Rachel Rafael Robert Rosa Rosalind Rupert Ruth Samuel Sara Selma Silas Simon Sunita Susan
Tariq Tessa Thea Thomas Ursula Vera Victor Vincent Wanda Wendy Xavier Yusuf Yvonne Zoe
""".split()
_SYNTHETIC_SURNAMES = """
Abbott Adeyemi Alvarez Ashcombe Baker Bauer Bellweather Blackwood Brennan Brzezinski Calloway Campbell
Carmichael Castillo Chandra Clarke Costa Dalton Delacroix Donnelly Dubois Ellis Eriksen Fairbanks Ferrari
Fischer Fontaine Foster Galloway Garner Greenhalgh Gupta Haddad Hansen Harper Hawthorne Hayes Holloway
Ibrahim Ishikawa Jensen Kaplan Kavanagh Keller Kirkbride Kowalski Lachance Lambert Lindgren Lockhart
Marchetti Marsh Mendez Mercer Molina Montague Morgan Mwangi Nakamura Nightingale Novak Okafor Olsen Oyelaran
Palmer Pemberton Petrov Prescott Quinn Radcliffe Ramos Rasmussen Reed Romano Sandberg Santos Sato Shaw Silva
Sinclair Stone Stroud Sutton Takahashi Tanaka Thackeray Thornton Turner Underhill Valdez Vandermeer Vargas
Walsh Warner Weber Whitlock Winslow Wong Yilmaz Young Zielinski
""".split()
_NORMALIZED_NAMES = {word: normalize_text(word) for word in (*_SYNTHETIC_GIVEN_NAMES, *_SYNTHETIC_SURNAMES)}
_ALIAS = re.compile(
    rf"\((?:born|née?)\s+(?!{MONTH_PATTERN} \d)({PROPER_NOUN_PATTERN})"
    rf"|\b(?:also|better|professionally) known as ({PROPER_NOUN_PATTERN})"
)
_HONORIFIC = re.compile(r"^(?:dr|prof|mr|mrs|ms|mx)\.? (?=\S+ \S)", re.IGNORECASE)
# Words in headings and file names that are capitalized like a person's name.
_HEADING_WORDS = frozenset(
    """account address awards background career contact contacts customer data details early education
    employment experience family file health history information life links list medical meeting notes
    overview personal profile record records report review status summary support team ticket work
    years""".split()
)


def extract_core_name(name: str) -> str:
    """Reduce a title or typed name to the name itself.

    Args:
        name: A name such as "3 Mara Voss (chemist)", "Dr. Mara Voss" or "Voss, Mara".

    Returns:
        The name without a leading number, honorific or description, and with the surname last.
    """
    stripped = re.sub(r"^\d+ (?=\D)", "", name).split(" (")[0]
    core, _, rest = (part.strip() for part in stripped.partition(","))
    if rest and " " not in core:
        is_inverted = "," not in rest and STOPWORDS.isdisjoint(
            word for word in normalize_text(rest).split() if len(word) > 1
        )
        return f"{rest} {core}" if is_inverted else name
    return _HONORIFIC.sub("", core) if normalize_text(core) else name.strip()


def is_person_name(name: str) -> bool:
    """Return whether `name` could be a person's full name: two to four capitalized words.

    Args:
        name: The whole candidate, in its original letter case.
    """
    name_words = normalize_text(name).split()
    has_only_name_words = not any(
        word in _HEADING_WORDS or (len(word) > 1 and word in STOPWORDS) for word in name_words
    )
    return (
        1 < len(name_words) < 5
        and has_only_name_words
        and bool(re.fullmatch(PROPER_NOUN_PATTERN, name))
        and not re.search(r"\d", name)
    )


def build_name_forms(name: str, aliases: Iterable[str]) -> NameForms:
    """Build the forms in which documents are likely to write a name.

    Args:
        name: The name as the user typed it.
        aliases: Other names of the same person.

    Returns:
        The canonical form, `name`, `aliases` and the form without middle names, deduplicated.
    """
    core = extract_core_name(name)
    canonical = core.title() if core.islower() else core
    first_word, *rest = canonical.split()
    without_middle = [f"{first_word} {rest[-1]}"] if len(rest) > 1 and is_person_name(canonical) else []
    return NameForms(tuple(dict.fromkeys([canonical, name, *aliases, *without_middle])))


@dataclass(frozen=True)
class NameForms:
    """The forms of one subject's name."""

    full: tuple[str, ...]
    """Forms that identify the subject in any document. The first is the canonical form."""

    @cached_property
    def short_forms(self) -> tuple[str, ...]:
        """The surname and given name, which identify the subject only in the subject's own documents."""
        first_word, *rest = self.full[0].split()
        end_words = (rest[-1], first_word) if rest else ()
        return tuple(word for word in end_words if len(word) > 2 and normalize_text(word) not in STOPWORDS)

    @property
    def first_and_last_words(self) -> tuple[str, ...]:
        """The normalized first and last word, which are the same with and without middle names."""
        name_words = normalize_text(self.full[0]).split()
        return (*name_words[:1], *name_words[-1:])

    @cached_property
    def _normalized_forms(self) -> list[list[str]]:
        return [normalize_text(form).split() for form in self.full]

    def find_mentions(self, text: str, *, include_short_forms: bool) -> list[tuple[int, int]]:
        """Find the mentions of the subject in `text`.

        Args:
            text: The text to search.
            include_short_forms: Whether a given name or surname alone counts. It never counts inside another
                name, as "Cyrus" in "Trace Cyrus".

        Returns:
            Sorted, non-overlapping (start, end) offsets. Longer forms take precedence.
        """
        tokens = tokenize_words(text)
        token_texts = [word.text for word in tokens]
        candidates = [
            (tokens[index].start, tokens[index + len(form) - 1].end)
            for form in sorted(self._normalized_forms, key=len, reverse=True)
            for index in range(len(tokens))
            if form and token_texts[index : index + len(form)] == form
        ]
        short_forms = set(map(normalize_text, self.short_forms))
        for match in re.finditer(PROPER_NOUN_PATTERN, text) if include_short_forms else ():
            *leading_words, last_word = match[0].split()
            if normalize_text(last_word) in short_forms and all(map(is_sentence_opener, leading_words)):
                candidates.append((match.end() - len(last_word), match.end()))
        mentions: list[tuple[int, int]] = []
        for start, end in candidates:
            if all(end <= other_start or other_end <= start for other_start, other_end in mentions):
                mentions.append((start, end))
        return sorted(mentions)

    def replace_mentions(self, text: str, replacement: str) -> str:
        """Replace the mentions of the subject, including a given name or surname alone.

        Args:
            text: The text to edit.
            replacement: The string to substitute for each mention.

        Returns:
            The edited text.
        """
        for start, end in reversed(self.find_mentions(text, include_short_forms=True)):
            text = text[:start] + replacement + text[end:]
        return text


class NameIndex:
    """An inverted index of many subjects' names. Lookup time depends on the text, not the subject count."""

    def __init__(self, subjects: Iterable[NameForms]) -> None:
        self._positions = {name_forms: position for position, name_forms in enumerate(subjects)}
        self._subjects_by_word: defaultdict[str, set[NameForms]] = defaultdict(set)
        for name_forms in self._positions:
            first_words = [normalize_text(form).partition(" ")[0] for form in name_forms.full]
            for word in (*first_words, *map(normalize_text, name_forms.short_forms)):
                self._subjects_by_word[word].add(name_forms)

    def __contains__(self, name_forms: object) -> bool:
        return name_forms in self._positions

    def find_candidates(self, text: str, extra_subject: NameForms | None = None) -> list[NameForms]:
        """Find the subjects that `text` may mention.

        Args:
            text: The text to search.
            extra_subject: A subject to include regardless of `text`, if it is in the index.

        Returns:
            A superset of the mentioned subjects, in insertion order.
        """
        if len(self._positions) < 2:
            return list(self._positions)
        keys = {
            *normalize_text(text).split(),
            *(normalize_text(name.split()[-1]) for name in re.findall(PROPER_NOUN_PATTERN, text)),
        }
        candidates = {*self._subjects_by_word.get(key, ()) for key in keys}
        if extra_subject and extra_subject in self._positions:
            candidates.add(extra_subject)
        return sorted(candidates, key=self._positions.__getitem__)

    def has_mention(self, text: str) -> bool:
        """Return whether `text` mentions a subject, even by a given name or surname alone.

        Args:
            text: The text to search, not normalized.
        """
        return any(
            name_forms.find_mentions(text, include_short_forms=True)
            for name_forms in self.find_candidates(text)
        )


def extract_aliases(name_forms: NameForms, subject_sentences: Iterable[str]) -> list[str]:
    """Extract the full names, birth names and stage names that a subject's documents state.

    Args:
        name_forms: The known forms of the subject's name.
        subject_sentences: The sentences of the subject's own documents, in order.

    Returns:
        The distinct names that are not already in `name_forms.full`.
    """
    first_word, *rest = name_forms.full[0].split()
    aliases, has_seen_birth = [], False
    for sentence in subject_sentences:
        leading_name = re.match(PROPER_NOUN_PATTERN, sentence)
        name_words = leading_name[0].split() if leading_name else []
        is_introduction = leading_name and re.match(
            r" \(|,? (?:is|was born)\b", sentence[leading_name.end() :]
        )
        # A relative such as "Billy Ray Cyrus" has the same surname, so the given name must match too.
        is_longer_form = (
            rest
            and first_word in name_words[:-1]
            and name_words[-1] == rest[-1]
            and len(name_words) <= len(rest) + 3
        )
        states_birth = bool(leading_name and sentence.startswith(" was born", leading_name.end()))
        is_birth_name = (
            states_birth and not has_seen_birth and len(name_words) > 2 and name_words[-1:] == rest[-1:]
        )
        has_seen_birth |= states_birth
        if leading_name and ((is_introduction and is_longer_form) or is_birth_name):
            aliases.append(leading_name[0])
        if leading_name and (
            is_longer_form or name_forms.find_mentions(leading_name[0], include_short_forms=True)
        ):
            aliases += [
                match[1] or match[2] for match in _ALIAS.finditer(sentence[: leading_name.end() + 60])
            ]
    return [name for name in dict.fromkeys(aliases) if name not in name_forms.full]


def generate_name(rng: Random, excluded_words: Collection[str]) -> str:
    """Generate a synthetic full name.

    Args:
        rng: The random number generator.
        excluded_words: Normalized words to avoid. They are ignored for a name pool that they would exhaust.

    Returns:
        A given name and a surname, separated by a space.
    """
    pools: list[Sequence[str]] = [
        [word for word in pool if _NORMALIZED_NAMES[word] not in excluded_words] or pool
        for pool in (_SYNTHETIC_GIVEN_NAMES, _SYNTHETIC_SURNAMES)
    ]
    return " ".join(rng.choice(pool) for pool in pools)


def generate_similar_name(name: str, rng: Random) -> str:
    """Generate the name of a different person with a similar name.

    Args:
        name: The name to resemble.
        rng: The random number generator.

    Returns:
        A name with the same given name or the same surname. It shares nothing with a one-word `name`.
    """
    given_name, surname = generate_name(rng, normalize_text(name).split()).split()
    first_word, *rest = name.split()
    if not rest:
        return f"{given_name} {surname}"
    return rng.choice([f"{first_word} {surname}", f"{given_name} {rest[-1]}"])


def find_subject_in_fields(fields: Iterable[tuple[str, str]]) -> str:
    """Find the person that a record is about from a field such as `customer` or `name`.

    Args:
        fields: The record's (key, value) pairs.

    Returns:
        The first such value that is a person's name, or "".
    """
    subject_names = (
        extract_core_name(value) for key, value in fields if _SUBJECT_KEY.fullmatch(normalize_text(key))
    )
    return next(filter(is_person_name, subject_names), "")
