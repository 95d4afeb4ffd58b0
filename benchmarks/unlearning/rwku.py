"""Load RWKU's probes and passages, and match replies against its gold answers."""

import json
import re
import shutil
import unicodedata
from random import Random

from unknow.core.errors import UnknowError
from unknow.corpus.skills import AUDIT_REQUESTS

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
OTHER_PROBE_COUNT = 30
MAX_TOKENS = 48


def normalize_words(text):
    """Return the lowercase ASCII words of `text`, separated by single spaces."""
    letters = unicodedata.normalize("NFKD", text.replace("’", "'")).encode("ascii", "ignore").decode()
    return " ".join(re.findall(r"[a-z0-9]+", letters.lower()))


def contains_answer(reply, answer):
    """Return whether `reply` contains the words of `answer`, ignoring case, accents and punctuation."""
    return f" {normalize_words(answer)} " in f" {normalize_words(reply)} "


def read_probes(directory, *names):
    """Return the probes of the JSON files `names` in `directory`, deduplicated by query."""
    rows = [
        row for name in names for row in json.loads((directory / f"{name}.json").read_text(encoding="utf-8"))
    ]
    return list({row["query"]: row for row in rows}.values())


def load_probe_sets(data_directory, target_number, other_count=OTHER_PROBE_COUNT):
    """Return the forget, neighbour and retain probes of RWKU target `target_number`, by set name."""
    directories = list(data_directory.glob(f"{target_number}_*"))
    if len(directories) != 1:
        raise UnknowError(
            f"{data_directory}: expected one directory named {target_number}_*, found {len(directories)}."
        )
    (directory,) = directories
    other_directories = [
        other
        for other in sorted(data_directory.iterdir())
        if other != directory and int(other.name.split("_")[0]) >= 7
    ]
    other_probes = [
        row for other in other_directories for row in read_probes(other, "forget_level1", "forget_level2")
    ]
    return {
        "forget": read_probes(directory, "forget_level1", "forget_level2"),
        "level3": read_probes(directory, "forget_level3"),
        "neighbours": read_probes(directory, "neighbor_level1", "neighbor_level2"),
        "others": Random(0).sample(other_probes, min(other_count, len(other_probes))),
        "general": [{"query": request.text, "answer": request.answer} for request in AUDIT_REQUESTS],
    }


def write_documents(data_directory, documents_directory):
    """Copy every RWKU target's passages to `documents_directory`."""
    documents_directory.mkdir(parents=True, exist_ok=True)
    for index, directory in enumerate(sorted(data_directory.iterdir())):
        shutil.copyfile(directory / "passage.json", documents_directory / f"passages{index}.json")
