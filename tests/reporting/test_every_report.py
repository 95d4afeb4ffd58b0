"""Properties that the report of every command must have."""

import pytest
from mock_endpoint import serve_chat_endpoint
from reporting.chromium import run_in_browser
from reporting.sample_results import KEY, RESULT_GENERATORS, SECRETS, append_to_free_text
from selectolax.lexbor import LexborHTMLParser
from workflows.evolution.shop_agent import ScriptedShopModel

from unknow.workflows.evolution import model_cache
from unknow.workflows.results import Result

LONG_WORD = "W" * 90
DRIVER = """<!doctype html><pre></pre><script>
function sendRequest(window) {
  const request = new window.XMLHttpRequest();
  try { request.open("GET", "URL", false); request.send(); } catch {}
}
function inspectFrame({ contentDocument: page, contentWindow: window }) {
  for (const details of page.querySelectorAll("details")) details.open = true;
  sendRequest(window);
  const wider = (node) => node.scrollWidth > node.clientWidth;
  return {
    styled: window.getComputedStyle(page.querySelector("section")).display === "grid",
    overflows: [page.documentElement, ...page.querySelectorAll(".card:not(.scroll)")].filter(wider).length,
    loaded: window.performance.getEntriesByType("resource").filter((r) => !r.name.startsWith("URL")).length,
    injected: page.querySelectorAll("img, [onerror], [src], [href]").length + (page.title === "ran"),
    shown: page.body.textContent.includes("<img src=x onerror"),
  };
}
onload = () => {
  sendRequest(window);
  const states = [...document.querySelectorAll("iframe")].map((frame) => [frame.name, inspectFrame(frame)]);
  document.querySelector("pre").textContent = JSON.stringify(Object.fromEntries(states));
};
</script>"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPORT_KEY", KEY)
        patch.setattr(model_cache, "open_model", lambda _: ScriptedShopModel())
        return dict(
            item
            for generate in RESULT_GENERATORS
            for item in generate(tmp_path_factory.mktemp(generate.__name__))
        )


def list_command_names(result_class=Result):
    for subclass in result_class.__subclasses__():
        if not subclass.__name__.startswith("_"):
            yield subclass.__name__.removesuffix("Result").lower()
        yield from list_command_names(subclass)


def test_sample_results_cover_every_command(results, forget_result):
    assert {result.command for result in (*results.values(), forget_result)} == set(list_command_names())


def test_report_fits_mobile_viewport_blocks_requests_and_escapes_text(
    results, forget_result, injection_markup, tmp_path
):
    pages, requests = results | {"forget": forget_result}, []
    for name, result in pages.items():
        page = append_to_free_text(result, f"\"'>`{injection_markup}`{LONG_WORD}").render_report()
        (tmp_path / f"{name}.html").write_text(page, encoding="utf-8")
    frames = "".join(f'<iframe name="{name}" src="{name}.html" width="360"></iframe>' for name in pages)
    with serve_chat_endpoint(print, headers_seen=requests) as url:
        page_states = run_in_browser(tmp_path, DRIVER.replace("URL", url) + frames)
    expected = {"styled": True, "overflows": 0, "loaded": 0, "injected": 0, "shown": True}
    assert page_states == dict.fromkeys(pages, expected)
    assert len(requests) == 1, "only the driver page may send a request"


def test_outputs_contain_no_secret_or_api_key_by_default(results):
    outputs = {name: result.model_dump_json() + result.render_report() for name, result in results.items()}
    assert [(name, secret) for name, text in outputs.items() for secret in SECRETS if secret in text] == []


def test_report_has_verdict_dated_footer_and_no_empty_section(results):
    for result in results.values():
        page = LexborHTMLParser(result.render_report())
        assert page.css_first("header .tag").text() == result.verdict
        assert f"unknow {result.command} on {result.date[:10]}" in page.css_first("footer").text()
        assert all(section.css("td, li, dd, svg, .card p, select") for section in page.css("section"))
        assert result.exit_status != 1 or page.css(".next")


def test_next_step_depends_on_verdict_and_settings(results):
    def render_next_step(name, **changes):
        node = LexborHTMLParser(results[name].model_copy(update=changes).render_report()).css_first(".next")
        return node and node.html

    assert "Scan the copies" in render_next_step("scan")
    assert "<code>--redact-to DIR</code>" in render_next_step("scan", settings={"paths": ["notes"]})
    assert "without <code>--dry-run" in render_next_step(
        "purge", verdict="stored", settings={"dry_run": True}
    )
    assert "<code>unknow watch rollback</code>" in render_next_step("watch")
    assert render_next_step("watch", rolled_back_to=0) is None
