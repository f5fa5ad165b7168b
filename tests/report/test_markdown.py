import re

import pytest

from pipeline.report.markdown import markdown_of
from pipeline.report.view import View
from tests.support import records


def headings(text):
    return re.findall(r"^## (.*)", text, re.MULTILINE)


def test_the_verdict_and_grid_lead_and_the_sections_keep_their_order():
    text = markdown_of(View(records.failed_run()))
    assert text.startswith("# ❌ Failed: 1 of 5 cells passed, 4 failed\n")
    assert text.index("| System | gfx90a |") < text.index("## ")
    assert headings(text) == [
        "Pins and patches",
        "Promises",
        "Failures",
        "Test transitions",
        "Kernel code changes",
        "Not run",
        "Where the time went",
        "Cells",
    ]
    assert text.count("### ❌ link failure") == 1


def test_long_lists_are_shortened_before_any_section_goes():
    run = records.large_run(2000)
    whole, short = markdown_of(View(run)), markdown_of(View(run), limit=30_000)
    assert "And 1,500 more in the HTML report." in whole
    assert "And 1,990 more in the HTML report." in short
    assert headings(short) == headings(whole)


@pytest.mark.parametrize("limit", [0, 3, 60, 700, 1500, 3000, 5000])
def test_any_limit_is_kept_by_whole_sections(limit):
    run = records.failed_run()
    text = markdown_of(View(run), limit=limit)
    assert len(text.encode()) <= limit
    whole = markdown_of(View(run))
    assert all(section.strip() in whole for section in text.partition("Left out for size")[0].split("\n## "))
    assert ("Left out for size" in text) == (limit >= 700)


def test_failures_are_the_last_to_go():
    assert headings(markdown_of(View(records.failed_run()), limit=2000)) == ["Failures"]


def test_one_huge_section_does_not_take_the_others_with_it():
    run = records.failed_run()
    run.findings[0].excerpt = ["é" * 100_000]
    assert len(headings(markdown_of(View(run), limit=50_000))) == 7


def test_code_in_an_explanation_is_code():
    run = records.run(findings=[records.finding(explanation=["It is under `if(USE_CK)` in *this* cell."])])
    assert "It is under `if(USE_CK)` in \\*this\\* cell." in markdown_of(View(run))
