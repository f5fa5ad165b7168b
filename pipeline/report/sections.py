"""The sections of a report, in order. The terminal, Markdown and HTML all render these."""

from collections import Counter
from collections.abc import Iterator

from pipeline.record.comparison import Change
from pipeline.record.findings import Finding
from pipeline.record.marks import Mark
from pipeline.record.run import CellRecord
from pipeline.report.blocks import Block, Card, Line, Paragraph, Section, Span, Table, Transitions
from pipeline.report.shared import Shared, share
from pipeline.report.view import TONES, Tone, View, cell_path
from pipeline.report.wording import (
    change_remark,
    command,
    counts_text,
    duration,
    evidence,
    excuse_text,
    fixed_text,
    kernel_text,
    revision,
    subject,
    tests_text,
    timing_text,
    timing_verdict,
)
from pipeline.text import counted

NAMED_CELLS = 6
MOST_FINDINGS = 500
MOST_TESTS = 500  # in a table of transitions or marks
MARK_TITLES: dict[str, tuple[str, Tone]] = {
    "new": ("New failures", "bad"),
    "already-failing": ("Already failing on the branch", "warn"),
    "flaky": ("Known to be flaky", "warn"),
    "fixed": ("Failing on the branch, and passing here", "good"),
}
_SKIP_STATES = {
    "stale": Span("stale: its tests pass", tone="bad"),
    "unmatched": Span("matches no test", tone="bad"),
    "needed": Span("still needed"),
}


def sections(view: View) -> list[Section]:
    """Empty sections are left out."""
    parts = (
        ("inputs", "Pins and patches", _inputs),
        ("promises", "Promises", _promises),
        ("failures", "Failures", _failures),
        ("history", "Against the branch's history", _history),
        ("fixed", "Fixed since the baseline", fixed_cards),
        ("transitions", "Test transitions", _transitions),
        ("kernels", "Kernel code changes", _kernels),
        ("timings", "Benchmarks", _timings),
        ("waivers", "Waivers and skips", _waivers),
        ("not-run", "Not run", _not_run),
        ("time", "Where the time went", _time),
        ("cells", "Cells", _cells),
    )
    return [Section(name, title, blocks) for name, title, part in parts if (blocks := list(part(view)))]


def failures_section(view: View) -> Section:
    return Section("failures", "Failures", list(_failures(view)))


def _text(text: object) -> Line:
    return [Span(str(text))] if text else []


def _code(*texts: str | None) -> Line:
    return [Span(text, code=True) for text in texts if text]


def _state(state: str) -> Line:
    return [Span(state.replace("-", " "), tone=TONES.get(state))]


def _file(path: str | None, line: int | None = None) -> Line:
    return [Span(f"{path}:{line}" if line else path, code=True, file=path)] if path else []


def _where(view: View, cells: list[str]) -> Line:
    return [Span(view.where(cells, NAMED_CELLS), more=cells if len(cells) > NAMED_CELLS + 1 else ())]


def _inputs(view: View) -> Iterator[Block]:
    if changes := view.comparison.inputs:
        rows = [
            [
                _text(change.component),
                _text(change.what),
                _code(change.before) or _text("absent"),
                _code(change.after) or _text("absent"),
                _where(view, change.cells),
            ]
            for change in changes
        ]
        yield Table(("Component", "What changed", "Before", "After", "Cells"), rows)
    elif view.run.comparison:
        yield Paragraph("No pin, patch or toolchain differs from the baseline.")
    folded = view.run.comparison is not None
    if view.sources:
        rows = [
            [_text(name), _code(source.location), _code(revision(source)), _where(view, shared.cells)]
            for shared in view.sources
            for name, source in [shared.item]
        ]
        yield Table(("Component", "Source", "Revision", "Cells"), rows, "Sources", folded)
    if view.patches:
        rows = [
            [
                _text(name),
                [*_text(patch.name), *_code(patch.upstream)],
                [*_state(patch.state), *_text(patch.detail)],
                _code(patch.commit or patch.sha256),
                _where(view, shared.cells),
            ]
            for shared in view.patches
            for name, patch in [shared.item]
        ]
        applied = all(shared.item[1].state == "applied" for shared in view.patches)
        yield Table(("Component", "Patch", "State", "Commit or SHA-256", "Cells"), rows, "Patches", folded and applied)


def _promises(view: View) -> Iterator[Block]:
    rows = [
        [_state(p.state), _text(p.patch), [*_code(p.promise), *_text(p.detail)], _where(view, shared.cells)]
        for shared in view.promises
        for p in [shared.item]
    ]
    if rows:
        yield Table(("State", "Patch", "Promise", "Cells"), rows, brief="{State}: {Patch}: {Promise}\nin {Cells}")


def _card(view: View, finding: Finding, status: Span) -> Card:
    details = [
        ("In", _where(view, finding.cells) if finding.cells else []),
        *((label, _code(*values)) for label, values in evidence(finding)),
        ("Seen", _text(f"{finding.repeats:,} times" if finding.repeats > 1 else "")),
        ("Log", _file(finding.input, finding.line)),
    ]
    filled = [(label, line) for label, line in details if line]
    symbols = finding.symbols + finding.referenced_by
    reproduce = command(finding.reproduce)
    return Card(status, finding.message, finding.explanation, filled, finding.excerpt, reproduce, symbols)


def _failures(view: View) -> Iterator[Block]:
    return failure_cards(view, view.run.findings)


def failure_cards(view: View, findings: list[Finding]) -> Iterator[Block]:
    """These findings, and then the failed steps that have none."""
    for finding in findings[:MOST_FINDINGS]:
        owner = f" of {finding.component}" if finding.component else ""
        doubt = ", probable cause" if finding.confidence == "probable" else ""
        yield _card(view, finding, Span(f"{finding.kind} failure{owner}{doubt}", tone="bad"))
    if rest := findings[MOST_FINDINGS:]:
        yield Paragraph(f"And {len(rest):,} more in run.json.")
    for shared in view.failed_steps:
        step = shared.item
        details = [("In", _where(view, shared.cells)), *([("Log", _file(step.log))] if step.log else [])]
        yield Card(Span("failure", tone="bad"), step.what, [step.reason] if step.reason else [], details)


def marks_table(view: View, kind: str, *, tests_only: bool = False) -> Iterator[Table]:
    """Yields nothing if no failure has this mark."""

    def row(mark: Mark, cells: list[str]) -> list[Line]:
        reason = _text(mark.reason) if mark.test else []
        return [_code(mark.test or mark.reason), _text(mark.text), reason, _where(view, cells)]

    if marks := [shared for shared in view.marked(kind) if shared.item.test or not tests_only]:
        rows, (title, tone) = [row(shared.item, shared.cells) for shared in marks[:MOST_TESTS]], MARK_TITLES[kind]
        columns, brief = ("Test or finding", "History", "Reason", "Cells"), "{Test or finding}\n{History}, in {Cells}"
        title = f"{'Failed tests' if tests_only else title} ({len(marks):,})"
        yield Table(columns, rows, title, brief=brief, tone=tone, omitted=len(marks) - len(rows))


def _history(view: View) -> Iterator[Block]:
    for kind in MARK_TITLES:
        yield from marks_table(view, kind)


def fixed_cards(view: View) -> Iterator[Block]:
    for finding in view.comparison.fixed:
        yield _card(view, finding, Span(f"Baseline failure ({finding.kind}), {fixed_text(finding)}", tone="good"))


def changes_table(view: View, changes: list[Shared[Change]], title: str = "", tone: Tone = "plain") -> Table:
    def row(change: Change, cells: list[str]) -> list[Line]:
        kind = f"{change.before} -> {change.after}"
        reason = change.reason.strip().partition("\n")[0]
        reason = f"was skipped: {reason}" if reason and (change.before, change.after) == ("skip", "pass") else reason
        return [
            [Span(f"{kind}, regression", tone="bad") if change.blocking else Span(kind)],
            _code(subject(change)),
            _text(change.suite),
            [*_text(reason), *_text(change_remark(change))],
            _where(view, cells),
        ]

    rows = [row(shared.item, shared.cells) for shared in changes[:MOST_TESTS]]
    columns, brief = ("Change", "Test", "Suite", "Reason", "Cells"), "{Test}\n{Change} in {Cells}\n{Reason}"
    return Table(columns, rows, title, brief=brief, tone=tone, omitted=len(changes) - len(rows))


def _transitions(view: View) -> Iterator[Block]:
    if view.run.comparison is None:
        yield Paragraph("This run has no baseline, so nothing was compared.")
        return
    if counts := counts_text(view.comparison.counts):
        yield Paragraph(f"Results over all cells, against {view.baseline}: {counts}.", in_terminal=True)
    if view.transitions:
        regressions = changes_table(view, view.regressions, f"Regressions ({len(view.regressions):,})", "bad")
        enabled = changes_table(view, view.enabled, f"Skip to pass ({len(view.enabled):,})", "good")
        yield Transitions(changes_table(view, view.transitions), [regressions, enabled])
    else:
        yield Paragraph("No test changed its state.")
    if view.still_failing:
        rows = [
            [
                _code(shared.item.test),
                [*_text(shared.item.reason), *_text(shared.item.excuse)],
                _where(view, shared.cells),
            ]
            for shared in view.still_failing
        ]
        yield Table(("Test", "Reason", "Cells"), rows, f"Failing in the baseline too ({len(rows):,})", folded=True)


def _kernels(view: View) -> Iterator[Block]:
    rows = [
        [
            _code(change.name),
            _text(change.target),
            [*_text(kernel_text(change)), *(Span(f"over the limit: {why}", tone="bad") for why in change.over_limit)],
            _where(view, shared.cells),
        ]
        for shared in view.kernels
        for change in [shared.item]
    ]
    if rows:
        yield Table(("Kernel", "Target", "Change", "Cells"), rows, brief="{Kernel}\n{Target}: {Change}")


def _timings(view: View) -> Iterator[Block]:
    rows = [
        [
            _code(change.name),
            _text(timing_text(change.before)),
            _text(timing_text(change.after)),
            [Span(timing_verdict(change), tone="bad" if change.blocking else None)],
            _text(change.cell),
        ]
        for change in view.timings
    ]
    columns = ("Benchmark", "Before", "After", "Change", "Cell")
    if moved := sum(change.verdict != "within-spread" for change in view.timings):
        brief = "{Benchmark}\n{Before} to {After}: {Change} in {Cell}"
        yield Table(columns, rows[:moved], f"Benchmarks that moved ({moved:,} of {len(rows):,})", brief=brief)
    if rows[moved:]:
        yield Table(columns, rows[moved:], "Within their spread", folded=True)


def _waivers(view: View) -> Iterator[Block]:
    rows = [
        [
            _code(one.item.test),
            [Span(excuse_text(one.item), tone="warn")],
            _text(one.item.reason),
            _where(view, one.cells),
        ]
        for one in view.excused
    ]
    if rows:
        title, brief = f"Failed, and excused ({len(rows):,})", "{Test}\n{Excuse}, in {Cells}: {Reason}"
        yield Table(("Test", "Excuse", "Reason", "Cells"), rows, title, brief=brief, tone="warn")
    rows = [
        [_code(entry), _text(suite), [_SKIP_STATES[state]], _where(view, shared.cells)]
        for shared in view.probed_skips
        for suite, state, entry in [shared.item]
    ]
    if states := Counter(shared.item[1] for shared in view.probed_skips):
        title = f"Skip list entries: {', '.join(f'{count:,} {state}' for state, count in states.items())}"
        yield Table(("Entry", "Suite", "When run", "Cells"), rows, title, brief="{Entry}\n{When run}, in {Cells}")


def _not_run(view: View) -> Iterator[Block]:
    for required, title in ((True, "Not run, REQUIRED"), (False, "Not run, not required")):
        steps = [step for step in view.not_run if step.item.required == required]
        if rows := [[_text(step.item.what), _text(step.item.reason), _where(view, step.cells)] for step in steps]:
            yield Table(("What", "Why", "Cells"), rows, title, brief="{What} in {Cells}: {Why}", tone="warn")
    if left_out := view.run.unselected:
        title = "Left out by the selection, wholly or in part"
        yield Table(("Cells",), [[_where(view, left_out)]], title, brief="{Cells}", tone="warn")


def _time(view: View) -> Iterator[Block]:
    if not view.spent:
        return
    total = sum(step.seconds for step in view.spent.values())
    yield Paragraph(f"{duration(view.run.seconds)} on the clock, {duration(total)} summed over cells; {view.cache}.")
    rows = [
        [
            _text(name),
            [Span(duration(step.seconds), share=step.seconds / total if total else 0)],
            _text(f"{step.ran:,}"),
            _text(f"{step.reused:,}"),
        ]
        for name, step in view.spent.items()
    ]
    yield Table(("Step", "Time", "Ran", "Reused"), rows)


def _cells(view: View) -> Iterator[Block]:
    toolchains = share((cell.toolchain, cell.id) for cell in view.run.cells if cell.toolchain)
    rows = [
        [
            _text(tools.name),
            [Span(tools.executor), *_code(tools.image, tools.image_id or tools.fingerprint)],
            [Span(f"{tool} {version}") for tool, version in tools.versions.items()],
            _where(view, shared.cells),
        ]
        for shared in toolchains
        for tools in [shared.item]
    ]
    if rows:
        yield Table(("Toolchain", "Ran on", "Versions", "Cells"), rows, "Toolchains", folded=True)
    for cell in view.run.cells:
        yield Table(("Step", "Result", "Time", "Files"), list(_steps(cell)), cell.id, folded=True)


def _steps(cell: CellRecord) -> Iterator[list[Line]]:
    def time(seconds: float, reused: bool) -> Line:
        return _text("reused" if reused else duration(seconds) if seconds else "")

    for part in cell.components:
        for stage in part.stages:
            log = _file(cell_path(cell.id, stage.log))
            yield [_text(f"{part.name}: {stage.name}"), _state(stage.status), time(stage.seconds, stage.reused), log]
        if not part.stages:
            yield [_text(part.name), [*_state(part.status), *_text(part.reason)], [], []]
        if part.artifacts:
            files = [span for artifact in part.artifacts for span in _file(cell_path(cell.id, artifact.path))]
            yield [_text(f"{part.name}: artifacts"), _text(counted(len(files), "file")), [], files]
    for suite in cell.suites:
        name = f"suite {suite.name}{f' {suite.shard}/{suite.shards}' if suite.shards > 1 else ''}"
        result = [*_state(suite.status), *_text(tests_text(suite.counts)), *_text(suite.reason)]
        result += [Span(f"{count:,} skipped: {reason}") for reason, count in suite.skip_reasons.items()]
        yield [_text(name), result, time(suite.seconds, suite.reused), _file(cell_path(cell.id, suite.log))]
