import re

import pytest
from markdown_it import MarkdownIt

from pipeline.record.findings import failed_test_id
from pipeline.record.marks import Mark
from pipeline.report.comment import comment_markdown
from pipeline.report.view import View
from tests.report.test_foreign_text import MARKUP
from tests.support import records
from tests.support.github import Reply, github  # noqa: F401

CELL, PATH = records.LINUX[0], "/repos/example/meter/issues/7/comments"


def parts(run):
    head, *rest = comment_markdown(View(run), "rocm", None).split("\n## ")
    return {"": head} | dict(part.split("\n", 1) for part in rest)


def marked(run, text="why"):
    kinds = ("new", "already-failing", "flaky", "fixed")
    run.marks = [Mark(mark=kind, test=f"{text} {kind}", cell=CELL, reason=text, since=text) for kind in kinds]
    return run


def test_it_says_what_is_new_and_why_what_is_not_and_what_started_passing():
    run = marked(records.failed_run())
    run.findings.append(records.finding(id="old", message="an old error", cells=[CELL]))
    run.marks.append(Mark(mark="already-failing", finding="old", cell=CELL, reason="an old error", since="run-41"))
    run.comparison.changes.append(records.change("test_enabled"))
    found = parts(run)
    assert found[""].startswith("<!-- rocm-pipeline rocm -->\n\n# ❌ Failed")
    expected = {
        "New failures": ["why new", "calls it in every cell", "rocm-pipeline build --cell"],
        "Promises": ["3 tests still skip"],
        "Not this change's fault": ["why already-failing", "why flaky", "an old error", "since run-41"],
        "Started passing": ["why fixed", "test_enabled"],
    }
    for title, texts in expected.items():
        assert [[name for name in found if text in found[name]] for text in texts] == [[title]] * len(texts)


def test_a_failure_that_is_old_in_one_cell_is_still_new_in_another():
    run = records.failed_run()
    run.marks = [Mark(mark="already-failing", finding=run.findings[0].id, cell=CELL, since="run-41")]
    assert records.SYMBOL in parts(run)["New failures"]


def test_without_a_history_the_baseline_says_what_is_old():
    run = records.failed_run()
    run.findings = [records.finding(id=failed_test_id(test), message=test, cells=[CELL]) for test in ("t_old", "t_new")]
    run.comparison.still_failing = [records.change("t_old", "fail", "fail")]
    found = parts(run)
    assert "t_new" in found["New failures"] and "t_old" not in found["New failures"]
    assert "t_old" in found["Not this change's fault"]


@pytest.mark.parametrize("text", MARKUP)
def test_its_structure_is_the_same_whatever_the_text(text):
    def tags(said):
        comment = comment_markdown(View(marked(records.run_saying(said), said)), "rocm", None)
        return re.findall(r"<(/?\w+|!)", MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(comment))

    assert tags(text) == tags("plain")


@pytest.fixture
def comment(cli, folder, github):  # noqa: F811
    def post(run, *words):
        folder.write(run)
        return cli("comment", folder.path, "--pull-request", 7, "--repository", "example/meter", *words)

    return post


def test_one_comment_is_updated_in_place_and_nobody_elses(comment, github):  # noqa: F811
    comments = github.comments("example/meter", 7)
    quoted = {"body": "<!-- rocm-pipeline default --> is its marker", "user": {"login": "someone", "type": "User"}}
    comments += [quoted | {"id": number} for number in range(3)]
    assert comment(records.failed_run()).status == comment(records.passed_run()).status == 0
    assert [each["body"] for each in comments[:3]] == [quoted["body"]] * 3
    assert len(comments) == 4 and "# ✅ Passed" in comments[3]["body"]
    comment(records.failed_run(), "--name", "a --> b")
    assert comments[4]["body"].startswith("<!-- rocm-pipeline a%20%2D-%3E%20b -->\n")


def test_a_huge_run_fits(comment, github):  # noqa: F811
    comments = github.comments("example/meter", 7)
    findings = [records.finding(id=str(n), excerpt=["é" * 300] * 25) for n in range(600)]
    assert comment(records.run(verdict="failed", findings=findings)).status == 0
    assert "600 failures" in comments[0]["body"] and records.SYMBOL in comments[0]["body"]


def test_a_token_that_may_not_write_gives_the_summary(comment, github, tmp_path, monkeypatch):  # noqa: F811
    comments = github.comments("example/meter", 7, may_write=False)
    assert comment(records.failed_run()).status == 3
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))
    assert (comment(records.failed_run()).status, comments) == (0, [])
    assert "## New failures" in (tmp_path / "summary").read_text(encoding="utf-8")


def test_the_run_of_an_older_commit_leaves_the_comment_alone(comment, github):  # noqa: F811
    comments = github.comments("example/meter", 7)
    github.pull_request("example/meter", 7, ["a" * 40, "b" * 40])
    comment(records.passed_run(), "--commit", "b" * 40)
    comment(records.failed_run(), "--commit", "a" * 40)
    assert ["# ✅ Passed" in each["body"] for each in comments] == [True]
    assert f"for commit {'b' * 12}." in comments[0]["body"]


def test_a_new_comment_is_never_sent_twice(comment, github):  # noqa: F811
    github.api.routes[PATH] = lambda request: Reply(status=502) if request.method == "POST" else []
    assert comment(records.passed_run()).status == 3
    assert [request.method for request in github.api.requests] == ["GET", "POST"]
