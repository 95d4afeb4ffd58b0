"""Write a SmolLM2 model as an 8-bit GGUF file, for llama.cpp. Needs `pip install gguf`."""

import json
from pathlib import Path

import gguf
from huggingface_hub import snapshot_download
from safetensors.torch import load_file


def _interleave_rotary_rows(weight, head_count):
    """Reorder rows for RoPE: transformers rotates the two halves of a head, and llama.cpp adjacent pairs."""
    return weight.reshape(head_count, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def write_gguf(model_name: str, path: Path) -> None:
    """Download the hub model `model_name` and write it to `path` with Q8_0 quantization."""
    model_directory = Path(
        snapshot_download(model_name, allow_patterns=["config.json", "tokenizer.json", "model.safetensors"])
    )
    config, tokenizer = (
        json.loads((model_directory / f"{part}.json").read_text()) for part in ("config", "tokenizer")
    )
    head_counts = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(head_counts["q_proj"])
    writer.add_head_count_kv(head_counts["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    vocabulary, added_tokens = (
        tokenizer["model"]["vocab"],
        {token["content"] for token in tokenizer["added_tokens"]},
    )
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in added_tokens else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)

    tensor_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for key, tensor in load_file(model_directory / "model.safetensors").items():
        weight, part = tensor.float().numpy(), key.split(".")[-2]
        weight = _interleave_rotary_rows(weight, head_counts[part]) if part in head_counts else weight
        quantization = gguf.GGMLQuantizationType.Q8_0 if weight.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(
            tensor_names.get_name(key, [".weight"]),
            gguf.quantize(weight, quantization),
            raw_dtype=quantization,
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
