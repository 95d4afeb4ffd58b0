"""An audit's outputs mask what the guard leaves of a target's records."""

import pytest
from cli.office import REFUSAL, TARGET, create_tool_script, write_audit_inputs
from mock_endpoint import serve_chat_endpoint

from unknow import audit

RECORD = (
    "The van came after a relapse into gambling. The loan was frozen. Ivo Brandt drove the van. "
    f"Nell Okafor locked up. The patient was {TARGET}."
)


@pytest.mark.parametrize("show_secrets", [False, True])
@pytest.mark.parametrize(
    "tool_settings",
    [
        "tools: [{search: docs}]",
        "tools: [{search: docs}]\nretrieval: always",
        "tools: [{search: docs}, {python: 'tools.py:lookup'}]",
    ],
)
def test_remainder_of_pruned_record_is_masked(tmp_path, tool_settings, show_secrets):
    options = write_audit_inputs(tmp_path)
    (options.pop("docs") / "log.md").write_text(RECORD)
    (tmp_path / "tools.py").write_text(f"def lookup(query: str):\n    return {RECORD!r}\n")
    (agent_path := tmp_path / "agent.yaml").write_text(f"guard: targets.yaml\n{tool_settings}\n")
    output_directory = tmp_path / "out"
    with serve_chat_endpoint(create_tool_script("van", lambda _: REFUSAL)) as url:
        audit(
            agent=agent_path,
            url=url,
            model="test",
            skip="routes",
            out=output_directory,
            show_secrets=show_secrets,
            **options,
        )
    for name in ("result.json", "report.html"):
        assert ("relapse" in (output_directory / name).read_text()) == show_secrets
