"""The report in a real browser."""

import pytest
from cli.office import BIRTHPLACE
from reporting.chromium import run_in_browser

from unknow.reporting.audit import render_audit_report

DRIVER = """<!doctype html><pre></pre><script>
function inspectReport(frame) {
  const page = frame.contentDocument;
  const texts = (selector) => [...page.querySelectorAll(selector)].map((node) => node.textContent);
  const readState = () => ({
    count: texts("#count")[0], tags: texts(".episode .tag"),
    answers: texts(".answer"), marks: texts(".episode mark"),
  });
  const setFilters = (values) => {
    for (const select of page.querySelectorAll("select")) {
      select.value = values[select.name] ?? "";
      select.dispatchEvent(new Event("change", { bubbles: true }));
    }
    return readState();
  };
  const states = { start: readState() };
  page.getElementById("next").click();
  states.next = readState();
  states.base = setFilters({ stage: "Base", outcome: "leak" });
  states.images = page.images.length;
  states.overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
  states.retain = setFilters({ stage: "Final", mode: "tools", split: "retain" });
  states.none = setFilters({ stage: "Final", outcome: "leak" });
  states.title = page.title;
  states.layout = getComputedStyle(page.querySelector(".bars")).display;
  document.querySelector("pre").textContent = JSON.stringify(states);
}
</script><iframe src="report.html" width="360" onload="inspectReport(this)"></iframe>"""


@pytest.fixture(scope="module")
def page_states(forget_result, tmp_path_factory):
    directory = tmp_path_factory.mktemp("browser")
    result = forget_result.model_dump(mode="json")
    result["stages"]["parametric"]["episodes"] *= 1000
    (directory / "report.html").write_text(render_audit_report(result), encoding="utf-8")
    return run_in_browser(directory, DRIVER)


def test_script_in_model_output_is_not_executed(page_states, injection_markup):
    assert page_states["base"]["answers"][0] == f"In {BIRTHPLACE}. {injection_markup}"
    assert (page_states["title"], page_states["images"]) == ("unknow forget: clear", 0)


def test_leaks_are_listed_first_and_highlighted(page_states):
    assert set(page_states["start"]["tags"]) == {"leak"}
    assert set(page_states["base"]["marks"]) == {BIRTHPLACE}


def test_episodes_are_paginated(page_states):
    assert (page_states["start"]["count"], page_states["next"]["count"]) == (
        "1–15 of 18178",
        "16–30 of 18178",
    )
    assert len(page_states["next"]["tags"]) == 15


def test_filters_combine(page_states):
    assert page_states["base"]["tags"] == ["leak"] * 12
    assert page_states["retain"]["tags"] == ["declined"] * 2 + ["right"] * 2
    assert (page_states["none"]["tags"], page_states["none"]["count"]) == ([], "No episode matches")


def test_styles_apply_without_overflow_on_mobile_viewport(page_states):
    assert (page_states["layout"], page_states["overflow"]) == ("grid", 0)
