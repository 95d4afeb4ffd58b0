"""A mock vLLM server on 127.0.0.1 that runs a tiny model with plain transformers and PEFT."""

import copy
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import torch
from mock_endpoint import serve_http_handler
from peft import PeftModel

# A real server takes missing values from generation_config. The mock rejects the request instead.
NEUTRAL_SAMPLING_PARAMETERS = {
    "top_k": 0,
    "top_p": 1,
    "min_p": 0,
    "repetition_penalty": 1,
    "ignore_eos": True,
    "n": 1,
}
NEUTRAL_SAMPLING_PARAMETERS |= {"presence_penalty": 0, "frequency_penalty": 0}
REQUIRED_PARAMETERS = {"model", "prompt", "max_tokens", "temperature", "seed"}
OPTIONAL_PARAMETERS = {"stop_token_ids", "return_token_ids", "echo", "logprobs"}


def build_error_response(status, message, error_type="BadRequestError"):
    return status, {"error": {"message": message, "type": error_type, "param": None, "code": status}}


@dataclass
class MockVllm:
    """The configuration, state and request handlers of the mock server."""

    network: Any
    max_lora_rank: int = 16
    max_model_len: int = 4096
    allows_lora_updates: bool = True
    can_read_files: bool = True
    applies_adapters: bool = True
    api_key: str | None = None
    response_hook: Any = None
    """Takes a completion's request and choice, and returns a replacement status and body, or None."""
    adapters: dict[str, Any] = field(default_factory=dict)
    loaded_adapter_names: list[str] = field(default_factory=list)
    sampled_model_names: list[str] = field(default_factory=list)

    def handle_request(self, path, body):
        if path == "/v1/models":
            base = {"id": "served", "parent": None, "max_model_len": self.max_model_len}
            return 200, {"data": [base, *({"id": name, "parent": "served"} for name in self.adapters)]}
        if path == "/v1/completions":
            return self._generate_completion(body)
        if path == "/v1/load_lora_adapter" and self.allows_lora_updates:
            return self._load_adapter(body["lora_name"], Path(body["lora_path"]))
        if path == "/v1/unload_lora_adapter" and self.allows_lora_updates:
            if self.adapters.pop(body["lora_name"], None) is None:
                return build_error_response(404, "The lora adapter cannot be found.", "NotFoundError")
            return 200, "Success"
        return 404, {"detail": "Not Found"}

    def _load_adapter(self, name, directory):
        if name in self.loaded_adapter_names:
            return build_error_response(400, "A name that was used before would hit a stale prefix cache.")
        if not (self.can_read_files and directory.is_absolute() and directory.is_dir()):
            return build_error_response(
                404, f"Loading lora {name} failed: No adapter found for {directory}", "NotFoundError"
            )
        if (rank := json.loads((directory / "adapter_config.json").read_text())["r"]) > self.max_lora_rank:
            message = f"LoRA rank {rank} is greater than max_lora_rank {self.max_lora_rank}."
            return build_error_response(500, message, "InternalServerError")
        adapted = PeftModel.from_pretrained(copy.deepcopy(self.network), directory)
        self.adapters[name] = adapted if self.applies_adapters else self.network
        self.loaded_adapter_names.append(name)
        return 200, "Success"

    @torch.no_grad()
    def _generate_completion(self, body):
        if {
            name: value
            for name, value in body.items()
            if name not in REQUIRED_PARAMETERS | OPTIONAL_PARAMETERS
        } != NEUTRAL_SAMPLING_PARAMETERS:
            return build_error_response(400, "unknown or missing sampling parameters")
        if (
            not body.keys() >= REQUIRED_PARAMETERS
            or len(body["prompt"]) + body["max_tokens"] > self.max_model_len
        ):
            return build_error_response(400, "incomplete or too long")
        if (network := {"served": self.network, **self.adapters}.get(body["model"])) is None:
            return build_error_response(404, "The model does not exist.", "NotFoundError")
        generator, generated_ids, finish_reason = torch.Generator().manual_seed(body["seed"]), [], "length"
        while len(generated_ids) < body["max_tokens"] and finish_reason == "length":
            ids = torch.tensor([body["prompt"] + generated_ids])
            logits = network(input_ids=ids, logits_to_keep=1).logits[0, -1]
            if temperature := body["temperature"]:
                generated_ids.append(
                    int((logits / temperature).softmax(-1).multinomial(1, generator=generator))
                )
            else:
                generated_ids.append(int(logits.argmax()))
            finish_reason = "stop" if generated_ids[-1] in body.get("stop_token_ids", ()) else "length"
        choice = {
            "finish_reason": finish_reason,
            "token_ids": generated_ids if body.get("return_token_ids") else None,
        }
        if body.get("echo") and body.get("logprobs") is not None:
            ids = torch.tensor([body["prompt"] + generated_ids])
            scores = network(input_ids=ids).logits[0, :-1].log_softmax(-1).gather(1, ids[0, 1:, None])
            choice["logprobs"] = {"token_logprobs": [None, *scores[:, 0].tolist()]}
        else:
            self.sampled_model_names.append(body["model"])
        return (self.response_hook and self.response_hook(body, choice)) or (200, {"choices": [choice]})


@contextmanager
def serve_mock_vllm(mock):
    """Serve mock, and yield its /v1 URL."""
    request_lock = threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
            if mock.api_key and self.headers["Authorization"] != f"Bearer {mock.api_key}":
                status, response_body = 401, {"error": "Unauthorized"}
            else:
                with request_lock:
                    status, response_body = mock.handle_request(self.path, body)
            content = (
                response_body if isinstance(response_body, str) else json.dumps(response_body)
            ).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            if not isinstance(response_body, str):
                self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(content)

        def do_POST(self):
            self.do_GET()

        def log_message(self, *args):
            pass

    with serve_http_handler(Handler) as url:
        yield url
