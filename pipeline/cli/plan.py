"""`plan`: the cells of a matrix."""

import argparse
from collections.abc import Sequence

from pipeline.cli.output import print_json, say
from pipeline.cli.selection import add_matrix, add_select, chosen_matrix
from pipeline.errors import Exit
from pipeline.plan.cells import Cell, SharedBuild
from pipeline.plan.expand import plan_cells, select


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matrix(parser)
    add_select(parser)
    parser.add_argument("--github", action="store_true", help="list the jobs for GitHub Actions, also as step outputs")


def run(args: argparse.Namespace) -> Exit:
    cells = select(plan_cells(chosen_matrix(args)), args.cell, args.component)
    if args.github:
        return _jobs(cells, args.component, as_json=args.json)
    if args.json:
        print_json({"cells": [_described(cell) for cell in cells]})
        return Exit.PASSED
    rows = [("CELL", "TARGETS", "TOOLCHAIN", "COMPONENTS", "")]
    rows += [(c.id, ",".join(c.targets) or "-", c.toolchain_name, ",".join(c.components), c.label or "") for c in cells]
    _say_table(rows)
    for name, build in dict.fromkeys(item for cell in cells for item in _shared(cell).items()):
        say(f"{name} is built once for {', '.join(build.cells)}")
    for name, torch in dict.fromkeys(pair for cell in cells for pair in _unresolved(cell).items()):
        say(f"{name} is pinned by {torch}: unresolved until {torch}'s source is fetched")
    return Exit.PASSED


def _jobs(cells: Sequence[Cell], components: Sequence[str], *, as_json: bool) -> Exit:
    from pipeline.plan.jobs import job_outputs, plan_jobs
    from pipeline.report.actions import set_outputs

    stages = plan_jobs(cells, components)
    set_outputs(job_outputs(stages))
    if as_json:
        print_json({"cells": [_described(cell) for cell in cells], "jobs": stages})
    else:
        rows = [(stage, job.name, ",".join(job.runner)) for stage, jobs in stages.items() for job in jobs]
        _say_table([("STAGE", "JOB", "RUNNER"), *rows])
    return Exit.PASSED


def _say_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        say("  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())


def _unresolved(cell: Cell) -> dict[str, str]:
    return {name: part.source.pinned_by for name, part in cell.components.items() if part.source.pinned_by}


def _shared(cell: Cell) -> dict[str, SharedBuild]:
    return {name: build for name, build in cell.shared.items() if name in cell.components}


def _described(cell: Cell) -> dict[str, object]:
    return {
        "id": cell.id,
        "axes": cell.axes,
        "targets": cell.targets,
        "backend": cell.backend,
        "toolchain": cell.toolchain_name,
        "label": cell.label,
        "required": cell.required,
        "release": cell.release,
        "components": list(cell.components),
        "unresolved": _unresolved(cell),
        "shared_builds": _shared(cell),
        "suites": list(cell.suites),
    }
