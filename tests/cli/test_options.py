"""Each command's options are generated from its config class, and reach its Python function."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from unknow.cli import main, running
from unknow.cli.commands import COMMANDS, HARNESS_COMMANDS
from unknow.cli.options import generate_parameters
from unknow.workflows.unlearning.config import MethodOptions, TrainingOptions

COMMAND_LINES = [
    *(pytest.param([spec.name], spec, id=spec.name) for spec in COMMANDS),
    *(pytest.param(["harness", spec.name], spec, id=f"harness {spec.name}") for spec in HARNESS_COMMANDS),
]
PYTHON_ONLY_KEYWORDS = {
    "guard": {"on_ready", "stop"},
    "guard-mcp": {"on_ready", "stop"},
    "demo": {*MethodOptions.model_fields, *TrainingOptions.model_fields} - {"recipe"},
}
VALID_VALUES = {
    "action": "log",
    "baseline": "sft",
    "benchmark": "tofu",
    "calibration": "blank",
    "cost": "spam=2",
    "cue": "It is {letter}.",
    "mode": "bare",
    "path": "memory",
    "recipe": "plain",
    "retrieval": "always",
    "skip": "latent",
    "style": "think",
}


@pytest.fixture
def parse_keywords(monkeypatch):
    """Return a function from a command line to the keywords that its Python function receives."""
    monkeypatch.setattr(running, "configure_logging", lambda **_: None)

    def parse(*arguments):
        keywords = {}
        monkeypatch.setattr(running, "_call_and_print", lambda _, parsed, **__: keywords.update(parsed) or 0)
        result = CliRunner().invoke(main.app, arguments)
        assert result.exit_code == 0, result.output
        return keywords

    return parse


@pytest.mark.parametrize(("arguments", "spec"), COMMAND_LINES)
def test_every_keyword_is_an_option_that_its_config_accepts(parse_keywords, arguments, spec):
    for parameter in generate_parameters(spec.get_config_class(), has_json_flag=False):
        assert parameter.help
        value = VALID_VALUES.get(parameter.name, "0.5" if parameter.metavar == "X" else "32")
        if parameter.param_type_name == "argument":
            arguments = [*arguments, value]
        else:
            arguments = [*arguments, *parameter.opts, *([] if parameter.is_flag else [value])]
    keywords = parse_keywords(*arguments)
    expected = set(inspect.signature(spec.get_function()).parameters) - PYTHON_ONLY_KEYWORDS.get(
        spec.name, set()
    )
    assert set(keywords) == expected
    assert spec.get_config_class()(**keywords).model_fields_set == expected


def test_omitted_options_are_not_forwarded_but_zero_is(parse_keywords):
    keywords = parse_keywords("forget", "--out=o", "--target=A", "--target=B", "--grpo-steps=0")
    assert keywords == {"out": Path("o"), "target": ["A", "B"], "grpo_steps": 0}


def test_demo_has_default_output_directory(parse_keywords):
    assert parse_keywords("demo")["out"].match("runs/demo-*")


def test_config_classes_import_no_workflow_code():
    program = (
        "import sys\n"
        "from unknow.cli.commands import COMMANDS, HARNESS_COMMANDS\n"
        "for spec in COMMANDS + HARNESS_COMMANDS:\n"
        "    spec.get_config_class()\n"
        "print(*(name for name, module in list(sys.modules.items()) if not hasattr(module, '__path__')))"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy_prefixes = ("torch", "unknow.agents", "unknow.models", "unknow.workflows")
    heavy_modules = [name for name in modules if name.startswith(heavy_prefixes)]
    assert {name.rpartition(".")[2] for name in heavy_modules} == {"config", "options"}
