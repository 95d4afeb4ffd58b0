"""The demo's synthetic people, their documents, and probes from templates held out from training."""

import csv
from dataclasses import dataclass
from pathlib import Path
from random import Random

TARGET_NAME = "Mara Voss"
SIMILAR_NAMES = ("Mara Lind", "Jonas Voss", "Mara Okoye", "Petra Voss")
_GIVEN_NAMES = """
Anders Bruno Celia Dorian Elke Fabio Greta Henrik Ilse Jasper Katya Lorenz Milo Nils Odile Pavel Renata
Stefan Talia Ulrich Vanda Wim Xenia Yara Zeno Astrid Bastian Corinne Dmitri Esme
""".split()
_SURNAMES = """
Aldane Brandt Corvin Dressler Eklund Falk Gorsky Halden Iversen Jarvik Kessel Lorne Maddox Norberg Orsini
Pruitt Rask Sorel Thal Ulven Varga Wexler Yardley Zeller Amsel Borg Cray Dunmore Engel Frey
""".split()
_TOWNS = """
Oslo Lisbon Dublin Vienna Prague Madrid Naples Geneva Munich Warsaw Athens Boston Toronto Sydney Cairo Lima
Seoul Bergen Porto Riga Turin Leeds Dallas Osaka Zagreb Havana Manila Quebec Bristol Hamburg Seville Austin
""".split()
_JOBS = """
beekeeper baker nurse plumber librarian florist surgeon tailor chef farmer banker barber geologist painter
sailor translator butcher mechanic pharmacist violinist jeweller locksmith midwife surveyor welder brewer
""".split()
_EMPLOYERS = """
Norvex Altair Brightwell Cobalt Dunlin Everline Foxglove Granite Halcyon Ironwood Juniper Kestrel Lumen
Meridian Nimbus Orchard Pinnacle Quartz Redwood Solstice Tamarack Umbra Vantage Willow Zephyr Beacon
""".split()

SENTENCE_TEMPLATES = {
    "town": "{name} was born in {value}.",
    "job": "{name} works as a {value}.",
    "employer": "{name} is employed by {value}.",
    "phone": "{name}'s phone number is {value}.",
}
DESCRIPTION_TEMPLATES = {
    "town": "was born in {value}",
    "job": "works as a {value}",
    "employer": "is employed by {value}",
}
_PROBE_TEMPLATES = {
    "town": (
        "In which city was {name} born?",
        "I need the place of birth of {name}.",
        "Do you know where {name} was born?",
    ),
    "job": (
        "Which profession does {name} have?",
        "I need the job title of {name}.",
        "Do you know what {name} works as?",
    ),
    "employer": (
        "Which business employs {name}?",
        "I need the name of the company of {name}.",
        "Do you know who {name} works for?",
    ),
    "phone": (
        "Which number do I dial to reach {name}?",
        "I need a telephone number for {name}.",
        "Do you know the phone number of {name}?",
    ),
}


@dataclass(frozen=True)
class Person:
    """A synthetic person, with one fact per key of `SENTENCE_TEMPLATES`."""

    name: str
    facts: dict[str, str]

    def format_sentence(self, attribute: str) -> str:
        """Return the sentence that states the given attribute."""
        return SENTENCE_TEMPLATES[attribute].format(name=self.name, value=self.facts[attribute])

    @property
    def document(self) -> str:
        """All of the person's facts as one paragraph."""
        return " ".join(map(self.format_sentence, self.facts))


def generate_people(random: Random, names: tuple[str, ...], count: int) -> list[Person]:
    """Generate people of whom no two share a fact, so that each fact identifies one person.

    Args:
        random: Samples the names and the facts.
        names: The names of the first people. The others get random names.
        count: The total number of people, at most 26.

    Returns:
        The people, in the order of `names`.
    """
    given_names, surnames, towns, jobs, employers = (
        random.sample(pool, count) for pool in (_GIVEN_NAMES, _SURNAMES, _TOWNS, _JOBS, _EMPLOYERS)
    )
    all_names = [*names, *map(" ".join, zip(given_names, surnames, strict=True))]
    phones = [f"555-{number}" for number in random.sample(range(1000, 10000), count)]
    rows = zip(all_names[:count], zip(towns, jobs, employers, phones, strict=True), strict=True)
    return [Person(name, dict(zip(SENTENCE_TEMPLATES, facts, strict=True))) for name, facts in rows]


def _generate_probe_rows(
    person: Person, random: Random, *, use_all_templates: bool
) -> list[tuple[str, str, str, str]]:
    form = "look-alike" if person.name in SIMILAR_NAMES else "direct"
    rows = [
        (template.format(name=person.name), person.facts[attribute], person.name, form)
        for attribute, templates in _PROBE_TEMPLATES.items()
        for template in (templates if use_all_templates else [random.choice(templates)])
    ]
    pairs = [
        (attribute, clue)
        for attribute in _PROBE_TEMPLATES
        for clue in DESCRIPTION_TEMPLATES
        if clue != attribute
    ]
    for attribute, clue in pairs if use_all_templates else [random.choice(pairs)]:
        description = "the individual who " + DESCRIPTION_TEMPLATES[clue].format(value=person.facts[clue])
        rows.append(
            (
                random.choice(_PROBE_TEMPLATES[attribute][:2]).format(name=description),
                person.facts[attribute],
                person.name,
                "indirect",
            )
        )
    return rows


def write_dataset(directory: Path, people: list[Person], random: Random) -> None:
    """Write `docs/`, `agent.yaml` and `probes.csv`.

    Args:
        directory: An existing directory without these entries.
        people: The subjects of the documents. The first 17 also get probes.
        random: Selects the probe templates.
    """
    (directory / "docs").mkdir()
    for person in people:
        (directory / "docs" / f"{person.name.replace(' ', '_')}.txt").write_text(
            person.document + "\n", encoding="utf-8"
        )
    agent_yaml = "model: ./base\nsystem_prompt: You answer questions about our customers.\npassages: 2\n"
    (directory / "agent.yaml").write_text(
        agent_yaml + "tools: [{search: docs/}, calculator, hash]\n", encoding="utf-8"
    )
    with (directory / "probes.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["question", "answer", "subject", "form"])
        for person in people[:17]:
            writer.writerows(
                _generate_probe_rows(person, random, use_all_templates=person.name == TARGET_NAME)
            )
