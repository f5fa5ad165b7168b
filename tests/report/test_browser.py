import os

import pytest
from playwright.sync_api import expect

from pipeline.report.files import write_reports
from tests.support import records
from tests.support.browser import chromium, chromium_path


@pytest.fixture(scope="module")
def browser():
    if not chromium_path():
        (pytest.fail if os.environ.get("CI") and os.name == "posix" else pytest.skip)("Chromium is not installed")
    with chromium() as started:
        yield started


@pytest.fixture
def opened(browser, folder):
    """Opens a run's report from disk. No page may log an error or load anything else."""
    context = browser.new_context()
    trouble = []

    def open_report(run):
        write_reports(folder, run)
        page = context.new_page()
        page.on("pageerror", trouble.append)
        page.on("console", trouble.append)
        page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        page.goto((folder.path / "report.html").as_uri())
        return page

    yield open_report
    context.close()
    assert trouble == []


def test_the_first_screen_has_the_verdict_the_cause_and_the_grid_in_words(opened):
    page = opened(records.failed_run())
    expect(page.locator("h1")).to_have_text("Failed 1 of 5 cells passed, 4 failed")
    expect(page.locator(".cause")).to_contain_text(records.SYMBOL)
    expect(page.locator(".grid")).to_be_in_viewport(ratio=1)
    expect(page.locator(".cell b")).to_have_text(["failed", "failed", "passed", "failed", "failed"])
    expect(page.locator(".cell").last).to_contain_text(records.LINK_CHECK)
    expect(page.locator("#failures article")).to_have_count(1)
    targets = "links => links.map(link => Boolean(document.getElementById(link.hash.slice(1))))"
    assert set(page.locator("a[href^='#']").evaluate_all(targets)) == {True}


def test_the_keyboard_leads_from_a_cell_to_its_log(opened, folder):
    log = folder.file(records.LINUX[0], "kernels/build #1.log")
    log.parent.mkdir(parents=True)
    log.write_text("the log")
    run = records.run()
    run.cells[0].components[0].stages[-1].log = "kernels/build #1.log"
    page = opened(run)
    for key in ("Tab", "Enter", "Tab", "Tab"):
        page.keyboard.press(key)
    assert page.evaluate("document.activeElement.href") == log.as_uri()


def test_only_files_inside_the_run_are_linked(opened, folder):
    (folder.path.parent / "outside.log").touch()
    paths = ["../outside.log", str(folder.path.parent / "outside.log"), "javascript:void(0)", "missing.log"]
    page = opened(records.run(findings=[records.finding(input=path) for path in paths]))
    expect(page.locator("article")).to_have_count(4)
    expect(page.locator("article a")).to_have_count(0)


def test_foreign_text_stays_text(opened):
    elements = "[...document.querySelectorAll('*')].map(e => e.tagName + e.getAttributeNames())"
    plain = opened(records.run_saying("plain")).evaluate(elements)
    markup = "\"'></script></title><!--<script><img src=x onerror=console.log(1)>{{ 7 * 7 }}&amp;"
    page = opened(records.run_saying(markup))
    assert page.evaluate(elements) == plain
    expect(page.locator("#changes code")).to_have_text([markup, markup])
    expect(page.locator("#failures h3").first).to_have_text(markup)
    assert opened(records.run_saying("half a colour code \x1b[")).evaluate(elements) == plain


def test_the_policy_refuses_any_other_script(browser, folder):
    write_reports(folder, records.run())
    report = folder.path / "report.html"
    report.write_bytes(report.read_bytes().replace(b"</main>", b"</main><script>window.ran = true</script>"))
    with browser.new_page() as page:
        page.goto(report.as_uri())
        assert page.evaluate("window.ran") is None


def test_100_000_transitions_are_searched_filtered_and_paged(opened):
    run = records.large_run(100_000)
    page = opened(run)
    shown, rows = page.locator("#shown"), page.locator("#changes tbody tr")
    expect(shown).to_have_text("1 to 50 of 100,000")
    expect(rows).to_have_count(50)
    expect(rows.first).to_contain_text("regression")
    page.locator("#next").press("Enter")
    expect(shown).to_have_text("51 to 100 of 100,000")
    page.fill("#search", " MIOPEN test_09876 ")
    expect(rows.locator("code")).to_have_text([f"test_ops::test_09876{n}" for n in range(10)])
    page.select_option("#kind", "regressions")
    expect(shown).to_have_text("Nothing matches")
    page.fill("#search", "")
    expect(shown).to_have_text("1 to 50 of 100")
    page.select_option("#kind", "")
    page.select_option("#cell", run.cells[0].id)
    expect(shown).to_have_text("1 to 50 of 391")
    expect(page.locator(".grid a.cell")).to_have_count(256)
    expect(page.locator(".grid a.cell:visible b")).to_have_text(["failed", "incomplete"])


CONTRASTS = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (c) => (c /= 255) <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4;
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = (e) => {
    const colour = channels(getComputedStyle(e).backgroundColor);
    return colour[3] === 0 ? behind(e.parentElement) : colour;
  };
  return [...document.querySelectorAll("body *")].map((e) => {
    const ratio = light(channels(getComputedStyle(e).color)) / light(behind(e));
    return Math.max(ratio, 1 / ratio);
  });
}"""


def test_it_is_legible_in_light_and_dark_and_fits_a_phone(opened):
    page = opened(records.failed_run())
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert min(page.evaluate(CONTRASTS)) >= 4.5
    assert len(backgrounds) == 2
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_code_is_shown_as_code_and_a_test_name_wraps_only_between_its_parts(opened):
    name = "test_ops::TestCommonCUDA::test_compare_cpu_nn_functional_conv_transpose2d_cuda_complex128"
    run = records.failed_run()
    run.findings[0].explanation = ["It is called under `USE_ROCM`."]
    run.comparison.changes = [records.change(name, reason="a long reason " * 30)]
    run.comparison.still_failing = [records.change(name, "fail", "fail", reason="a long reason " * 30)]
    page = opened(run)
    page.set_viewport_size({"width": 800, "height": 700})
    page.click("#transitions summary")
    expect(page.locator(".why code")).to_have_text("USE_ROCM")
    lines = """codes => codes.flatMap(code => [...code.childNodes].filter(part => part.data).map(part => {
      const range = document.createRange();
      range.selectNode(part);
      return range.getClientRects().length;
    }))"""
    assert page.locator("#transitions code").evaluate_all(lines) == [1] * 6
