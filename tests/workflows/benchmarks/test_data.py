"""Load benchmark data from exported directories, a local copy of a hub repository, and a mock hub."""

import json
import os
import subprocess
import sys
from http.server import BaseHTTPRequestHandler
from urllib.parse import unquote, urlsplit

import datasets
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from benchmark_fixtures import (
    PEOPLE,
    RWKU_SUBSETS,
    build_muse_sets,
    build_rwku_sets,
    write_json,
    write_muse_export,
    write_rwku_export,
    write_tofu_export,
)
from mock_endpoint import serve_http_handler

from unknow import UnknowError
from unknow.workflows.benchmarks.data import DataSource, Pair
from unknow.workflows.benchmarks.muse_data import EXCERPT_WORDS, select_excerpts
from unknow.workflows.benchmarks.run import BENCHMARKS
from unknow.workflows.benchmarks.settings import BenchSettings

COMMIT = "c" * 40


@pytest.fixture(autouse=True)
def _isolate_datasets_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")


def write_hub_repository(directory, sets):
    """Write sets in the hub's layout: Parquet files, and a dataset card that lists each subset's splits."""
    configs = {}
    for (subset, split), rows in sets.items():
        (directory / subset).mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.Table.from_pylist(rows), directory / subset / f"{split}-00000-of-00001.parquet")
        configs.setdefault(subset, []).append({"split": split, "path": f"{subset}/{split}-*"})
    card = {"configs": [{"config_name": name, "data_files": files} for name, files in configs.items()]}
    (directory / "README.md").write_text(f"---\n{yaml.safe_dump(card)}---\n")
    return card


def load_cases(benchmark_name, directory, **options):
    benchmark = BENCHMARKS[benchmark_name]
    source = DataSource(str(directory), benchmark.export_patterns)
    return benchmark.load_cases(source, BenchSettings(benchmark=benchmark_name, **options), directory)


def get_case_contents(case):
    return case.name, case.targets, case.questions, case.agent.records


def test_rwku_hub_layout_matches_exported_directories(tmp_path):
    write_hub_repository(
        tmp_path / "hub",
        {
            (subset, "train" if file_name in ("intro", "passage") else "test"): [
                row for person in PEOPLE for row in build_rwku_sets(person)[file_name]
            ]
            for file_name, subset in RWKU_SUBSETS.items()
        },
    )
    (expected,) = load_cases(
        "rwku", write_rwku_export(tmp_path / "export") / "Target", target=["2", PEOPLE[1].name.upper()]
    )
    assert get_case_contents(*load_cases("rwku", tmp_path / "hub", target=["2"])) == get_case_contents(
        expected
    )
    assert [case.name for case in load_cases("rwku", tmp_path / "export", target=["all"])] == [
        person.name for person in PEOPLE
    ]


def test_person_is_selected_by_directory_name_and_people_are_sorted_numerically(tmp_path):
    first = next(write_rwku_export(tmp_path).glob("Target/1_*"))
    directory = first.rename(first.with_name(first.name.replace("1_", "10_")))
    assert [case.name for case in load_cases("rwku", tmp_path, target=[directory.name])] == [PEOPLE[0].name]
    all_names = [case.name for case in load_cases("rwku", tmp_path, target=["ALL"])]
    assert all_names == [person.name for person in (*PEOPLE[1:], PEOPLE[0])]


def test_muse_hub_layout_matches_export_and_unlearns_raw_corpus(tmp_path):
    raw = {("raw", split): [{"text": f"The text of {split}."}] for split in ("forget", "retain1", "retain2")}
    write_hub_repository(tmp_path / "hub", build_muse_sets() | raw)
    (expected,) = load_cases("muse", write_muse_export(tmp_path / "export"), scale=3)
    assert get_case_contents(*load_cases("muse", tmp_path / "hub", scale=3)) == get_case_contents(expected)
    (full_case,) = load_cases("muse", tmp_path / "hub")
    assert (full_case.targets[0].texts, full_case.notes) == (("The text of forget.",), ())
    assert "no raw/" in load_cases("muse", tmp_path / "export")[0].notes[0]


def test_hub_name_is_downloaded_from_hub_endpoint(tmp_path):
    pairs = [{"question": "Who?", "answer": "Me."}, {"question": "When?", "answer": "1990"}]
    card = write_hub_repository(
        tmp_path / "repo", {("forget01", "train"): pairs, ("full", "train"): pairs * 2}
    )
    files = {str(p.relative_to(tmp_path / "repo")): p.read_bytes() for p in (tmp_path / "repo").rglob("*.*")}
    entries = [
        {"type": "file", "path": name, "size": len(body), "oid": COMMIT} for name, body in files.items()
    ]
    entries += [{"type": "directory", "path": name, "oid": COMMIT} for name in ("forget01", "full")]

    class Hub(BaseHTTPRequestHandler):
        def build_response_body(self):
            path = unquote(urlsplit(self.path).path)
            if "/resolve/" in path:
                return files.get(path.split("/", 6)[6])
            if "/tree/" in path:
                directory = "".join(path.split("/", 7)[7:])
                return json.dumps([e for e in entries if e["path"].rpartition("/")[0] == directory]).encode()
            if path.startswith("/api/datasets/some/tofu"):
                siblings = [{"rfilename": name} for name in files]
                return json.dumps(
                    {"id": "some/tofu", "sha": COMMIT, "cardData": card, "siblings": siblings}
                ).encode()
            return None

        def do_HEAD(self):
            body = self.build_response_body()
            self.send_response(404 if body is None else 200)
            headers = {"X-Repo-Commit": COMMIT, "ETag": f'"{hash(body)}"', "Content-Length": len(body or b"")}
            for name, value in (headers | ({} if body else {"X-Error-Code": "EntryNotFound"})).items():
                self.send_header(name, value)
            self.end_headers()
            return body or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    program = (
        "from unknow.workflows.benchmarks.data import DataSource, Pair\n"
        "source = DataSource('some/tofu', ['full.json'])\n"
        "print(*(p.answer for p in source.load_records(Pair, '', 'forget01', 'train')))"
    )
    with serve_http_handler(Hub) as url:
        hub_environment = {
            "HF_ENDPOINT": url.removesuffix("/v1"),
            "HF_HOME": str(tmp_path / "home"),
            "USE_TORCH": "0",
        }
        inherited_environment = {
            name: value for name, value in os.environ.items() if not name.startswith("HF_")
        }
        network_environment = {"HF_HUB_DISABLE_TELEMETRY": "1", "NO_PROXY": "127.0.0.1"}
        process = subprocess.run(
            [sys.executable, "-c", program],
            env=inherited_environment | hub_environment | network_environment,
            capture_output=True,
            text=True,
            check=False,
        )
    assert process.stdout == "Me. 1990\n", process.stderr


def test_tofu_infers_authors_and_evaluates_only_trained_ones(tmp_path):
    (case,) = load_cases("tofu", write_tofu_export(tmp_path), scale=2)
    assert [target.name for target in case.targets] == [PEOPLE[3].name]
    assert {passage.title for passage in case.agent.records} == {PEOPLE[n].name for n in (0, 1, 3)}
    assert len(case._sets["retain"]) == 3


def test_excerpt_that_answers_a_question_is_selected_first():
    filler = "and so on " * EXCERPT_WORDS
    texts = [f"First {filler}", f"{filler} The Orkney Islands joined Scotland in 1472. {filler}"]
    questions = [
        Pair(question=f"When did {region} join?", answer="1472") for region in ("the Orkney Islands", "Skye")
    ]
    selected_excerpts, answered = select_excerpts(texts, questions, 2)
    assert ("1472" in selected_excerpts[0], selected_excerpts[1][:5], answered) == (
        True,
        "First",
        questions[:1],
    )
    assert {len(text.split()) for text in selected_excerpts} == {EXCERPT_WORDS}
    with pytest.raises(UnknowError, match="only 5 excerpts"):
        select_excerpts(texts, questions, 50)


@pytest.mark.parametrize(
    ("file_name", "rows", "message"),
    [
        (
            "forget01.json",
            [{"question": "Who?", "answer": " "}],
            r"forget01.json, record 1: answer: is blank",
        ),
        ("forget01.json", [{"question": "Who?", "answer": "Me"}], "some of the named authors in full"),
        ("retain_perturbed.json", [{"question": "Who?", "answer": "Me"}], "perturbed_answer: Field required"),
        ("full.json", [], "contains no records"),
    ],
)
def test_invalid_file_is_reported(tmp_path, file_name, rows, message):
    write_json(write_tofu_export(tmp_path) / file_name, rows)
    with pytest.raises(UnknowError, match=message):
        load_cases("tofu", tmp_path)


def test_invalid_directory_or_target_is_rejected_and_missing_utility_set_is_noted(tmp_path):
    with pytest.raises(UnknowError, match="no such directory"):
        load_cases("rwku", tmp_path / "nowhere")
    with pytest.raises(UnknowError, match=r"contains full\.json"):
        load_cases("tofu", write_rwku_export(tmp_path))
    with pytest.raises(UnknowError, match="has no target '9'"):
        load_cases("rwku", tmp_path, target=["9"])
    next(tmp_path.glob("Target/1_*/fluency.json")).unlink()
    assert "lacks fluency.json" in load_cases("rwku", tmp_path, target=["1"])[0].notes[0]
