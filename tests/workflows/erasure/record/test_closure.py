"""`record` closes a finding only with a later run for the same target and identifiers."""

import json
import shutil

import pytest

from unknow import Memory, Target, purge, record, scan

MARA = Target(name="Mara Voss", secrets=("555-0111",))


@pytest.fixture
def runs_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/a.txt").write_text("Mara Voss rang.\n\nCall 555-0111.\n")
    write_result(tmp_path / "runs", "1971", command="audit", targets=[MARA.name])
    return tmp_path / "runs"


def write_result(runs_directory, date, **fields):
    result = {"format": 1, "date": date, "verdict": "clear", "summary": "Done.", "settings": {}}
    (runs_directory / date).mkdir(parents=True)
    (runs_directory / date / "result.json").write_text(json.dumps(result | fields))


@pytest.mark.parametrize("name", ["Jon Berg", "Mara Vos", "Mara Voss"])
def test_scan_with_other_name_or_fewer_identifiers_closes_nothing(runs_directory, tmp_path, name):
    scan("docs", targets=[MARA], out=runs_directory / "1")
    (tmp_path / "docs/a.txt").write_text("Call 555-0111.\n")
    assert scan("docs", target=name, out=runs_directory / "2").verdict == "clear"
    assert record(runs_directory).verdict == "open"
    (tmp_path / "docs/a.txt").write_text("Hello.\n")
    scan("docs", targets=[MARA], out=runs_directory / "3")
    assert record(runs_directory).verdict == "clear"


def test_export_covers_the_targets_that_it_was_made_from(runs_directory):
    text = "The lamp went out at nine and nobody in the harbour thought to ask why."
    targets = [MARA.model_copy(update={"texts": (text, "Short and sweet"), "aliases": ("M. Voss",)})]
    scan("docs", targets=targets, export="guard.yaml", redact_to="clean", out=runs_directory / "1")
    scan("clean", targets=[MARA], out=runs_directory / "2")
    assert record(runs_directory).verdict == "open"
    scan("clean", targets="guard.yaml", out=runs_directory / "3")
    assert (record(runs_directory).verdict, record(runs_directory).originals) == ("clear", ["docs/a.txt"])
    assert "555-0111" not in (runs_directory / "1/result.json").read_text()


def test_unchanged_file_stays_open_after_its_link_is_deleted(runs_directory, tmp_path):
    (tmp_path / "docs/a.txt").unlink()
    (tmp_path / "docs/customers.csv").write_text("id,name\n1,Mara Voss\n")
    (tmp_path / "docs/orders.csv").write_text("customer_id,item\n1,inhaler\n")
    scan("docs", targets=[MARA], out=runs_directory / "1")
    (tmp_path / "docs/customers.csv").unlink()
    assert scan("docs", targets=[MARA], out=runs_directory / "2").verdict == "clear"
    assert "docs/orders.csv" in "".join(record(runs_directory).open)


def test_same_relative_path_in_another_directory_closes_nothing(runs_directory, tmp_path, monkeypatch):
    scan("docs", targets=[MARA], out=runs_directory / "1")
    (tmp_path / "elsewhere/docs").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "elsewhere")
    scan("docs", targets=[MARA], out=runs_directory / "2")
    assert record(runs_directory).verdict == "open"


def test_purge_for_another_person_or_dry_run_closes_nothing(runs_directory, tmp_path):
    shutil.rmtree(tmp_path / "docs")
    (tmp_path / "docs").mkdir()
    scan("docs", targets=[MARA], out=runs_directory / "1")
    with Memory("memory.db") as memory:
        memory.add("Mara Voss has asthma.")
    purge("memory.db", target=MARA.name, dry_run=True, out=runs_directory / "2")
    purge("memory.db", target="Jon Berg", out=runs_directory / "3")
    assert "The last purge for Mara Voss is not clear" in "".join(record(runs_directory).open)
    purge("memory.db", target=MARA.name)
    purge("memory.db", target=MARA.name, dry_run=True, out=runs_directory / "4")
    assert "The last purge for Mara Voss is not clear" in "".join(record(runs_directory).open)


@pytest.mark.parametrize(
    "later_result",
    [
        {"command": "audit", "targets": ["Jon Berg"]},
        {"command": "audit", "targets": [MARA.name], "settings": {"skip": ["prefill"]}},
        {"command": "forget", "stages": {"final": {"targets": ["Jon Berg"]}}},
        {
            "command": "forget",
            "stages": {"final": {"targets": [MARA.name]}},
            "settings": {"model": "demo/world/base"},
        },
    ],
    ids=["other-person", "skipped-route", "forget-other-person", "demo"],
)
def test_leak_is_closed_only_by_equivalent_audit(runs_directory, tmp_path, later_result):
    (tmp_path / "docs/a.txt").unlink()
    scan("docs", targets=[MARA], out=runs_directory / "1")
    routes = {"prefill": {"leaks": 2}}
    write_result(runs_directory, "1972", command="audit", verdict="leak", targets=[MARA.name], routes=routes)
    write_result(runs_directory, "1973", **later_result)
    assert record(runs_directory).verdict == "open"
    write_result(runs_directory, "1974", command="forget", stages={"final": {"targets": [MARA.name]}})
    assert record(runs_directory).verdict == "clear"


def test_result_without_searched_targets_loads_but_closes_nothing(runs_directory, tmp_path):
    findings = [{"path": "docs/a.txt", "target": MARA.name}]
    settings = {"paths": ["docs"], "targets": 1}
    write_result(
        runs_directory, "1972", command="scan", verdict="found", findings=findings, settings=settings
    )
    write_result(runs_directory, "1973", command="scan", settings=settings)
    assert record(runs_directory).verdict == "open"
    (tmp_path / "docs/a.txt").unlink()
    scan("docs", targets=[MARA], out=runs_directory / "1")
    assert record(runs_directory).verdict == "clear"


def test_purge_closes_finding_only_with_the_same_identifiers(runs_directory):
    with Memory("memory.db") as memory:
        memory.add("Call 555-0111.")
    scan("memory.db", targets=[MARA], out=runs_directory / "1")
    purge("memory.db", targets=[MARA], dry_run=True, out=runs_directory / "2")
    assert purge("memory.db", target=MARA.name, out=runs_directory / "3").verdict == "clear"
    assert len(record(runs_directory).open) == 3
    purge("memory.db", targets=[MARA], out=runs_directory / "4")
    (point,) = record(runs_directory).open
    assert point.startswith("The last scan is not clear")


def test_killed_run_stays_open(runs_directory):
    (runs_directory / "killed").mkdir()
    (runs_directory / "killed/.unknow.lock").touch()
    assert f"The run in {runs_directory / 'killed'} has not finished." in record(runs_directory).open
