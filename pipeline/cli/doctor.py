"""`doctor`: say what this machine can build and test."""

import argparse
from collections import defaultdict

import msgspec

from pipeline.cli.output import print_json, say
from pipeline.cli.selection import add_matrix, add_select, chosen_matrix
from pipeline.errors import Exit
from pipeline.plan.expand import plan_cells, select
from pipeline.run.doctor import CellSupport, examine
from pipeline.runtime.context import Context
from pipeline.text import listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_matrix(parser)
    add_select(parser)
    parser.add_argument("--executor", choices=("docker", "host"), help="check the machine for this executor")


def run(args: argparse.Namespace) -> Exit:
    cells = select(plan_cells(chosen_matrix(args)), args.cell, args.component)
    found = examine(Context(executor=args.executor), cells)
    if args.json:
        print_json(msgspec.structs.asdict(found))
    else:
        for check in found.checks:
            say(f"{'ok' if check.ok else 'FAULT':<6}{check.name:<8}{check.detail}")
        gpus = [f"{gpu.name} ({gpu.target}, {gpu.memory_bytes / 2**30:.0f} GiB)" for gpu in found.gpus]
        say(f"{'':<6}{'GPUs':<8}{', '.join(gpus) or 'none'}\n")
        for cell in found.cells:
            _show_cell(cell)
    able = all(check.ok for check in found.checks) and not all(cell.cannot_build for cell in found.cells)
    return Exit.PASSED if able else Exit.MACHINE


def _show_cell(cell: CellSupport) -> None:
    say(f"{cell.id}: " + (f"cannot build: {cell.cannot_build}" if cell.cannot_build else "can build"))
    by_reason = defaultdict(list)
    for name, reason in cell.suites.items():
        by_reason[reason].append(name)
    for reason, names in by_reason.items():
        say(f"  cannot test {listed(names)}: {reason}" if reason else f"  can test {listed(names)}")
