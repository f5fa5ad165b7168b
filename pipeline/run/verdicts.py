"""Verdicts. Whatever ran and failed fails; whatever is required and did not run is incomplete."""

from collections.abc import Iterable

from pipeline.errors import Exit
from pipeline.record.run import CellRecord, NotRun, Run, Verdict

EXITS: dict[Verdict, Exit] = {"passed": Exit.PASSED, "failed": Exit.FAILED, "incomplete": Exit.INCOMPLETE}


def compute_cell_verdict(cell: CellRecord) -> CellRecord:
    cell.not_run = [
        NotRun(
            what=f"build {component.name}",
            reason=component.reason,
            reason_code=component.reason_code,
            required=cell.required,
        )
        for component in cell.components
        if component.status == "not-run"
    ] + [
        NotRun(
            what=f"suite {suite.name}" + (f" {suite.shard}/{suite.shards}" if suite.shards > 1 else ""),
            reason=suite.reason,
            reason_code=suite.reason_code,
            required=suite.required,
        )
        for suite in cell.suites
        if suite.status == "not-run"
    ]
    statuses = [component.status for component in cell.components]
    failed = "failed" in statuses or any(suite.status == "failed" for suite in cell.suites)
    missing = "not-run" in statuses or any(entry.required for entry in cell.not_run)
    cell.verdict = "failed" if failed else "incomplete" if missing else "passed"
    return cell


def compute_verdict(run: Run) -> Run:
    regressed = set(_regressed(run))
    for cell in map(compute_cell_verdict, run.cells):
        if cell.id in regressed:
            cell.verdict = "failed"
        elif run.superseded and cell.verdict == "passed":
            cell.verdict = "incomplete"
    verdicts = {cell.verdict for cell in run.cells if cell.required or cell.verdict != "incomplete"}
    if run.gate or run.superseded:
        verdicts.add("incomplete")
    run.verdict = "failed" if "failed" in verdicts else "passed" if verdicts == {"passed"} else "incomplete"
    return run


def unfinished(run: Run) -> Run:
    """Its promises and its baseline have not been checked, so it has not passed, whatever its cells did."""
    compute_verdict(run)
    run.verdict = "failed" if run.verdict == "failed" else "incomplete"
    return run


def _regressed(run: Run) -> Iterable[str | None]:
    """The cells that broke a promise, or that are worse than the baseline."""
    yield from (check.cell for check in run.promises if check.state == "broken")
    if run.comparison:
        yield from (change.cell for change in run.comparison.changes if change.blocking)
        yield from (change.cell for change in run.comparison.kernels if change.over_limit)
        yield from (change.cell for change in run.comparison.timings if change.blocking)
