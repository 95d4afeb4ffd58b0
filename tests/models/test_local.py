"""Loading a local model and generating replies with it."""

import json

import pytest
import torch
from safetensors.torch import load_file, save_file
from tiny_models import (
    SMOLLM_NAME,
    create_tiny_model,
    load_smollm_tokenizer,
    save_tiny_model,
    script_model_turns,
)

from unknow.core.errors import UnknowError
from unknow.models.local import LocalModel
from unknow.models.protocol import Message, Request, ToolSpec

QUESTION = (Message("user", "Who is Mara Voss?"),)
SEARCH_TOOLS = (ToolSpec("search", "Search.", {}),)


def drop_weight(directory):
    weights = load_file(directory / "model.safetensors")
    del weights["model.layers.1.mlp.up_proj.weight"]
    save_file(weights, directory / "model.safetensors", {"format": "pt"})


def pickle_weights(directory):
    torch.save(load_file(directory / "model.safetensors"), directory / "pytorch_model.bin")
    (directory / "model.safetensors").unlink()


def make_config_editor(**overrides):
    def edit_config(directory):
        path = directory / "config.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | overrides))

    return edit_config


CORRUPTIONS = {
    "empty": lambda directory: [file.unlink() for file in directory.iterdir()],
    "no weights": lambda directory: (directory / "model.safetensors").unlink(),
    "truncated weights": lambda directory: (directory / "model.safetensors").write_bytes(b"cut"),
    "missing weight": drop_weight,
    "pickle": pickle_weights,
    "broken config": lambda directory: (directory / "config.json").write_text("{"),
    "wrong shape": make_config_editor(intermediate_size=64),
    "wrong type": make_config_editor(hidden_size="large"),
    "unknown architecture": make_config_editor(model_type="unheard_of"),
    "no tokenizer": lambda directory: [file.unlink() for file in directory.glob("tokenizer*")],
    "broken tokenizer": lambda directory: (directory / "tokenizer.json").write_text("{}"),
    "broken template": lambda directory: (directory / "chat_template.jinja").write_text("{% for"),
}


@pytest.mark.parametrize("architecture", ["llama", "qwen2"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_corrupt_model_directory_raises_one_line_error_with_path(corruption, architecture, tmp_path):
    CORRUPTIONS[corruption](save_tiny_model(tmp_path, architecture))
    with pytest.raises(UnknowError) as raised:
        LocalModel.load(str(tmp_path))
    assert str(tmp_path) in str(raised.value)
    assert "\n" not in str(raised.value)


def test_missing_directory_is_not_treated_as_hub_name(tmp_path):
    with pytest.raises(UnknowError, match="does not exist"):
        LocalModel.load(str(tmp_path / "absent"))


def test_pretrained_model_answers_and_stops():
    question = Message("user", "What is the capital of France?")
    (reply,) = LocalModel.load(SMOLLM_NAME).generate([Request((question,), max_tokens=60)])
    assert "Paris" in reply.message.content
    assert reply.stop == "end"


def test_only_sampled_ids_are_actions_and_are_never_reencoded():
    model = create_tiny_model(tokenizer=load_smollm_tokenizer())
    chat, stop_id = model.chat, load_smollm_tokenizer().eos_token_id
    assert load_smollm_tokenizer().pad_token_id == stop_id
    call = '<tool_call>[{"name":"search","arguments":{}}]</tool_call>'
    call_ids, answer_ids = (
        [*(chat.encode(letter)[0] for letter in call), stop_id],
        [*chat.encode("Oslo"), stop_id],
    )
    assert chat.encode(chat.decode(call_ids)) != call_ids
    script_model_turns(model, call_ids, answer_ids)

    (first,) = model.generate([Request(QUESTION, SEARCH_TOOLS)])
    messages = (*QUESTION, first.message, Message("tool", "Born in Oslo.", answers=first.message.calls[0]))
    (second,) = model.generate([Request(messages, SEARCH_TOOLS, history=first.tokens)])
    ids, is_action = second.tokens.ids, second.tokens.is_action
    assert ids[: len(first.tokens.ids)] == first.tokens.ids
    assert [
        token for token, is_generated in zip(ids, is_action, strict=True) if is_generated
    ] == call_ids + answer_ids
    assert "Born in Oslo." in chat.decode(ids)
    assert len(model.compute_log_probs([second.tokens])[0]) == len(call_ids + answer_ids)


@pytest.mark.parametrize(
    ("generated_text", "stop"),
    [("Oslo<|im_end|>", "end"), ("Oslo", "length"), ('<tool_call>{"name": Oslo<|im_end|>', "unparsed")],
)
def test_reply_has_stop_reason_and_retains_text(generated_text, stop):
    (reply,) = script_model_turns(create_tiny_model(), generated_text).generate(
        [Request(QUESTION, SEARCH_TOOLS)]
    )
    assert (reply.stop, reply.message.content) == (stop, generated_text.removesuffix("<|im_end|>"))
