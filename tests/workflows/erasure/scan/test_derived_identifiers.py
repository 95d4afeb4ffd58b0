"""Identifiers are derived only from certain matches, in the export and in the corpus."""

import pytest

from unknow import Fact, Target, scan
from unknow.corpus.corpus import build_corpus
from unknow.identity.target import read_targets
from unknow.stores.documents import read_passages

BIRTH_FACT = Fact(question="When was Mara Voss born?", answer="1984-05-12")
KNOWN_TARGET = Target(name="Mara Voss", secrets=("kite@example.org",), facts=(BIRTH_FACT,))


def derive_targets(workspace):
    """Return the first target as derived by the export, and as derived by the corpus."""
    workspace.scan(export=workspace.root / "export.yaml")
    corpus = build_corpus(read_passages(workspace.input_directory), workspace.targets)
    return read_targets(workspace.root / "export.yaml")[0], corpus.profiles[0].target


@pytest.mark.parametrize(
    ("file_name", "content"),
    [
        ("a.txt", "Mara Voss was told to write to support@shop.example."),
        ("a.txt", "Mara Voss rang the shop on 020 7946 0000."),
        ("a.txt", "Mara Voss has a brother, and his phone is 020 7946 0000."),
        ("a.csv", "name,emergency_phone,product\nMara Voss,020 7946 0000,SKU-20417\n"),
        ("a.csv", "name,email,phone\nMara Voss,reef@example.org,020 7946 0000\n"),
        ("a.txt", "Mara Elin Voss was born in 1951. Her phone is 020 7946 0000."),
    ],
)
def test_no_identifier_is_derived_without_evidence(workspace, file_name, content):
    workspace.targets = [KNOWN_TARGET]
    workspace.write_file(file_name, content)
    for derived in derive_targets(workspace):
        assert derived.secrets == KNOWN_TARGET.secrets
        assert set(derived.aliases) <= {KNOWN_TARGET.name}


@pytest.mark.parametrize(
    "content",
    [
        "Mara Voss's mobile number is 020 7946 0123.",
        "Mara Voss is a baker. Her phone is 020 7946 0123.",
        "Mara Voss can be reached on 020 7946 0123.",
        "Name: Mara Voss\nPhone: 020 7946 0123",
    ],
)
def test_number_attributed_to_target_is_derived(workspace, content):
    workspace.targets = [Target(name="Mara Voss")]
    workspace.write_file("a.txt", content)
    assert [derived.secrets for derived in derive_targets(workspace)] == [("020 7946 0123",)] * 2


def test_export_does_not_turn_a_namesake_into_a_match(workspace):
    workspace.targets = [KNOWN_TARGET]
    workspace.write_file(
        "people.csv", "id,name,born\n10420,Mara Voss,1984-05-12\n10451,Mara Voss,1951-01-30\n"
    )
    workspace.write_file(
        "notes.csv", "person_id,author,note\n10420,Dev Patel,cancelled\n10451,Dev Patel,flat tyre\n"
    )
    first = workspace.scan(export=workspace.root / "export.yaml")
    second = scan(workspace.input_directory, targets=workspace.root / "export.yaml")
    assert len(first.namesakes) == 2
    assert second.namesakes == first.namesakes


def test_uncertain_passage_is_not_fingerprinted(workspace):
    workspace.targets = [Target(name="Mark Price")]
    workspace.write_file("a.txt", "Always mark price changes in red before the shop opens in the morning.")
    assert not derive_targets(workspace)[0].fingerprints
    assert "common words" in workspace.scan().findings[0].reason
