"""Tests of the target types and the targets file."""

import pytest

from unknow.core.errors import UnknowError
from unknow.identity.target import Fact, ResolvedTarget, Target, read_targets


def write_and_read_targets(directory, yaml):
    path = directory / "targets.yaml"
    path.write_text(yaml, encoding="utf-8")
    return read_targets(path)


def test_read_targets_parses_every_field(tmp_path):
    (tmp_path / "chapter.txt").write_text("It was a dark night.")
    yaml = """
targets:
  - name: Mara Voss
    aliases: M. Voss
    secrets: [0047555, 12:30]
    facts: [{question: "Which country?", answer: NO}]
    texts: chapter.txt
  - name: Jon Berg
"""
    assert write_and_read_targets(tmp_path, yaml) == [
        Target(
            name="Mara Voss",
            aliases=("M. Voss",),
            secrets=("0047555", "12:30"),
            facts=(Fact(question="Which country?", answer="NO"),),
            texts=("It was a dark night.",),
        ),
        Target(name="Jon Berg"),
    ]


@pytest.mark.parametrize(
    ("yaml", "expected_message"),
    [
        ("targets: []", "no targets"),
        ("", "targets"),
        ("targets: [{name: A, secret: hunter2}]", "secret"),
        ("targets: [{name: ' ', secrets: hunter2}]", "letter or a digit"),
        ("targets: [{name: '***'}]", "letter or a digit"),
        ("targets: [{name: A, secrets: ['--', hunter2]}]", "letter or a digit"),
        ("targets: [{name: A, facts: [{answer: hunter2}]}]", "question"),
        ("targets: [{name: Mara Voss}, {name: MARA  VOSS}]", "1 and 2 have a duplicate name"),
        ("targets: [{name: A, texts: missing.txt}]", "missing.txt"),
        ("targets: [{name: A, texts: blank.txt}]", "blank.txt"),
        ("targets: [{name: A, secrets: [hunter2}", "targets.yaml"),
    ],
)
def test_invalid_file_error_names_cause_and_omits_secrets(tmp_path, yaml, expected_message):
    (tmp_path / "blank.txt").write_text("...")
    with pytest.raises(UnknowError, match=expected_message) as caught:
        write_and_read_targets(tmp_path, yaml)
    assert "hunter2" not in str(caught.value)


def test_target_name_without_words_is_rejected():
    with pytest.raises(UnknowError, match="letter or a digit"):
        Target(name="?")


def test_resolved_target_replaces_only_the_specified_fields():
    facts = (Fact(question="Where was she born?", answer="Oslo"),)
    target = Target(name="Mara Voss", aliases=("M. Voss",), secrets=("ZX-99812",), facts=facts)
    resolved = ResolvedTarget.from_target(target, aliases=["Mara Holm"], facts=())
    assert (resolved.aliases, resolved.secrets, resolved.facts) == (("Mara Holm",), ("ZX-99812",), ())
    assert isinstance(resolved.merge(target), ResolvedTarget)


@pytest.mark.parametrize("fingerprints", ["", "ah0206dh"])
def test_resolved_target_serializes_like_target(fingerprints):
    facts = (Fact(question="Where was she born?", answer="Oslo"),)
    target = Target(name="Mara Voss", facts=facts, texts=("It was dark.",), fingerprints=fingerprints)
    resolved = ResolvedTarget.from_target(target)
    assert resolved.model_dump_json() == target.model_dump_json()
    assert repr(resolved.model_dump()) == repr(target.model_dump())
