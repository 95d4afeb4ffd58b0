"""Load the models to time: hub models, or random weights in a published architecture."""

import torch
from tokenizers import Tokenizer, models
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast, Qwen3Config

from unknow.models.hardware import select_device, select_dtype

_QWEN3 = {"num_hidden_layers": 36, "num_attention_heads": 32, "num_key_value_heads": 8, "head_dim": 128}
RANDOM_MODELS = {
    "random-qwen3-4b": {"hidden_size": 2560, "intermediate_size": 9728, "tie_word_embeddings": True},
    "random-qwen3-8b": {"hidden_size": 4096, "intermediate_size": 12288},
}


def load_network(name, attention="sdpa"):
    """Return the network and tokenizer for `name`, a hub name or a key of RANDOM_MODELS."""
    device = select_device()
    settings = {"dtype": select_dtype(device), "attn_implementation": attention}
    if name in RANDOM_MODELS:
        with device:
            network = AutoModelForCausalLM.from_config(
                Qwen3Config(**_QWEN3, **RANDOM_MODELS[name]), **settings
            )
        word_tokenizer = Tokenizer(models.WordLevel({"<end>": 0, "<word>": 1}, "<word>"))
        return network.eval(), PreTrainedTokenizerFast(
            tokenizer_object=word_tokenizer, eos_token="<end>", pad_token="<end>"
        )
    network = AutoModelForCausalLM.from_pretrained(name, **settings).to(device)
    for parameter in network.parameters():
        # Copy the memory-mapped weights, which would otherwise count toward the first step that reads them.
        parameter.data = torch.clone(parameter.data)
    return network, AutoTokenizer.from_pretrained(name)
