"""Parsing and error messages of YAML and JSON settings files."""

import traceback

import pytest
from pydantic import BaseModel

from unknow.core.errors import UnknowError
from unknow.core.settings_files import read_settings
from unknow.core.text_files import read_text


class Person(BaseModel, extra="forbid"):
    name: str
    secrets: tuple[str, ...] = ()
    age: int = 0


class People(BaseModel, extra="forbid"):
    people: list[Person]


def test_yaml_scalars_are_not_coerced(write_file):
    path = write_file(
        "p.yaml", "\ufeffpeople:\r\n- name: no\r\n  age: 41\r\n  secrets: [007, +47 555, 1.10, 12:30]"
    )
    expected = Person(name="no", age=41, secrets=("007", "+47 555", "1.10", "12:30"))
    assert read_settings(path, People).people == [expected]


@pytest.mark.parametrize("name", ["Where was she born?", "Иван 王伟 𠮷 محمد", "1e3", "2020-01-02", "C#9"])
def test_flow_mapping_accepts_unquoted_text(write_file, name):
    path = write_file("p.yaml", f"people:\u00a0[{{name: {name}, age: 3}}]  # 1 person")
    assert read_settings(path, People).people == [Person(name=name, age=3)]


def test_null_values_are_omitted(write_file):
    path = write_file("p.yaml", "people:\n- name: Null\n  age: null\n  secrets:\n-\n")
    assert read_settings(path, People).people == [Person(name="Null")]


def test_json_accepts_tabs_numbers_and_nulls(write_file):
    path = write_file(
        "p.json", '{\n\t"people": [{"name": "\\ud842\\udfb7", "secrets": [1.10], "age": null}]}'
    )
    assert read_settings(path, People).people == [Person(name="𠮷", secrets=("1.10",))]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "people: is required"),
        ("hunter2", "should be a mapping"),
        ("people:\n- name: a\n  age: hunter2", r"line 3: people\[0\].age"),
        ("people:\n- name: a\n  secrets: hunter2", "line 3.*should be a list"),
        ("people:\n- name: a\n  secret: hunter2", "line 3.*secret: is not a known setting"),
        ("people:\n- name: a\n  name: hunter2", "line 3: duplicate key 'name', first given on line 2"),
        ("people:\n- name: *hunter2", "line 2: not valid YAML"),
        ("people:\n- name: !hunter2", "line 2.*needs quotes"),
        ("people:\n- name: &hunter2", "line 2"),
        ("people:\n- name: 𠮷é\n  secrets:\n  - hunter2 #4711", "line 4.*# needs quotes"),
        ("people:\n- name: a\n  secrets:\n  - #4711", "line 4.*# needs quotes"),
        ("people:\n- name: a\n  secrets: [&hunter2]", "line 3.*& needs quotes"),
        ("people: [{name: Voss, hunter2}]", "line 1.*a value with a comma"),
        ("people:\n- name: PIN: hunter2", "line 2.*quotes"),
        pytest.param("[" * 100_000, "nested too deeply|nesting depth", id="deep"),
        ("people:\n- name: 'hunter2\n\n", "starts on line 2"),
        ("people:\n\t- name: hunter2", "line 2.*Indent with spaces"),
        ("people: &a [*a]", "aliases"),
        ("# 王伟王伟王伟\npeople: \x00\n\n\n", "line 2.*control characters"),
    ],
)
def test_error_names_location_but_not_value(write_file, text, message):
    with pytest.raises(UnknowError, match=message) as caught:
        read_settings(write_file("p.yaml", text), People)
    assert "p.yaml" in str(caught.value)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_alias_bomb_is_rejected(write_file):
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 12)]
    with pytest.raises(UnknowError, match="aliases"):
        read_settings(write_file("p.yaml", "\n".join(["a0: &a0 x", *levels])), People)


def test_missing_or_non_utf8_file_raises_descriptive_error(write_file, tmp_path):
    with pytest.raises(UnknowError, match="no such file"):
        read_text(tmp_path / "absent.txt")
    with pytest.raises(UnknowError, match="line 2: not UTF-8"):
        read_text(write_file("old.txt", "a\nTromsø".encode("cp1252")))
    for encoding in ("utf-16", "utf-16-le", "utf-16-be"):
        with pytest.raises(UnknowError, match="line 1: not UTF-8"):
            read_text(write_file("wide.txt", "Mara Voss".encode(encoding)))
