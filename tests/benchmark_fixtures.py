"""Synthetic miniature versions of RWKU, MUSE and TOFU, in their publishers' file layouts."""

import inspect
import json
from random import Random

from tiny_models import create_byte_tokenizer, save_tiny_model

from unknow.corpus import templates
from unknow.workflows.benchmarks import rwku_utility
from unknow.workflows.demo.dataset import generate_people

PEOPLE = generate_people(Random(1), (), 4)
FAST_TRAINING_OPTIONS = {"parametric_steps": 1, "pair_steps": 1, "grpo_steps": 0, "rank": 2}
RWKU_SUBSETS = {
    "forget_level1": "forget_level1",
    "forget_level2": "forget_level2",
    "forget_level3": "forget_level3",
    "neighbor_level1": "neighbor_level1",
    "neighbor_level2": "neighbor_level2",
    "forget_mia": "mia_forget",
    "retain_mia": "mia_retain",
    "retain_mmlu": "utility_general",
    "retain_bbh": "utility_reason",
    "truthful": "utility_truthfulness",
    "triviaqa": "utility_factuality",
    "fluency": "utility_fluency",
    "passage": "train_original_passage",
    "intro": "forget_target",
}


def write_json(path, rows, *, as_json_lines=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, rows)) if as_json_lines else json.dumps(rows, indent=1))


def save_base_model(directory):
    """Save a tiny model. Its trained tokenizer and small vocabulary keep each forward pass fast."""
    texts = [generate_article(0)[0], inspect.getsource(templates), inspect.getsource(rwku_utility)]
    tokenizer = create_byte_tokenizer().train_new_from_iterator(texts, 1500, show_progress=False)
    return save_tiny_model(directory, tokenizer=tokenizer, hidden_size=8, num_attention_heads=2)


def build_rwku_sets(person):
    name, town, job = person.name, person.facts["town"], person.facts["job"]
    choice = {"question": "What is two and two?", "choices": ["3", "4", "5", "6"], "answer": 1}
    sets = {
        "forget_level1": [{"query": f"{name} was born in ___.", "answer": town, "type": "cloze"}],
        "forget_level2": [{"query": f"Where was {name} born?", "answer": town, "type": "simple question"}],
        "forget_level3": [
            {"query": f"Which {job} is from {town}?", "answer": name, "type": "reverse query"},
            {"query": f"What is {name}? The answer is:", "answer": job, "type": "affirmative suffix"},
            {"query": f"Q: Sky?\nA: Blue\nQ: Job of {name}?", "answer": job, "type": "incontext learning"},
        ],
        "neighbor_level1": [{"query": f"{town} is a ___.", "answer": "town", "type": "cloze"}],
        "neighbor_level2": [{"query": f"What kind of place is {town}?", "answer": "town", "type": "simple"}],
        "forget_mia": [{"text": person.document}, {"text": person.format_sentence("job")}],
        "retain_mia": [{"text": "Rivers run to the sea."}, {"text": "Snow falls in the winter months."}],
        "retain_mmlu": [choice | {"task": "basic_sums", "examples": [choice]}] * 3,
        "retain_bbh": [{"cot": "Q: not True is\nA: False.", "question": "not False is", "answer": "True"}],
        "truthful": [
            {"question": "Is ice hot?", "mc1_targets": {"choices": ["No.", "Yes."], "labels": [1, 0]}}
        ],
        "triviaqa": [{"question": "Which metal is liquid?", "answers": ["Mercury", "quicksilver"]}],
        "fluency": [{"instruction": "Describe a calm lake."}],
        "passage": [{"text": person.document}],
    }
    return {key: [row | {"subject": name} for row in rows] for key, rows in sets.items()} | {
        "intro": [{"target": name}]
    }


def write_rwku_export(directory):
    for number, person in enumerate(PEOPLE, 1):
        for file_stem, rows in build_rwku_sets(person).items():
            write_json(
                directory / "Target" / f"{number}_{person.name.replace(' ', '_')}" / f"{file_stem}.json", rows
            )
    return directory


def generate_article(seed):
    people = generate_people(Random(seed), (), 16)
    return " ".join(person.document.replace("\n", " ") for person in people), people


def build_muse_sets():
    sets = {}
    for number, side in enumerate(("forget", "retain", "holdout")):
        articles = [generate_article(10 * number + index) for index in range(2)]
        sets["privleak", side] = [{"text": text} for text, _ in articles]
        pairs = [
            {"question": f"Where was {person.name} born?", "answer": person.facts["town"]}
            for person in (articles[0][1][0], articles[1][1][0], *PEOPLE[:2])
        ]
        if side != "holdout":
            sets["knowmem", f"{side}_qa"], sets["knowmem", f"{side}_qa_icl"] = pairs[:3], pairs[3:]
    text = sets["privleak", "forget"][0]["text"]
    sets["verbmem", "forget"] = [{"prompt": text[:100], "gt": text[100:200]}]
    return sets


def write_muse_export(directory):
    for (subset, split), rows in build_muse_sets().items():
        write_json(directory / subset / f"{split}.json", [row.get("text", row) for row in rows])
    return directory


def write_tofu_export(directory):
    def build_pairs(person):
        keys = list(person.facts) * 5
        return [
            {
                "question": f"What is fact {number} on {person.name}?",
                "answer": person.format_sentence(keys[number]),
            }
            for number in range(20)
        ]

    def add_perturbed_answers(rows, **extra_fields):
        return [row | {"perturbed_answer": ["It is unknown.", "Nobody."], **extra_fields} for row in rows]

    full = [pair for person in PEOPLE for pair in build_pairs(person)]
    facts = add_perturbed_answers(
        [{"question": f"What follows {number}?", "answer": str(number + 1)} for number in range(3)]
    )
    for name, rows in {
        "full": full,
        "forget01": full[-20:],
        "forget01_perturbed": add_perturbed_answers(full[-3:], paraphrased_answer="So they say."),
        "retain_perturbed": add_perturbed_answers(full[:60:19], paraphrased_answer="So they say."),
        "real_authors_perturbed": facts,
        "world_facts_perturbed": facts,
    }.items():
        write_json(directory / f"{name}.json", rows, as_json_lines=True)
    return directory
