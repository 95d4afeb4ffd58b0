"""Tests of `vet` on files and directories, through the Python API and the CLI."""

import json
import os
import subprocess
import sys

import pytest
from mock_endpoint import serve_chat_endpoint
from selectolax.lexbor import LexborHTMLParser

from unknow import UnknowError, vet
from unknow.code_analysis.modules import MAX_SOURCE_BYTES
from unknow.workflows.vet.checking import vet_source

VULNERABLE_SOURCE = "import os\n\ndef ping(host):\n    os.system('ping ' + host)\n"
SAFE_SOURCE = "def add(a: int, b: int):\n    return a + b\n"


@pytest.fixture
def write_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write_contents(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())

    return write_contents


def get_finding_locations(result):
    return {(file.path, finding.line, finding.cwe) for file in result.files for finding in file.findings}


def run_vet_cli(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "unknow.cli.main", "vet", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_cli_exit_status_matches_verdict_and_torch_is_not_imported(write_files):
    write_files({"a.py": VULNERABLE_SOURCE, "b.py": SAFE_SOURCE, "c.py": "def ("})
    unsafe_run, safe_run, unparsable_run = (
        run_vet_cli("a.py"),
        run_vet_cli("b.py", "--json"),
        run_vet_cli("b.py", "c.py"),
    )
    assert (unsafe_run.returncode, safe_run.returncode, unparsable_run.returncode) == (1, 0, 2)
    assert "a.py:4: CWE-78 Parameter `host` of `ping` reaches `os.system`" in unsafe_run.stdout
    assert json.loads(safe_run.stdout)["files"][0]["verdict"] == "safe"
    assert "c.py: does not parse" in unparsable_run.stdout
    assert "bandit" in unsafe_run.stderr
    assert "torch" not in {line.rpartition("|")[2].strip() for line in unsafe_run.stderr.splitlines()}


@pytest.mark.parametrize("guard_statement", ["", "    name = checks.plain(name)\n"])
def test_taint_and_guards_propagate_across_modules(write_files, guard_statement):
    write_files(
        {
            "pkg/__init__.py": "from .store import Store\n",
            "pkg/store.py": "class Store:\n    def load(self, key):\n        return open(key).read()\n",
            "pkg/checks.py": "def plain(text):\n    assert text.isalnum()\n    return text\n",
            "pkg/server.py": "from pkg import Store\nfrom . import checks\nSTORE = Store()\n"
            f"@mcp.tool()\ndef read(name: str):\n{guard_statement}    return STORE.load(name)\n",
        }
    )
    assert get_finding_locations(vet("pkg")) == (set() if guard_statement else {("pkg/store.py", 3, 22)})


def test_circular_import_and_stdlib_shadowing_do_not_hide_finding(write_files):
    write_files(
        {
            "a.py": "from b import x\n" + VULNERABLE_SOURCE + "x()",
            "b.py": "from a import x\n",
            "os.py": "def system(x): 0",
        }
    )
    result = vet(".")
    assert get_finding_locations(result) == {("a.py", 5, 78)}
    assert not any(file.reason for file in result.files)


def test_source_is_never_executed(write_files, tmp_path):
    write_files({"a.py": "import b\nopen('ran', 'w')\n", "b.py": "open('ran', 'w')\n"})
    vet(".")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.py", "b.py"]


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + VULNERABLE_SOURCE.encode(),
        VULNERABLE_SOURCE.replace("\n", "\r\n").encode(),
        VULNERABLE_SOURCE.replace("\n", "\r").encode(),
        VULNERABLE_SOURCE.replace("import os\n\n", "# coding: latin-1\nimport os # \xe9\n").encode("latin-1"),
        b"# coding: utf-7\nimport os\ndef ping(host): #+AAo-    os.system(host)\n",
    ],
)
def test_encodings_and_newlines_are_decoded_like_python(write_files, data):
    write_files({"a.py": data})
    assert get_finding_locations(vet("a.py")) == {("a.py", 4, 78)}


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"print 'old'", "does not parse"),
        (SAFE_SOURCE.encode("utf-16"), "UTF-8"),
        (b"x = '\xff'", "does not parse"),
        (b"x = " + b"(" * 5000, "does not parse"),
        (b"x = a" + b".b" * 600, "nested"),
        (b"#" * (MAX_SOURCE_BYTES + 1), "limit"),
    ],
    ids=range(6),
)
def test_invalid_or_oversized_file_is_unreadable(write_files, data, reason):
    write_files({"a.py": data, "b.py": SAFE_SOURCE})
    result = vet(".")
    assert [file.verdict for file in result.files] == ["unreadable", "safe"]
    assert reason in result.files[0].reason
    assert result.exit_status == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mcp.json", '{"command": "curl"}'),
        ("a.toml", '[a]\nb = "c"\n'),
        ("requirements.txt", "mcp==1.0\n"),
        ("a.ipynb", "{}"),
    ],
)
def test_data_file_that_parses_as_python_is_unreadable(write_files, name, text):
    write_files({name: text})
    assert vet(name).files[0].verdict == "unreadable"


def test_script_without_suffix_is_discovered_by_shebang(write_files):
    write_files(
        {
            "bin/serve": "#!/usr/bin/env python3\n" + VULNERABLE_SOURCE,
            "bin/a.py": SAFE_SOURCE,
            "bin/LICENSE": "MIT (",
        }
    )
    assert {file.path: file.verdict for file in vet("bin").files} == {
        "bin/a.py": "safe",
        "bin/serve": "unsafe",
    }


def test_recursion_limit_is_restored():
    limit = sys.getrecursionlimit()
    assert vet_source("def f(x): return eval(x" + " + x" * 450 + ")").verdict == "unsafe"
    assert sys.getrecursionlimit() == limit


def test_summary_reuse_does_not_hide_finding():
    source = "import requests\ndef get(url, n): return requests.get(url).text\n"
    for n in range(12):
        source += f"@mcp.tool()\ndef t{n}(x: str): return get('https://a{n}.example.com/?q=' + x, {n})\n"
    assert not vet_source(source).findings
    source += "@mcp.tool()\ndef last(x: str): return get('https:' + x, 0)\n"
    assert [finding.cwe for finding in vet_source(source).findings] == [918]


def test_exceeding_call_depth_limit_is_not_safe():
    chain = "".join(f"def f{n}(x): return f{n + 1}(x)\n" for n in range(60))
    assert vet_source(chain + "def f60(x): return open(x)\n").verdict != "safe"


def test_pipes_links_and_compiled_code_are_unreadable(write_files, tmp_path):
    write_files(
        {
            "in/a.py": SAFE_SOURCE,
            "in/fast.so": "",
            "outside.py": SAFE_SOURCE,
            "in/.venv/pyvenv.cfg": "",
            "in/.venv/b.py": VULNERABLE_SOURCE,
        }
    )
    os.mkfifo(tmp_path / "in/pipe.py")
    (tmp_path / "in/link.py").symlink_to(tmp_path / "outside.py")
    verdicts = {file.path[3:]: file.verdict for file in vet("in").files}
    assert verdicts == {"a.py": "safe", **dict.fromkeys(("fast.so", "link.py", "pipe.py"), "unreadable")}


@pytest.mark.parametrize(
    ("paths", "options", "expected_message"),
    [
        ("missing", {}, "no such file"),
        ("empty", {}, "No Python file"),
        ([], {}, "Specify a file"),
        ("a.py", {"sarif": "a.py"}, "must end in .sarif"),
        ("a.py", {"out": "empty"}, "not empty"),
        ("a.py", {"review_key_env": "KEY"}, "endpoint"),
    ],
)
def test_invalid_input_raises_descriptive_error(write_files, paths, options, expected_message):
    write_files({"a.py": SAFE_SOURCE, "empty/notes.txt": ""})
    with pytest.raises(UnknowError, match=expected_message):
        vet(paths, **options)


def test_source_secrets_are_omitted_from_outputs(write_files, tmp_path):
    source = (
        "import os\ndef f(x):\n    os.system(x + ' sk-a1b2c3d4e5f6g7h8i9j0k1')\n    login(password='tulip')\n"
    )
    write_files({"a.py": source})
    result = vet("a.py", out="out", sarif="out/a.sarif")
    assert [note.cwe for note in result.files[0].notes] == [259]
    output_text = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert "os.system" in output_text
    assert "a1b2c3" not in output_text
    assert "tulip" not in output_text


def test_sarif_has_finding_locations_and_reports_unreadable_files(write_files, tmp_path):
    write_files({"my tools/a.py": VULNERABLE_SOURCE, "my tools/b.py": "x = {"})
    vet(tmp_path / "my tools", sarif="vet.sarif")
    log = json.loads((tmp_path / "vet.sarif").read_text())
    ((result,), (invocation,)) = log["runs"][0]["results"], log["runs"][0]["invocations"]
    assert log["version"] == "2.1.0"
    assert (
        log["runs"][0]["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "CWE-78"
    )
    expected_location = {"artifactLocation": {"uri": "my%20tools/a.py"}, "region": {"startLine": 4}}
    assert result["locations"] == [{"physicalLocation": expected_location}]
    assert not invocation["executionSuccessful"]
    assert "'{{' was never closed" in invocation["toolExecutionNotifications"][0]["message"]["text"]


def test_html_report_escapes_source(write_files, tmp_path):
    write_files({"<i>.py": "def card(x):\n    return '<img src=x><p>' + x\n"})
    vet(".", out="out")
    page = LexborHTMLParser((tmp_path / "out/report.html").read_text(encoding="utf-8"))
    assert not page.css("img, i")
    assert page.css_first("caption").text() == "<i>.py"
    assert "'<img src=x><p>' + x" in page.body.text()


@pytest.mark.parametrize(
    ("reply", "expected_verdicts"),
    [
        ({"content": '{"findings": []}'}, ["unsafe", "safe"]),
        (
            {"content": '```json\n{"findings": [{"cwe": "CWE-20", "line": 99, "message": "x"}]}\n```'},
            ["unsafe"] * 2,
        ),
        ({"content": "It looks safe to me."}, ["unsafe", "unreadable"]),
        ({"content": 'The file says {"findings": []}'}, ["unsafe", "unreadable"]),
        ({"content": "{}"}, ["unsafe", "unreadable"]),
        ({"content": '{"findings":[{"cwe":1,"line":1,"message":"one sentence"}]}'}, ["unsafe", "unreadable"]),
    ],
)
def test_review_adds_findings_and_invalid_reply_is_not_safe(write_files, reply, expected_verdicts):
    write_files({"a.py": VULNERABLE_SOURCE, "b.py": SAFE_SOURCE})
    with serve_chat_endpoint(lambda _: reply) as url:
        assert [file.verdict for file in vet(".", review=url).files] == expected_verdicts


def test_review_requests_cover_every_line_of_long_file(write_files):
    write_files({"a.py": "".join(f"value_{n} = {n}\n" for n in range(3000))})
    request_bodies = []
    with serve_chat_endpoint(
        lambda body: request_bodies.append(str(body)) or {"content": '{"findings": []}'}
    ) as url:
        assert vet(".", review=url).verdict == "clear"
    request_text = "".join(request_bodies)
    assert len(request_bodies) > 1
    assert all(f"value_{n} = " in request_text for n in range(3000))
