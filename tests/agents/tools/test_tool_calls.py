"""Validation and execution of calls to built-in and Python tools."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unknow.agents.tools.base import MAX_OBSERVATION_CHARACTERS, Observation, call_tool
from unknow.agents.tools.builtin import create_calculator_tool, create_hash_tool
from unknow.agents.tools.python import create_python_tool, wrap_function_as_tool
from unknow.core.errors import UnknowError
from unknow.models.protocol import ToolCall

USER_TOOLS_SOURCE = '''
from __future__ import annotations
import datetime
from pydantic import BaseModel

class Filter(BaseModel):
    city: str

seen = []

async def lookup(name: str, /, json: int = 2, where: Filter | None = None):
    """Find a
    customer."""
    seen.append(name)
    return {"name": name, "n": json, "city": where and where.city, "on": datetime.date(2020, 1, 2)}

def history():
    return seen
'''

HANGING_TOOL_PROGRAM = """
import threading
from unknow.agents.tools.base import call_tool
from unknow.agents.tools.python import wrap_function_as_tool
from unknow.models.protocol import ToolCall
def hang():
    threading.Event().wait()
print(call_tool([wrap_function_as_tool(hang)], ToolCall("hang", {}), 0.05).error)
"""


def invoke_tool(tool, /, **arguments):
    return call_tool([tool], ToolCall(tool.spec.name, arguments), 10)


@pytest.mark.parametrize(
    "invalid_call",
    [
        ToolCall("digest", {"text": "a"}),
        ToolCall("hash", {}),
        ToolCall("hash", {"text": "a", "salt": "b"}),
        ToolCall("hash", {"text": ["a"]}),
    ],
)
def test_invalid_call_is_not_a_tool_failure(invalid_call):
    observation = call_tool([create_hash_tool()], invalid_call, 10)
    assert observation.text.startswith("Error: ")
    assert observation.error == ""


@pytest.mark.parametrize("error", [TypeError("broken"), SystemExit("broken")])
def test_tool_exception_is_reported_as_failure(error):
    def crash():
        raise error

    observation = invoke_tool(wrap_function_as_tool(crash))
    assert observation.error == f"tool 'crash' raised {type(error).__name__}: broken"
    assert observation.text.startswith("Error: ")


def test_hung_tool_times_out_and_lets_python_exit():
    result = subprocess.run(
        [sys.executable, "-c", HANGING_TOOL_PROGRAM], capture_output=True, timeout=60, check=True
    )
    assert result.stdout.decode().strip() == "tool 'hang' timed out after 0.05 s"


def test_long_observation_is_truncated_with_notice():
    text = invoke_tool(wrap_function_as_tool(lambda: "x" * 10_000)).text
    assert text == "x" * MAX_OBSERVATION_CHARACTERS + "\n[Cut at 4000 characters.]"


def test_renamed_hash_tool_coerces_number_to_string():
    tool = create_hash_tool().with_name("digest")
    assert (tool.spec.name, tool.spec.description) == ("digest", create_hash_tool().spec.description)
    assert (
        invoke_tool(tool, text=123).text == "a665a45920422f9d417e4867efdc4fb8a04a1f3fff1fa07e998e86f7f7a27ae3"
    )


@pytest.mark.parametrize(
    ("expression", "expected"),
    [(" 17 * 23", "391"), ("0.1 + 0.2", "0.3"), ("8 ÷ 2", "4"), ("1 + 2^3", "9"), ("-sqrt(16)", "-4")],
)
def test_calculator_evaluates_expression(expression, expected):
    assert invoke_tool(create_calculator_tool(), expression=expression) == Observation(expected)


@pytest.mark.parametrize(
    "expression",
    ["", "1/0", "9**9**9", "1e999", "(-8)**0.5", "'a' * 3", "print(1)", "round(1, -10**9)", "1+" * 300 + "1"],
)
def test_calculator_rejects_invalid_expression(expression):
    observation = invoke_tool(create_calculator_tool(), expression=expression)
    assert observation.text.startswith("Error: ")
    assert observation.error == ""


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("019+-*/%^(). ", max_size=14))
def test_calculator_never_fails(expression):
    assert invoke_tool(create_calculator_tool(), expression=expression).error == ""


def test_python_tools_validate_arguments_and_share_module_state(tmp_path):
    (tmp_path / "tools.py").write_text(USER_TOOLS_SOURCE)
    lookup = create_python_tool("tools.py:lookup", tmp_path)
    assert lookup.spec.description == "Find a customer."
    assert lookup.spec.parameters["required"] == ["name"]
    assert lookup.spec.parameters["properties"]["name"] == {"type": "string"}
    observation = invoke_tool(lookup, name="Åse", json="3", where={"city": "Oslo"})
    assert observation == Observation('{"name": "Åse", "n": 3, "city": "Oslo", "on": "2020-01-02"}')
    rejected = invoke_tool(lookup, name="Ivo", json="many")
    assert rejected.text.startswith("Error: json: ")
    assert rejected.error == ""
    assert invoke_tool(create_python_tool("tools.py:history", tmp_path)).text == '["Åse"]'


@pytest.mark.parametrize(
    ("reference", "source", "message"),
    [
        ("tools.py", "", "expected FILE.py:FUNCTION"),
        ("absent.py:f", "", "absent.py: no such file"),
        ("tools.py:f", "f = 1", "no function named 'f'"),
        ("tools.py:f", "def f(:", "SyntaxError"),
        ("tools.py:f", "raise SystemExit(3)", "SystemExit"),
        ("tools.py:f", "class A: ...\ndef f(a: A): ...", "cannot be described"),
        ("tools.py:f", "def f(a: Missing): ...", "cannot be described.*Missing"),
    ],
)
def test_invalid_python_tool_raises_descriptive_error(tmp_path, reference, source, message):
    (tmp_path / "tools.py").write_text(source)
    with pytest.raises(UnknowError, match=message):
        create_python_tool(reference, tmp_path)


def test_tool_supports_type_aliases_lazy_imports_and_unresolvable_return_type(tmp_path):
    (tmp_path / "units_of_length.py").write_text("PER_METRE = {'cm': 100, 'mm': 1000}\n")
    (tmp_path / "tools.py").write_text(
        "from typing import TYPE_CHECKING, Literal\n"
        "lazy from units_of_length import PER_METRE\n"
        "if TYPE_CHECKING:\n    from numbers import Real\n"
        "type Unit = Literal['cm', 'mm']\n"
        "def convert(metres: int, unit: 'Unit') -> Real:\n    return metres * PER_METRE[unit]\n"
    )
    convert = create_python_tool("tools.py:convert", tmp_path)
    assert invoke_tool(convert, metres="2", unit="cm").text == "200"
    assert invoke_tool(convert, metres=2, unit="km").text.startswith("Error: unit: ")


def test_builtin_method_can_be_wrapped_as_tool():
    assert invoke_tool(wrap_function_as_tool({"Ivo": "Oslo"}.get), key="Ivo").text == "Oslo"
