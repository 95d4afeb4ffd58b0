"""A checkpoint that cannot be saved completely is refused before training."""

import json
import os
import shutil
from types import SimpleNamespace

import pytest
import torch
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from tiny_models import create_byte_tokenizer, create_tiny_network, save_tiny_model
from transformers import AutoConfig, AutoModelForImageTextToText

import unknow
from unknow.core.errors import UnknowError
from unknow.models.local import LocalModel
lazy from unknow.training.preflight import require_savable

TEXT_CONFIG = {
    "vocab_size": 300,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "layer_types": ["full_attention"],
}
VISION_CONFIGS = {
    "qwen3_5": {"depth": 1, "num_heads": 2, "out_hidden_size": 32},
    "gemma3": {"num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 2},
}


def write_multimodal_checkpoint(directory, model_type):
    vision_config = {"hidden_size": 16, "intermediate_size": 16} | VISION_CONFIGS[model_type]
    config = AutoConfig.for_model(model_type, text_config=dict(TEXT_CONFIG), vision_config=vision_config)
    AutoModelForImageTextToText.from_config(config).save_pretrained(directory)
    create_byte_tokenizer().save_pretrained(directory)
    (directory / "preprocessor_config.json").write_text('{"do_resize": true}')
    return directory


def add_tensors(directory, tensors):
    path = directory / "model.safetensors"
    save_file(load_file(path) | tensors, path, {"format": "pt"})


def check_checkpoint(directory, output_directory, model_count=1):
    output_directory.mkdir(exist_ok=True)
    require_savable(LocalModel.load(str(directory)), output_directory, model_count)


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "gemma3", "qwen3-moe", "mamba"])
def test_plain_checkpoint_is_accepted_and_no_files_remain(architecture, tmp_path):
    check_checkpoint(save_tiny_model(tmp_path / "base", architecture), tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_legacy_names_buffers_and_duplicated_tied_weights_are_accepted(tmp_path):
    path = save_tiny_model(tmp_path / "base", "gpt2") / "model.safetensors"
    tensors = {name.removeprefix("transformer."): tensor for name, tensor in load_file(path).items()}
    tensors |= {"h.0.attn.bias": torch.ones(8, 8), "lm_head.weight": tensors["wte.weight"].clone()}
    save_file(tensors, path, {"format": "pt"})
    check_checkpoint(path.parent, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_sharded_checkpoint_is_accepted(tmp_path):
    create_tiny_network().save_pretrained(tmp_path / "base", max_shard_size="20KB")
    create_byte_tokenizer().save_pretrained(tmp_path / "base")
    check_checkpoint(tmp_path / "base", tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_checkpoint_that_would_lose_its_vision_tower_is_refused(tmp_path):
    with pytest.raises(UnknowError, match="visual"):
        check_checkpoint(write_multimodal_checkpoint(tmp_path / "base", "qwen3_5"), tmp_path / "out")


def test_multimodal_checkpoint_is_saved_with_its_processor_files(tmp_path):
    directory = write_multimodal_checkpoint(tmp_path / "base", "gemma3")
    LocalModel.load(str(directory)).save(tmp_path / "saved")
    assert all((tmp_path / "saved" / path.name).exists() for path in directory.iterdir())
    check_checkpoint(directory, tmp_path / "out")


def test_quantised_checkpoint_is_refused(tmp_path):
    path = save_tiny_model(tmp_path / "base") / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"quantization_config": {"quant_method": "x"}}))
    with pytest.raises(UnknowError, match="quantization_config"):
        check_checkpoint(path.parent, tmp_path / "out")


def test_adapter_checkpoint_is_refused(tmp_path):
    network = LocalModel.load(str(save_tiny_model(tmp_path / "base"))).network
    get_peft_model(network, LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "adapter")
    create_byte_tokenizer().save_pretrained(tmp_path / "adapter")
    with pytest.raises(UnknowError, match="PEFT adapter"):
        check_checkpoint(tmp_path / "adapter", tmp_path / "out")


def test_invalid_generation_config_is_refused(tmp_path):
    model = LocalModel.load(str(save_tiny_model(tmp_path / "base")))
    model.network.generation_config.temperature = 0.5
    model.network.generation_config.do_sample = False
    (tmp_path / "out").mkdir()
    with pytest.raises(UnknowError, match="temperature"):
        require_savable(model, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())


def test_disk_space_is_required_for_every_model_not_yet_saved(tmp_path, monkeypatch):
    directory = save_tiny_model(tmp_path / "base")
    model_bytes = LocalModel.load(str(directory)).engine.footprint.weight_bytes
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1.5 * model_bytes))
    with pytest.raises(UnknowError, match="disk space"):
        check_checkpoint(directory, tmp_path / "out", model_count=2)
    shutil.copytree(directory, tmp_path / "out" / "sft-model")
    check_checkpoint(directory, tmp_path / "out", model_count=2)


def test_farl_refuses_a_checkpoint_with_unloaded_tensors(tmp_path):
    directory = save_tiny_model(tmp_path / "base")
    add_tensors(directory, {"audio_tower.weight": torch.ones(4, 4)})
    rows = [f"What is {number} + 1?,{number + 1},{number + 2},A" for number in range(50)]
    (tmp_path / "questions.csv").write_text("\n".join(["question,A,B,answer", *rows]))
    options = {"steps": 1, "batch": 1, "group_size": 2, "max_tokens": 4, "no_baselines": True}
    with pytest.raises(UnknowError, match=r"audio_tower\.weight"):
        unknow.farl(model=directory, questions=tmp_path / "questions.csv", out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_attention_kernel_named_in_config_is_not_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    path = save_tiny_model(tmp_path) / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"attn_implementation": "example/attention"}))
    assert LocalModel.load(str(tmp_path)).network.config._attn_implementation != "example/attention"


def test_loading_disables_hub_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("USE_HUB_KERNELS", "YES")
    model = LocalModel.load(str(save_tiny_model(tmp_path)))
    assert (model.network.use_kernels, os.environ["USE_HUB_KERNELS"]) == (False, "NO")
