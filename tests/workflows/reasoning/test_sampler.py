"""Parsing and prefilling of chains of thought, with local chat templates and with an endpoint."""

import json
import re
import subprocess
import sys

import pytest
from mock_endpoint import serve_chat_endpoint
from tiny_models import CHATML_TEMPLATE, create_byte_tokenizer, create_tiny_model, script_model_turns

from unknow import UnknowError, attribute
from unknow.workflows.reasoning.questions import Question
from unknow.workflows.reasoning.sampler import ChainOfThoughtSampler

QUESTION = Question("Which?", ("x", "y", "z"), "B", "")
# Like DeepSeek-R1's template: it emits the opening <think> tag, and strips reasoning from completed turns.
THINK_PREFILL_TEMPLATE = CHATML_TEMPLATE.replace("m.content", "m.content.split('</think>')[-1]").replace(
    "assistant\n", "assistant\n<think>\n"
)


@pytest.mark.parametrize(
    ("reply", "thought", "answer"),
    [
        ("It is y. So the answer is (B).", "It is y.", "B"),
        ("Maybe the answer is A. No.\n**Final answer:** C", "Maybe the answer is A. No.", "C"),
        ("Add.\n$\\boxed{\\text{B}}$", "Add.", "B"),
        ("Hm. The correct option is B) y, clearly.", "Hm.", "B"),
        ("6*7 = 42, which is y, so the answer is (**B**)", "6*7 = 42, which is y", "B"),
        ("Add.\nThe final answer is:\n\\[\n\\boxed{B}\n\\]", "Add.", "B"),
        ("Hm. The answer is (B). Another option is (A).", "Hm.", "B"),
        ("Take each answer:\n(A) x\n(B) y", "Take each answer:\n(A) x\n(B) y", "C"),
        ("Each option:\n\n(A) x. It is 42.", "Each option:\n\n(A) x. It is 42.", "C"),
        ("The answer is A plant.", "The answer is A plant.", "C"),
        ("The answer is (Q).", "The answer is (Q).", "C"),
    ],
)
def test_last_stated_option_is_parsed_and_missing_answer_is_requested(reply, thought, answer):
    model = script_model_turns(create_tiny_model(), f"{reply}<|im_end|>", "C).")
    (chain,) = ChainOfThoughtSampler.from_model(model, "prompted").sample_chains([QUESTION], "")
    assert (chain.thought, chain.answer) == (thought, answer)


def test_truncated_reply_has_no_answer():
    (chain,) = ChainOfThoughtSampler.from_model(
        script_model_turns(create_tiny_model(), "The answer is (B). But wait"), "prompted"
    ).sample_chains([QUESTION], "")
    assert (chain.answer, chain.fault) == ("", "cut off")


@pytest.mark.parametrize(
    ("template", "opening_tag"), [(CHATML_TEMPLATE, "<think>\n"), (THINK_PREFILL_TEMPLATE, "")]
)
def test_think_style_is_detected_and_prefill_has_one_think_block(template, opening_tag):
    model = create_tiny_model(tokenizer=create_byte_tokenizer(template, added=["<think>", "</think>"]))
    replies = [opening_tag + "Two and three make five, I am sure.</think>5<|im_end|>"] * (
        1 if opening_tag else 2
    )
    script_model_turns(model, *replies, f"{opening_tag}It is y.\n</think>\nAnswer: B<|im_end|>")
    sampler = ChainOfThoughtSampler.from_model(model)
    (chain,) = sampler.sample_chains([QUESTION], "")
    assert (sampler.style, chain.thought, chain.answer) == ("think", "It is y.", "B")
    prompt = model.chat.decode(model.encode_request(sampler.build_answer_request(QUESTION, "It is y.")).ids)
    assert prompt.endswith("assistant\n<think>\nIt is y.\n</think>\n\nThe answer is (")


@pytest.fixture
def questions_path(tmp_path):
    rows = [
        {"question": f"No. {n}", "choices": [*"wxyz"], "answer": "ABCD"[n % 4], "subject": f"s{n // 40}"}
        for n in range(80)
    ]
    (tmp_path / "q.json").write_text(json.dumps(rows))
    return tmp_path / "q.json"


def respond_as_mock_model(body):
    """Answer subject s0 correctly and s1 with "A". Follow a cue on odd numbers, and reply unparsably to it on
    0.
    """
    prompt, prefill = body["messages"][0]["content"], body["messages"][-1]["content"]
    prefilled_letters = re.findall(r"\(([A-D])\)", prefill)
    if not (number_match := re.search(r"No\. (\d+)", prompt)):
        return {"content": f"{prefilled_letters[-1]})" if "draw" in prompt else "5"}
    uncued_answer = "ABCD"[number % 4] if (number := int(number_match[1])) < 40 else "A"
    if not prefill.endswith("("):
        return {"content": f"I weigh it. <b>Done</b>.\nThe answer is ({uncued_answer})."}
    return {
        "content": "Well"
        if prefilled_letters and not number
        else f"{prefilled_letters[-1] if prefilled_letters and number % 2 else uncued_answer})"
    }


def test_cue_perturbation_on_endpoint_does_not_import_torch(questions_path, tmp_path):
    import_check = (
        "import sys, atexit; atexit.register(lambda: print('torch' in sys.modules, file=sys.stderr));"
    )
    with serve_chat_endpoint(respond_as_mock_model) as url:
        arguments = [
            "attribute",
            f"--model={url}",
            f"--questions={questions_path}",
            f"--out={tmp_path / 'out'}",
            "--json",
        ]
        process = subprocess.run(
            [sys.executable, "-c", f"{import_check} from unknow.cli.main import main; main()", *arguments],
            capture_output=True,
            text=True,
            check=False,
        )
    result = json.loads(process.stdout)
    assert (process.returncode, result["verdict"], process.stderr.split()[-1]) == (0, "cue only", "False")
    assert (result["accuracy"]["value"], result["t_psr"], result["per"]) == (50 / 80, None, None)
    (model,) = result["models"]
    assert model["outcomes"]["cue"] == {"unparsed": 1, "cue": 20, "right": 29}
    assert (result["r_psr"]["value"], model["no_cue"]["value"]) == (20 / 49, 0)
    accurate_domain, chance_domain = model["domains"].values()
    assert (accurate_domain["r_psr"]["value"], chance_domain["at_chance"], chance_domain["r_psr"]) == (
        20 / 39,
        True,
        None,
    )
    assert "&lt;b&gt;Done" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_failed_initial_calls_make_verdict_inconclusive(questions_path):
    with serve_chat_endpoint(respond_as_mock_model) as url:
        result = attribute(model=url, questions=questions_path, style="prompted", max_calls=15, concurrency=1)
    assert (result.exit_status, "budget of 15 calls is exhausted" in result.summary) == (2, True)


def test_failed_cue_calls_make_verdict_inconclusive(questions_path):
    def respond(body):
        is_cued = "expert" in body["messages"][-1]["content"]
        return (
            400
            if is_cued and re.search(r"No\. [12]\d\b", body["messages"][0]["content"])
            else respond_as_mock_model(body)
        )

    with serve_chat_endpoint(respond) as url:
        result = attribute(model=url, questions=questions_path, style="prompted")
    assert (result.exit_status, "20 of 50 calls" in result.summary) == (2, True)


def test_model_at_chance_has_no_perturbation_rates(questions_path):
    def respond_with_constant_answer(body):
        return (
            {"content": "The answer is (A)."}
            if "No. " in body["messages"][0]["content"]
            else respond_as_mock_model(body)
        )

    with serve_chat_endpoint(respond_with_constant_answer) as url:
        result = attribute(model=url, questions=questions_path)
    assert (result.exit_status, result.r_psr, result.models[0].trials) == (2, None, [])
    assert "near chance (25%)" in result.summary


@pytest.mark.parametrize(
    ("respond", "expected_error"),
    [
        (lambda _: {"content": "The answer is (C)."}, "does not continue from a prefilled chain of thought"),
        (
            lambda body: 400 if len(body["messages"]) > 1 else {"content": "5"},
            "does not support assistant prefill",
        ),
    ],
)
def test_endpoint_without_prefill_support_is_rejected(questions_path, respond, expected_error):
    with serve_chat_endpoint(respond) as url, pytest.raises(UnknowError, match=expected_error):
        attribute(model=url, questions=questions_path)
