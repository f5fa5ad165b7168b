"""A run as one comment on its pull request: what is new, what is not this change's fault, and what started passing."""

from collections.abc import Iterator

from msgspec.structs import replace

from pipeline.record.findings import TEST_FINDINGS, Finding, failed_test_id
from pipeline.report.blocks import Block, Paragraph, Section
from pipeline.report.markdown import head_markdown, section_markdown
from pipeline.report.sections import changes_table, failure_cards, fixed_cards, marks_table, sections
from pipeline.report.view import View

MOST_BYTES = 65_536  # GitHub's limit, which counts characters
_MOST_ROWS = (20, 5, 1, 0)  # of each list, tried in turn


def comment_marker(name: str) -> str:
    """The first line of the comment, by which a later run finds it."""
    return f"<!-- rocm-pipeline {name} -->"


def comment_markdown(view: View, name: str, report_url: str | None, commit: str = "") -> str:
    compared = view.run.marks is not None or view.baseline
    parts = [
        Section("new", "New failures" if compared else "Failures", list(_new(view))),
        *(section for section in sections(view) if section.id in _blocking_sections(view)),
        Section("known", "Not this change's fault", list(_known(view))),
        Section("passing", "Started passing", list(_started_passing(view))),
    ]
    # A later run that ends with no verdict leaves this comment in place, so it says what it is about.
    footer = [f"This is the result for commit {commit[:12]}."] if commit else []
    footer += [f"[The workflow run]({report_url}) has the full report."] if report_url else []
    head = View(replace(view.run, gate=None)) if view.run.verdict == "failed" else view  # the gate repeats the failures
    for most in _MOST_ROWS:
        middle = [section_markdown(part, most) for part in parts if part.blocks]
        text = "\n\n".join([comment_marker(name), head_markdown(head, most), *middle, *footer]) + "\n"
        if len(text.encode()) <= MOST_BYTES:
            break
    return text


def _blocking_sections(view: View) -> set[str]:
    required = {"not-run"} if any(step.item.required for step in view.not_run) else set()
    return required | ({fact.section for fact in view.facts if fact.tone == "bad"} & {"promises", "kernels", "timings"})


def _is_new(view: View, finding: Finding, known: set[tuple[str | None, str | None]]) -> bool:
    """With a history, failed tests are listed from their marks, which are not cut short as findings are."""
    if finding.kind == "infrastructure" or (view.run.marks is not None and finding.rule in TEST_FINDINGS):
        return False
    return not finding.cells or any((finding.id, cell) not in known for cell in finding.cells)


def _new(view: View) -> Iterator[Block]:
    known = {(mark.finding, mark.cell) for mark in view.run.marks or () if mark.mark != "new"}
    known |= {(failed_test_id(change.test), change.cell) for change in view.comparison.still_failing}
    yield from failure_cards(view, [finding for finding in view.run.findings if _is_new(view, finding, known)])
    yield from marks_table(view, "new", tests_only=True)
    if lost := [shared for shared in view.regressions if shared.item.after != "fail"]:
        yield changes_table(view, lost, "Tests that passed in the baseline, and are skipped or gone")


def _known(view: View) -> Iterator[Block]:
    yield from marks_table(view, "already-failing")
    yield from marks_table(view, "flaky")
    if view.run.marks is None and view.still_failing:
        yield changes_table(view, view.still_failing, "Failing in the baseline too")
    for finding in (finding for finding in view.run.findings if finding.kind == "infrastructure"):
        yield Paragraph(f"The machine or a service failed in {view.where(finding.cells)}: {finding.message}")


def _started_passing(view: View) -> Iterator[Block]:
    yield from fixed_cards(view)
    yield from marks_table(view, "fixed")
    passing = [s for s in view.transitions if s.item.after == "pass" and s.item.before in ("fail", "skip", "xfail")]
    if passing:
        yield changes_table(view, passing, "Failing or skipped in the baseline")
