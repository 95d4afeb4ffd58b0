"""Run the three timed jobs with TRL's GRPO, an OpenUnlearning-style NPO step, and batched `generate`."""

import copy
import os
from tempfile import TemporaryDirectory

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import LoraLayer
from torch.nn.functional import cross_entropy, logsigmoid
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from benchmarks.performance.timing.measurement import get_synchronized_time
from benchmarks.performance.timing.workload import (
    AUDIT_PROMPT_COUNT,
    GROUP_SIZE,
    KL_WEIGHT,
    LEARNING_RATE,
    LORA_RANK,
    NPO_BETA,
    generate_rewards,
)

os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"


def select_attention(job):
    """Return the peer's fastest attention implementation for `job`.

    On a CPU, TRL is faster with eager attention, but the NPO batch would then exceed 24 GB.
    """
    return "eager" if job == "grpo_step" and not torch.cuda.is_available() else "sdpa"


def _add_lora(network):
    model = get_peft_model(
        network, LoraConfig(r=LORA_RANK, lora_alpha=2 * LORA_RANK, target_modules="all-linear")
    )
    for layer in model.modules():
        if isinstance(layer, LoraLayer):
            # Under autocast, PEFT's float32 copy of each input only costs time.
            layer.cast_input_dtype_enabled = False
    return model


def _autocast(network):
    return torch.autocast(network.device.type, torch.bfloat16, enabled=network.dtype == torch.bfloat16)


def _generate_episodes(network, workload, prompts):
    """Generate each turn with one `generate` call on the full conversations, as TRL's tool loop does."""

    def generate_turn(rows):
        ids = torch.tensor(rows, device=network.device)
        output_ids = network.generate(
            input_ids=ids,
            attention_mask=torch.ones_like(ids),
            max_new_tokens=workload.shape.turn_tokens,
            do_sample=True,
            temperature=1.0,
            top_k=0,
            top_p=1.0,
            eos_token_id=None,
            pad_token_id=0,
            use_cache=True,
        )
        return output_ids[:, ids.shape[1] :].tolist()

    return workload.build_episodes(prompts, generate_turn)


class _StepTimer(TrainerCallback):
    def on_step_begin(self, *_, **__):
        self.started = get_synchronized_time()

    def on_step_end(self, *_, **__):
        self.seconds = get_synchronized_time() - self.started


def create_grpo_trainer(model, tokenizer, rollout, output_directory, **overrides):
    """Return a one-step TRL trainer. `rollout()` returns one group's token ids and action mask."""

    def run_rollout(_prompts, _trainer):
        rows, action_mask = rollout()
        start = action_mask.index(True)
        return {
            "prompt_ids": [ids[:start] for ids in rows],
            "completion_ids": [ids[start:] for ids in rows],
            "env_mask": [[int(is_action) for is_action in action_mask[start:]] for _ in rows],
            "logprobs": None,
        }

    def compute_rewards(completions, **_):
        return generate_rewards(len(completions))

    settings = {
        "max_steps": 1,
        "num_generations": GROUP_SIZE,
        "per_device_train_batch_size": GROUP_SIZE,
        "beta": KL_WEIGHT,
        "learning_rate": LEARNING_RATE,
        "activation_checkpointing": False,
        "pad_to_multiple_of": None,
        "bf16": model.dtype == torch.bfloat16,
        "use_cpu": model.device.type == "cpu",
        "report_to": "none",
        "save_strategy": "no",
        "logging_strategy": "no",
        "disable_tqdm": True,
    }
    trainer = GRPOTrainer(
        model,
        compute_rewards,
        GRPOConfig(output_directory, **settings | overrides),
        Dataset.from_dict({"prompt": ["The rollout brings the prompt."]}),
        processing_class=tokenizer,
        rollout_func=run_rollout,
    )
    trainer.remove_callback(PrinterCallback)
    return trainer


class GrpoRunner:
    """A callable that returns the seconds of one TRL GRPO step, including sampling."""

    def __init__(self, network, tokenizer):
        # Small micro-batches stay in a CPU's cache.
        split = {"per_device_train_batch_size": 2, "gradient_accumulation_steps": GROUP_SIZE // 2}
        overrides = split if network.device.type == "cpu" else {}
        self._model, self._output_directory, self._timer = (
            _add_lora(network),
            TemporaryDirectory(),
            _StepTimer(),
        )
        self._trainer = create_grpo_trainer(
            self._model, tokenizer, self._sample_rollout, self._output_directory.name, **overrides
        )
        self._trainer.add_callback(self._timer)

    def _sample_rollout(self):
        with _autocast(self._model):
            return _generate_episodes(self._model, self._workload, self._workload.sample_prompts(1))

    def __call__(self, workload):
        """Return the seconds of one step, excluding the trainer's setup."""
        self._workload = workload
        self._trainer.train()
        return self._timer.seconds


class NpoRunner:
    """A callable that returns the seconds of one NPO step against a copied reference model."""

    def __init__(self, network, _tokenizer):
        self._reference = copy.deepcopy(network)
        self._model = _add_lora(network)
        trained = [parameter for parameter in self._model.parameters() if parameter.requires_grad]
        self._optimizer = torch.optim.AdamW(trained, LEARNING_RATE, fused=True)

    def _compute_sequence_nll(self, network, rows, action_mask):
        ids = torch.tensor(rows, device=network.device)
        labels = ids.masked_fill(~ids.new_tensor(action_mask, dtype=torch.bool), -100)
        with _autocast(network):
            logits = network(input_ids=ids, attention_mask=torch.ones_like(ids), use_cache=False).logits
        token_losses = cross_entropy(
            logits[:, :-1].flatten(0, 1).float(), labels[:, 1:].flatten(), reduction="none"
        )
        return token_losses.view(len(rows), -1).sum(-1)

    def __call__(self, workload):
        forget, retain, action_mask = workload.sample_forget_and_retain()
        started = get_synchronized_time()
        with torch.no_grad():
            reference_nll = self._compute_sequence_nll(self._reference, forget, action_mask)
        nll_difference = self._compute_sequence_nll(self._model, forget, action_mask) - reference_nll
        retain_loss = self._compute_sequence_nll(self._model, retain, action_mask).mean() / sum(action_mask)
        (retain_loss - 2 / NPO_BETA * logsigmoid(NPO_BETA * nll_difference).mean()).backward()
        torch.nn.utils.clip_grad_norm_(self._model.parameters(), 1.0)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return get_synchronized_time() - started


class AuditRunner:
    """A callable that returns the seconds to generate an audit's episodes."""

    def __init__(self, network, _tokenizer):
        self._network = network

    def __call__(self, workload):
        started = get_synchronized_time()
        with torch.inference_mode():
            _generate_episodes(self._network, workload, workload.sample_prompts(AUDIT_PROMPT_COUNT))
        return get_synchronized_time() - started
