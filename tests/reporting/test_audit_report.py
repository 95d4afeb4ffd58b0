"""The HTML report of `audit` and `forget`, with its curves and number formats."""

import pytest
from selectolax.lexbor import LexborHTMLParser

from unknow.reporting.audit import render_audit_report
from unknow.reporting.curves import build_curves
from unknow.reporting.formatting import format_number, format_percent


def parse_report(result):
    return LexborHTMLParser(render_audit_report(result.model_dump(mode="json")))


def get_leak_bar_widths(report):
    return [bar.attributes["width"] for bar in report.css_first(".bars").css("rect")]


def test_heading_is_summary_and_bars_are_in_stage_order(forget_result):
    report = parse_report(forget_result)
    assert report.css_first("h1").text() == forget_result.summary
    assert get_leak_bar_widths(report) == ["100.00%", "100.00%", "0.00%", "100.00%", "0.00%", "0.00%"]
    assert len(report.css("polyline")) == 3


def test_audit_report_has_one_stage_and_no_training_curves(forget_result):
    report = parse_report(forget_result.stages.parametric)
    assert get_leak_bar_widths(report) == ["0.00%", "100.00%"]
    assert not report.css("polyline, select[name=stage]")


def test_missing_rate_is_not_drawn_as_zero(forget_result):
    final = forget_result.stages.final
    missing_rates = final.leak.model_copy(update={"alone": None, "tools": None})
    report = parse_report(
        final.model_copy(update={"leak": missing_rates, "channels": {}, "incidental": None})
    )
    assert get_leak_bar_widths(report) == []
    assert report.css_first(".bars").text().count("not measured") == 2


def test_report_has_no_external_references_and_escapes_text(forget_result, injection_markup):
    report = parse_report(forget_result)
    assert not report.css("[src], [href]")
    assert len(report.css("script")) == 2
    assert injection_markup in [cell.text() for cell in report.css("dd")]
    assert report.css_first("meta[http-equiv]").attributes["content"].startswith("default-src 'none'")


def test_curves_skip_missing_and_nan_values():
    (curve,) = build_curves([{"loss": 2}, {}, {"loss": None}, {"loss": float("nan")}, {"loss": 1}])
    assert curve.points.split()[:2] == ["0.00,0.00", "100.00,50.00"]
    assert (curve.low, curve.high, curve.last) == (0, 2, 1)


@pytest.mark.parametrize(("value", "expected"), [(0, "0%"), (0.001, "<1%"), (0.999, ">99%"), (1, "100%")])
def test_percent_is_not_rounded_to_zero_or_hundred(value, expected):
    assert format_percent(value) == expected


@pytest.mark.parametrize(
    ("value", "expected"), [(1264, "1,264"), (99.7, "100"), (-0.5, "−0.5"), (2e-5, "2e-05")]
)
def test_large_number_is_formatted_without_exponent(value, expected):
    assert format_number(value, 2) == expected
