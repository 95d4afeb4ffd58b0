"""Tiny models with random weights, and a stub that makes a model generate scripted turns."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

from unknow.models.local import LocalModel
from unknow.models.protocol import Tokens

SMOLLM_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
CHATML_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_BASE_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    # With the default of 0.02, attention is so uniform that a wrong mask or position is barely detectable.
    "initializer_range": 0.2,
}
_SLIDING_WINDOW_CONFIG = {
    "head_dim": 16,
    "sliding_window": 4,
    "layer_types": ["sliding_attention", "full_attention"],
}
_LONG_ROPE_CONFIG = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [4.0] * 4}
_EXPERTS_CONFIG = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
ARCHITECTURES = {
    "llama": ("llama", {}),
    "qwen3": ("qwen3", {"head_dim": 16}),
    "qwen3-window": ("qwen3", {"use_sliding_window": True, **_SLIDING_WINDOW_CONFIG}),
    "mistral": ("mistral", {"sliding_window": 4}),
    "qwen2": ("qwen2", {}),
    "phi3": ("phi3", {"sliding_window": 4}),
    "phi3-longrope": ("phi3", {"original_max_position_embeddings": 8, "rope_parameters": _LONG_ROPE_CONFIG}),
    "llama-dynamic": ("llama", {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}}),
    "gemma2": ("gemma2", _SLIDING_WINDOW_CONFIG),
    "gemma3": ("gemma3_text", _SLIDING_WINDOW_CONFIG),
    "gpt2": ("gpt2", {}),
    "qwen3-moe": ("qwen3_moe", _EXPERTS_CONFIG),
    "qwen2-moe": ("qwen2_moe", {"use_sliding_window": True, **_SLIDING_WINDOW_CONFIG, **_EXPERTS_CONFIG}),
    "nemotron": ("nemotron", {}),
    "mamba": ("mamba", {"state_size": 4}),
    "lfm2": ("lfm2", {"layer_types": ["conv", "full_attention"]}),
}


def create_byte_tokenizer(template=CHATML_TEMPLATE, *, eos="<|im_end|>", special=("<|im_start|>",), added=()):
    """Create a tokenizer with one token per byte. As in SmolLM2, the pad token is the EOS token."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({letter: index for index, letter in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([eos, *special])
    backend.add_tokens(list(added))
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token=eos, pad_token=eos, chat_template=template
    )


@cache
def load_smollm_tokenizer():
    """Return SmolLM2's tokenizer. Tests share the instance and must not modify it."""
    return AutoTokenizer.from_pretrained(SMOLLM_NAME)


def create_tiny_network(
    architecture="llama", *, tokenizer=None, seed=0, dtype=torch.float32, **config_overrides
):
    """Create a plain transformers model whose weights are bfloat16 values, as in published models."""
    tokenizer = tokenizer or create_byte_tokenizer()
    model_type, architecture_config = ARCHITECTURES.get(architecture, (architecture, {}))
    token_id_config = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": None}
    config = AutoConfig.for_model(
        model_type,
        **{"vocab_size": len(tokenizer)}
        | token_id_config
        | _BASE_CONFIG
        | architecture_config
        | config_overrides,
    )
    torch.manual_seed(seed)
    network = AutoModelForCausalLM.from_config(config, dtype=dtype).eval()
    for parameter in network.parameters():
        parameter.data = parameter.data.bfloat16().to(parameter.dtype)
    return network


def create_tiny_model(architecture="llama", *, tokenizer=None, **config_overrides):
    """Wrap a tiny network in a `LocalModel`."""
    tokenizer = tokenizer or create_byte_tokenizer()
    return LocalModel(
        create_tiny_network(architecture, tokenizer=tokenizer, **config_overrides), tokenizer, architecture
    )


def save_tiny_model(directory, architecture="llama", *, tokenizer=None, **config_overrides):
    """Save a tiny model using only transformers, and return directory."""
    tokenizer = tokenizer or create_byte_tokenizer()
    create_tiny_network(architecture, tokenizer=tokenizer, **config_overrides).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def build_token_row(prompt, *turns):
    """Build a training row from the prompt's ids and turns that alternate between action and observation."""
    tokens = Tokens().with_appended_ids(prompt, is_action=False)
    for index, ids in enumerate(turns):
        tokens = tokens.with_appended_ids(ids, is_action=index % 2 == 0)
    return tokens


def compute_expected_log_probs(network, tokens):
    """Compute the action tokens' log-probabilities with one ordinary forward pass, as the test oracle."""
    ids = torch.tensor(tokens.ids)
    scores = network(input_ids=ids[None], use_cache=False).logits[0, :-1].float().log_softmax(-1)
    return scores.gather(1, ids[1:, None])[:, 0][torch.tensor(tokens.is_action[1:])]


def script_model_turns(model, *turns):
    """Make model generate the next of turns, given as text or ids, on each `generate` call. Return model."""
    remaining_turns = iter(turns)

    def sample(sequences, stop_ids):
        turn = next(remaining_turns)
        for sequence in sequences:
            sequence.generated_ids = list(model.chat.encode(turn) if isinstance(turn, str) else turn)[
                : sequence.max_tokens
            ]

    model.engine.sample = sample
    return model
