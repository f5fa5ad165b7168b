"""Verdicts. Whatever ran and failed fails; whatever is required and did not run is incomplete."""

from pipeline.errors import Exit
from pipeline.record.run import CellRecord, NotRun, Run, Verdict, cells_failed_by_checks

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
    regressed = {cell for cells in cells_failed_by_checks(run).values() for cell in cells}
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
    """Judges a run that was cut short. It cannot pass, since its promises and baseline have not been checked."""
    compute_verdict(run)
    run.verdict = "failed" if run.verdict == "failed" else "incomplete"
    return run
