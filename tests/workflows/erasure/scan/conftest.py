"""Fixtures for the `scan` tests."""

import pytest

from unknow import Fact, Target, scan


class ScanWorkspace:
    """An input directory to scan, a directory for its redacted copy, and default targets."""

    def __init__(self, root):
        self.input_directory, self.copy_directory, self.root = root / "in", root / "copies", root
        self.input_directory.mkdir()
        birth_fact = Fact(question="When was Mara Voss born?", answer="12 May 1984")
        self.targets = [Target(name="Mara Voss", secrets=("+47 555 01 234",), facts=(birth_fact,))]

    def write_file(self, name, content):
        path = self.input_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def scan(self, **options):
        return scan(self.input_directory, targets=self.targets, **options)

    def redact(self, expected_copy_verdict="clear", **options):
        """Scan with `redact_to`, then assert that the inputs are unchanged and check the copy's verdict."""
        original_state = self._snapshot_inputs()
        result = self.scan(redact_to=self.copy_directory, **options)
        assert self._snapshot_inputs() == original_state
        assert scan(self.copy_directory, targets=self.targets).verdict == expected_copy_verdict
        return result

    def redact_file(self, name, content):
        """Write one input file, assert that it is redacted, and return the text of its copy."""
        self.write_file(name, content)
        result = self.redact()
        assert result.findings
        assert [copy.outcome for copy in result.copies] == ["cleaned"], result.copies
        return (self.copy_directory / name).read_bytes().decode()

    def _snapshot_inputs(self):
        files = (path for path in self.input_directory.rglob("*") if path.is_file())
        return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.fixture
def workspace(tmp_path):
    return ScanWorkspace(tmp_path)


@pytest.fixture(scope="session")
def create_workspace(tmp_path_factory):
    """Return a workspace factory for Hypothesis tests, which cannot use function-scoped fixtures."""
    return lambda: ScanWorkspace(tmp_path_factory.mktemp("workspace"))
