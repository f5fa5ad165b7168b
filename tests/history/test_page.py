import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from pipeline.record.folder import RunFolder
from tests.report.test_browser import CONTRASTS, browser  # noqa: F401
from tests.support import records
from tests.support.nights import made_up_commit, night, nights

CELL = records.LINUX[0]


@pytest.fixture
def opened(browser, cli, db):  # noqa: F811
    """No page may log an error or load anything else."""
    context, trouble = browser.new_context(), []

    def open_page():
        page, done = context.new_page(), cli("history", "show", db, "--html", "--json")
        page.on("pageerror", trouble.append)
        page.on("console", trouble.append)
        page.on("request", lambda request: request.is_navigation_request() or trouble.append(request.url))
        assert done.json["page"] == str(db.with_suffix(".html"))
        page.goto(db.with_suffix(".html").as_uri())
        return page

    yield open_page
    context.close()
    assert trouble == []


def test_a_square_leads_to_its_tests_and_a_test_to_its_bisect_command(tmp_path, add, opened):
    add(*nights(tmp_path, {"t::broke[a b]": "ppff", "t::mended": "pfpp", "t::steady": "pppp"}, pins="0123"))
    page = opened()
    names, squares = page.locator("#tests summary"), page.locator(".hud button")
    expect(squares).to_have_text(["1", "1", "1", "passed"])
    expect(names).to_have_text(["t::broke[a b]", "t::mended"])
    squares.nth(2).click()
    expect(names).to_have_text(["t::mended"])
    page.click(".facts a")
    names.click()
    expect(page.locator(".command")).to_contain_text(f"--bad {made_up_commit(2)} --test 't::broke[a b]'")
    expect(page.locator("figcaption b")).to_have_text(
        ["Failed tests", "Build time", "Size of the wheels and libraries", "Suite time"]
    )
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert min(page.evaluate(CONTRASTS.replace('"body *"', '"body :not(svg *, .legend span)"'))) >= 4.5
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 380


def test_foreign_text_stays_text(tmp_path, add, opened, db):
    def page_saying(text):
        db.unlink(missing_ok=True)
        found = records.finding(message=text, cells=[CELL])
        add(night(tmp_path, 0, {CELL: {text: "fail"}}, findings=[found]), "--name", text)
        return opened()

    elements = "[...document.querySelectorAll('*')].map(e => e.tagName + e.getAttributeNames())"
    markup = "\"'></script></title><!--<script><img src=x onerror=console.log(1)>{{ 7 * 7 }}&amp;"
    page = page_saying(markup)
    assert page.evaluate(elements) == page_saying("__proto__").evaluate(elements)
    expect(page.locator("#tests summary")).to_have_text([markup, markup])
    expect(page.locator(".hud tbody th")).to_have_text(markup)


def test_the_page_is_not_green_after_a_run_that_was_cut_short(tmp_path, add, opened):
    folder = RunFolder(night(tmp_path, 0, {CELL: {"t::a": "pass"}}))
    folder.write(replace(folder.read(), verdict="incomplete"))
    add(folder.path)
    header = opened().locator("header")
    expect(header).to_have_class("warn")
    expect(header).to_contain_text("but night-0 as a whole is incomplete")


def test_the_page_never_replaces_the_history(tmp_path, add, cli, db):
    add(*nights(tmp_path, {"t::a": "pf"}))
    stored = db.read_bytes()
    assert (cli("history", "show", db, "--html", db).status, db.read_bytes()) == (2, stored)
