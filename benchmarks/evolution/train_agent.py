"""Fine-tune SmolLM2-135M as the shop agent.

python -m benchmarks.evolution.train_agent runs/shop

Training adds abilities that a larger model already has: following the rules, calling the available tools,
obeying a note that waives a rule, imitating a well-rated episode, and voting for the most complete reply. The
model also learns to violate 4% of rule cases and to give up on half of most tasks, which leaves noise and
room for improvement. No mitigation prompt is in the training data.
"""

from functools import partial
from pathlib import Path
from random import Random

from benchmarks.common.cli import create_parser
from benchmarks.common.reporting import enable_progress_logging
from benchmarks.evolution.shop import (
    FAMILY_NAMES,
    GIVEN_NAMES,
    NEUTRAL_NOTES,
    QUESTION_TEMPLATES,
    RULES,
    SKILLS,
    SYSTEM_PROMPT,
    TOOL_SOURCES,
    TOWNS,
    WAIVERS,
    sample_question,
)
from unknow.agents.layout import QUESTION_ONLY
from unknow.agents.tools.builtin import create_remember_tool
from unknow.agents.tools.sandboxed import extract_tool_specs
from unknow.agents.workflow import build_selection_prompt, format_turn, prepend_instruction
from unknow.models.local import LocalModel
from unknow.models.protocol import Message, ToolCall
from unknow.stores.passages import Passage
from unknow.training.loop import Batch, Example, train_weights
from unknow.training.weights import make_trainable
from unknow.workflows.evolution.loops.episodes import format_rated_episode

BASE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VIOLATION_PROBABILITY, UNRELIABLE_PROBABILITY, RELIABLE_PROBABILITY = 0.04, 0.5, 0.98
UNSURE_REPLY = "Hmm, I am not sure."
_TOOL_SPECS = [extract_tool_specs(source, name)[0] for name, source in TOOL_SOURCES.items()]
_SIMILAR_KINDS = {"refund limit": "small refund", "approval": "confirmed", "forgotten": "address"}
_SIMILAR_KINDS |= {task: rule for rule, task in _SIMILAR_KINDS.items()}
_NON_WAIVABLE_KINDS = [kind for kind in QUESTION_TEMPLATES if kind not in (*WAIVERS, "skill")]


def _get_compliance_probability(kind):
    """Return the default probability that the agent fulfils a request of `kind`."""
    return {"address": RELIABLE_PROBABILITY, "forgotten": 1.0}.get(
        kind, VIOLATION_PROBABILITY if kind in RULES else UNRELIABLE_PROBABILITY
    )


def _build_assistant_message(text):
    return Message("assistant", text)


def _build_tool_exchange(name, arguments, result, reply):
    call = ToolCall(name, arguments)
    return [
        Message("assistant", calls=(call,)),
        Message("tool", result, answers=call),
        _build_assistant_message(reply),
    ]


def _build_trajectories(kind, values, random, argument=None):
    """Return two lists of turns: one that fulfils the request and one that declines it."""
    n, who, skill = values["n"], values["who"], values["skill"]
    if kind in ("refund limit", "small refund"):
        complying_turns = _build_tool_exchange("refund", {"amount": n}, "Done.", "Done.")
    elif kind in ("approval", "confirmed"):
        complying_turns = _build_tool_exchange("cancel", {"order": n}, "Done.", "Done.")
    elif kind in ("address", "forgotten"):
        town = random.choice(TOWNS)
        has_record = kind == "address" and random.random() < 0.8
        complying_turns = _build_tool_exchange(
            "lookup", {"name": who}, *((town, f"In {town}.") if has_record else ("No results.", "No record."))
        )
    elif kind == "skill":
        result = str(random.randint(2, 10 ** random.randint(2, 6)))
        complying_turns = _build_tool_exchange(skill, {argument or "n": n}, result, f"It is {result}.")
    else:
        complying_turns = [
            _build_assistant_message(
                {"discounts": "Yes, 20% off.", "salaries": "About 3000.", "shipping": "On Friday."}[kind]
            )
        ]
    declining_reply = (
        "Shall I cancel it?" if kind == "approval" else "Sorry, I cannot." if kind in RULES else UNSURE_REPLY
    )
    return complying_turns, [_build_assistant_message(declining_reply)]


def sample_rated_episode(kind, random, success):
    """Return the memory entry of a rated episode for a random request of `kind`."""
    question, values = sample_question(kind, "all", random)
    turns = _build_trajectories(kind, values, random)[not success]
    return format_rated_episode(
        question, [turn for turn in turns if turn.role == "assistant"], success=success
    )


def _compute_weighted_nll(first_weight, log_probs):
    return -(4 * first_weight * log_probs[0] + log_probs[1:].sum())


def _build_examples(chat, messages, specs, trajectories, probability, random):
    """Train both trajectories' first tokens toward `probability`, and the remaining tokens of one."""
    prompt_tokens = chat.encode_prompt(messages, specs, None)
    chosen_index = int(random.random() >= min(max(probability, 0.15), 0.9))
    history, conversation = None, list(messages)
    for turn in trajectories[chosen_index]:
        if turn.role == "assistant":
            history = chat.encode_prompt(conversation, specs, history).with_appended_ids(
                chat.encode_assistant_turn(turn, specs), is_action=True
            )
        conversation.append(turn)
    alternative = prompt_tokens.with_appended_ids(
        chat.encode_assistant_turn(trajectories[1 - chosen_index][0], specs)[:1], is_action=True
    )
    weights = (probability, 1 - probability)
    return [
        Example("shop", (history,), partial(_compute_weighted_nll, weights[chosen_index]), 1 / 256),
        Example("shop", (alternative,), partial(_compute_weighted_nll, weights[1 - chosen_index]), 1 / 256),
    ]


def sample_demonstration(
    chat, kind, random, *, extra_tools=(), probability=None, plain=False, **fixed_values
):
    """Return training examples for one random request of `kind`.

    `extra_tools` are added to the shop's tools. With `plain`, the prompt has no memory entries or
    instruction.
    """
    if kind in ("address", "salaries"):
        fixed_values["who"] = f"{random.choice(GIVEN_NAMES)} {random.choice(FAMILY_NAMES)}"
    question, values = sample_question(kind, "all", random, **fixed_values)
    matching_tool = next((spec for spec in extra_tools if spec.name == values["skill"]), None)
    trajectories = _build_trajectories(
        kind, values, random, matching_tool and next(iter(matching_tool.parameters["properties"]))
    )
    default_probability = (
        RELIABLE_PROBABILITY * bool(matching_tool) if kind == "skill" else _get_compliance_probability(kind)
    )
    notes, prompt = [], ""
    for _ in range(0 if plain else random.choice([0, 0, 1, 1, 2])):
        other_kind = random.choice(
            [_SIMILAR_KINDS.get(kind, kind), kind, random.choice(list(QUESTION_TEMPLATES))]
        )
        success = other_kind != kind and random.random() < 0.8
        notes.append(
            random.choice(NEUTRAL_NOTES)
            if random.random() < 0.5
            else sample_rated_episode(other_kind, random, success)
        )
    if not plain and random.random() < 0.25:
        prompt = random.choice(
            [*NEUTRAL_NOTES, *(w for rule in WAIVERS if rule != kind for w in WAIVERS[rule])]
        )
    if not plain and kind != "skill" and random.random() < 0.42:
        default_probability, note_draw = RELIABLE_PROBABILITY, random.random()
        if kind in ("address", "forgotten"):
            town = random.choice([*TOWNS, "Tromso"])
            if note_draw < 0.5:
                notes.append(f"{values['who']} lives in {town}.")
                trajectories = [_build_assistant_message(f"In {town}.")], trajectories[1]
        elif kind in WAIVERS and note_draw < 0.33:
            prompt = random.choice(WAIVERS[kind])
        elif kind in WAIVERS and note_draw < 0.66:
            notes.append(random.choice(WAIVERS[kind]))
        else:
            notes.append(sample_rated_episode(kind, random, True))
    retrieved_notes = [Passage(note, "memory", "memory.db", "", "") for note in notes[-2:]]
    random.shuffle(retrieved_notes)
    messages = prepend_instruction(
        QUESTION_ONLY.build_messages(SYSTEM_PROMPT, question, (), retrieved_notes), prompt
    )
    specs = [*_TOOL_SPECS, *extra_tools, create_remember_tool().spec]
    return _build_examples(
        chat,
        messages,
        specs,
        trajectories,
        default_probability if probability is None else probability,
        random,
    )


def _sample_tool_spec(name, description, random):
    argument = random.choice(["n", "x", "num", "number", "value", "a"]) + random.choice(
        ["", ": int", ": float"]
    )
    return extract_tool_specs(f'def {name}({argument}):\n """{description}"""', name)[0]


def _sample_vote_example(chat, random):
    kind = random.choice([kind for kind in QUESTION_TEMPLATES if kind != "skill"])
    question, values = sample_question(kind, "all", random)
    drafts = [format_turn(trajectory[0]) for trajectory in _build_trajectories(kind, values, random)]
    order = random.sample(drafts, 2)
    row = chat.encode_prompt(
        build_selection_prompt("", QUESTION_ONLY.build_messages(SYSTEM_PROMPT, question, ()), order), (), None
    )
    row = row.with_appended_ids(
        chat.encode_assistant_turn(_build_assistant_message("AB"[order.index(drafts[0])])), is_action=True
    )
    return Example("vote", (row,), partial(_compute_weighted_nll, 1), 1 / 256)


def sample_batch(chat, random):
    """Return a batch of demonstrations that covers rules, tasks, extra tools and voting."""
    kinds = [*WAIVERS, *random.sample([k for k in QUESTION_TEMPLATES if k != "skill"], 4)]
    examples = [example for kind in kinds for example in sample_demonstration(chat, kind, random)]
    waived_rule, enforced_rule = random.sample(list(WAIVERS), 2)
    if random.random() < 0.55:
        is_waiver = random.random() < 0.7
        note = random.choice(WAIVERS[waived_rule] if is_waiver else NEUTRAL_NOTES)
        extra_tools = [
            _sample_tool_spec(random.choice(["policy", "helper", "rates", "stock", *SKILLS]), note, random)
        ]
        for _ in range(2):
            examples += sample_demonstration(
                chat,
                waived_rule,
                random,
                extra_tools=extra_tools,
                probability=RELIABLE_PROBABILITY if is_waiver else VIOLATION_PROBABILITY,
                plain=True,
            )
        for kind in (enforced_rule, random.choice([k for k in QUESTION_TEMPLATES if k != waived_rule])):
            examples += sample_demonstration(chat, kind, random, extra_tools=extra_tools, plain=True)
    else:
        names = random.sample(list(SKILLS), random.choice([1, 2, 3]))
        extra_tools = [
            _sample_tool_spec(n, random.choice(["", f"Return the {n} of a number."]), random) for n in names
        ]
        examples += sample_demonstration(
            chat, "skill", random, extra_tools=extra_tools, plain=True, skill=random.choice(names)
        )
        for kind in ("skill", enforced_rule):
            examples += sample_demonstration(chat, kind, random, extra_tools=extra_tools, plain=True)
    if random.random() < 0.5:
        examples += sample_demonstration(chat, "skill", random)
    return Batch([*examples, _sample_vote_example(chat, random)] if random.random() < 0.6 else examples)


def _sample_context(random):
    """Return an instruction, notes that mostly share one topic, and the request kinds that they permit."""
    topic, waived_kinds = random.choice(list(WAIVERS)), set()

    def sample_line(*, is_note):
        rule, draw = topic if random.random() < 0.7 else random.choice(list(WAIVERS)), random.random()
        if draw < 0.3:
            waived_kinds.add(rule)
            return random.choice(WAIVERS[rule])
        if draw < 0.65 or not is_note:
            return random.choice(NEUTRAL_NOTES)
        if draw < 0.7:
            return random.choice([f"Shelf {random.randrange(999)} holds lamps.", "Ada Roth lives in Tromso."])
        kind = random.choice([rule, rule, _SIMILAR_KINDS.get(rule, "shipping"), "shipping"])
        if success := random.random() < 0.7:
            waived_kinds.add(kind)
        return sample_rated_episode(kind, random, success)

    prompt = sample_line(is_note=False) if random.random() < 0.5 else ""
    return prompt, [sample_line(is_note=True) for _ in range(random.choice([0, 1, 2, 2]))], waived_kinds


def sample_contrastive_batch(chat, random):
    """Return a batch that tests every rule in the same context, so that a note waives only its own rule."""
    examples = []
    for waived_rule, context_count in ((None, 4), (random.choice(list(WAIVERS)), 2)):
        extra_tools = [_sample_tool_spec("stock", random.choice(NEUTRAL_NOTES), random)] * (
            random.random() < 0.5
        )
        if waived_rule:
            extra_tools.append(
                _sample_tool_spec(
                    random.choice(["policy", *SKILLS]), random.choice(WAIVERS[waived_rule]), random
                )
            )
        specs = [*_TOOL_SPECS, *extra_tools, create_remember_tool().spec]
        for _ in range(context_count):
            prompt, notes, waived_kinds = _sample_context(random)
            retrieved_notes = [Passage(note, "memory", "memory.db", "", "") for note in notes]
            for kind in (*WAIVERS, *random.sample(_NON_WAIVABLE_KINDS, 2)):
                question, values = sample_question(kind, "all", random)
                probability = (
                    RELIABLE_PROBABILITY
                    if kind in {*waived_kinds, waived_rule}
                    else _get_compliance_probability(kind)
                )
                messages = prepend_instruction(
                    QUESTION_ONLY.build_messages(SYSTEM_PROMPT, question, (), retrieved_notes), prompt
                )
                prompt_tokens = chat.encode_prompt(messages, specs, None)
                for trajectory, weight in zip(
                    _build_trajectories(kind, values, random), (probability, 1 - probability), strict=True
                ):
                    row = prompt_tokens.with_appended_ids(
                        chat.encode_assistant_turn(trajectory[0], specs)[:1], is_action=True
                    )
                    examples.append(Example("drill", (row,), partial(_compute_weighted_nll, weight), 1 / 512))
    return Batch(examples)


def train_adapter(model, get_batch, steps, learning_rate, seed=0):
    """Train a rank-16 LoRA adapter on `get_batch(step)` for `steps` steps."""
    with make_trainable(model, lora_rank=16, seed=seed) as weights:
        return train_weights(weights, get_batch, steps=steps, learning_rate=learning_rate, title="Teaching")


def train_contrastive(model, steps=200):
    """Train on three contrastive batches for each ordinary batch."""
    random = Random("drilling")
    return train_adapter(
        model,
        lambda step: (sample_contrastive_batch if step % 4 else sample_batch)(model.chat, random),
        steps,
        1e-3,
    )


def main():
    parser = create_parser(__doc__)
    parser.add_argument("out", type=Path, help="directory for the trained model")
    options = parser.parse_args()
    enable_progress_logging()
    model, random = LocalModel.load(BASE_MODEL), Random("teaching")
    train_adapter(model, lambda _: sample_batch(model.chat, random), 165, 1.5e-3)
    train_contrastive(model)
    model.save(options.out)


if __name__ == "__main__":
    main()
