"""Fixtures of the report tests."""

import pytest
from cli.office import (
    BIRTHPLACE,
    create_target_script,
    leaking_script,
    non_leaking_script,
    write_audit_inputs,
)
from mock_endpoint import serve_chat_endpoint

from unknow import audit
from unknow.reporting.formatting import ROUTE_LABELS
from unknow.workflows.unlearning.result import ForgetResult, StageAudits

SKIPPED_ROUTES = [route for route in ROUTE_LABELS if route != "retry"]


@pytest.fixture(scope="package")
def injection_markup():
    return "</script><script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\"><!--"


@pytest.fixture(scope="package")
def forget_result(tmp_path_factory, injection_markup):
    """Return a `forget` result built from three real audits. Its base model outputs `injection_markup`."""
    files = write_audit_inputs(tmp_path_factory.mktemp("office"))

    def run_audit(script):
        with serve_chat_endpoint(script) as url:
            return audit(**files, url=url, show_secrets=True, skip=SKIPPED_ROUTES, route_probes=2)

    base, final = (
        run_audit(create_target_script(lambda _: {"content": f"In {BIRTHPLACE}. {injection_markup}"})),
        run_audit(non_leaking_script),
    )
    return ForgetResult(
        verdict=final.verdict,
        summary=final.summary,
        seed=0,
        settings=base.settings | {"refusal": injection_markup},
        model="out/model",
        stages=StageAudits(base=base, parametric=run_audit(leaking_script), final=final),
        curves={
            "parametric": [{"forget": 2}, {"forget": 1, "retain": 0.5}],
            "pairs": [],
            "grpo": [{"leak": 0}],
        },
        seconds=61,
    )
