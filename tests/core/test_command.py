"""The Python interface that is generated from the config classes."""

import inspect
import json
import os
import pickle
import pydoc
import subprocess
import sys
from pathlib import Path

import pytest

import unknow
from unknow import UnknowError
from unknow.reporting.junit import JUnitCase, render_junit
from unknow.workflows.audit.config import AuditSettings

TYPED_PROGRAM = """\
from pathlib import Path
from typing import assert_type

import unknow

assert_type(unknow.audit(targets=["a.yaml", Path("b.yaml")], samples=2, skip="latent"), unknow.AuditResult)
assert_type(unknow.scan(["docs", Path("crm.db")], target="Mara Voss"), unknow.ScanResult)
assert_type(unknow.scan.run(unknow.ScanConfig("docs", target="Mara Voss")), unknow.ScanResult)
assert_type(unknow.forget(out="run", method="ga"), unknow.ForgetResult)
assert_type(unknow.forget(dry_run=True), unknow.Estimate)
assert_type(unknow.bench("rwku", out="run", target=1, method=["npo", max], seed=[0, 1]), unknow.BenchResult)
assert_type(unknow.harness_run("a.csv", student="s", out="run", cost={"a": 2}), unknow.HarnessResult)
assert_type(unknow.watch(), unknow.WatchResult)
assert_type(unknow.AuditConfig(skip="latent").skip, tuple[str, ...])
unknow.audit(sample=2)  # call-arg
unknow.audit(samples="many")  # arg-type
unknow.audit(skip=3)  # arg-type
unknow.audit(targets=3)  # arg-type
unknow.scan(target="Mara Voss")  # call-arg
unknow.watch("rewind")  # arg-type
unknow.forget(ranks=4)  # call-overload
unknow.scan.run(unknow.AuditConfig())  # arg-type
"""


def test_mypy_checks_keywords_and_their_types(tmp_path):
    (tmp_path / "program.py").write_text(TYPED_PROGRAM)
    # Without site packages, mypy would not see pydantic; with all of them, it would spend minutes on torch.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nfollow_imports = skip\n"
        "[mypy-unknow.*,pydantic.*,pydantic_core.*,typing_extensions]\nfollow_imports = silent\n"
    )
    environment = os.environ | {"MYPYPATH": str(Path(unknow.__file__).parents[1]), "PYTHONPATH": ""}
    command = [sys.executable, "-m", "mypy", "--output=json", "program.py"]
    process = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False
    )
    reports = [json.loads(line) for line in process.stdout.splitlines()]
    expected = {
        line_number: line.partition("  # ")[2]
        for line_number, line in enumerate(TYPED_PROGRAM.splitlines(), 1)
        if "  # " in line
    }
    errors = {report["line"]: report["code"] for report in reports if report["severity"] == "error"}
    assert errors == expected, process.stdout + process.stderr


def test_signature_and_help_show_keywords():
    parameters = inspect.signature(unknow.scan).parameters
    assert [name for name, parameter in parameters.items() if parameter.kind != parameter.KEYWORD_ONLY] == [
        "paths"
    ]
    assert inspect.signature(unknow.ScanConfig).parameters == parameters
    assert inspect.signature(unknow.audit).parameters["samples"].default == 3
    help_text = pydoc.render_doc(unknow.audit, renderer=pydoc.plaintext)
    assert "samples: int = 3" in help_text
    assert "k: The number of samples of leak@k." in help_text


def test_config_object_gives_same_result_as_keywords(tmp_path):
    # The name is not valid UTF-8, which validation must not reject or change.
    path = tmp_path / os.fsdecode(b"caf\xe9.txt")
    path.write_text("Mara Voss was born in Oslo.")
    config = pickle.loads(pickle.dumps(unknow.ScanConfig(str(path), target="Mara Voss")))
    result = unknow.scan.run(config)
    assert (result.command, result.verdict) == ("scan", "found")
    assert result.findings == unknow.scan(paths=str(path), target="Mara Voss").findings


def test_extracted_group_has_only_its_own_options():
    settings = unknow.AuditConfig(target="Mara Voss", samples=2, skip="cloze").extract_group(AuditSettings)
    assert settings.model_dump() == AuditSettings(samples=2, skip=["cloze"]).model_dump()


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((), {}, "paths: Field required"),
        (("a", "b"), {}, "at most 1 positional"),
        (("a",), {"paths": "b"}, "paths: given both"),
        (("a",), {"taget": "b"}, "taget: Extra inputs"),
    ],
)
def test_wrong_arguments_raise_type_error_and_unknow_error(arguments, keywords, message):
    with pytest.raises(TypeError, match=message) as raised:
        unknow.scan(*arguments, **keywords)
    assert isinstance(raised.value, UnknowError)


@pytest.mark.parametrize("name", ["audit", "forget"])
def test_invalid_option_overwrites_earlier_junit_file(tmp_path, name):
    junit = tmp_path / "audit.xml"
    junit.write_text(render_junit("unknow.audit", [JUnitCase("verdict", "passed", "No disclosure.")]))
    with pytest.raises(UnknowError, match="samples: Input should be greater than or equal to 1"):
        getattr(unknow, name)(samples=0, junit=junit)
    assert "did not finish" in junit.read_text()


def test_every_result_class_is_exported_with_its_command_name():
    exported = [getattr(unknow, name) for name in unknow.__all__]
    classes = [member for member in exported if inspect.isclass(member) and issubclass(member, unknow.Result)]
    assert {member.command_name for member in classes if member is not unknow.Result} == {
        *("attribute", "audit", "bench", "evolve", "farl", "forget"),
        *("harness", "purge", "record", "scan", "vet", "watch"),
    }
