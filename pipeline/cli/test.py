"""`test`: run the suites of a run, which may come from another machine."""

import argparse
from pathlib import Path

from pipeline.cli.output import progress
from pipeline.cli.runs import add_machine_options, shard, show
from pipeline.cli.selection import add_select
from pipeline.errors import Exit
from pipeline.record.folder import RunFolder
from pipeline.run.retest import run_tests
from pipeline.runtime.context import Context
from pipeline.stages.cell_work import Selection
from pipeline.suites.findings import probe_notes, tests_of_finding


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="the run to test; its record is updated")
    add_select(parser)
    add_machine_options(parser)
    parser.add_argument("--suite", action="append", default=[], metavar="NAME", help="only this suite; may repeat")
    parser.add_argument("--shard", type=shard, metavar="N/M", help="only this part of each suite")
    parser.add_argument(
        "--test", action="append", default=[], metavar="ID", help="only this test, recorded in RUN/selected; may repeat"
    )
    parser.add_argument("--finding", metavar="ID", help="as --test, for all the failed tests of this finding")
    parser.add_argument("--probe-skips", action="store_true", help="run the tests on the skip lists too")


def run(args: argparse.Namespace) -> Exit:
    folder = RunFolder.at(args.run)
    suites, tests = tests_of_finding(folder, args.finding) if args.finding is not None else ([], [])
    selection = Selection(args.suite or suites, args.shard, args.test + tests, args.probe_skips, reuse=False)
    context = Context(progress, args.executor, args.jobs)
    finished = run_tests(context, folder, args.cell, args.component, selection)
    for cell in finished.run.cells if args.probe_skips else ():
        for note in probe_notes(cell):
            progress(note)
    return show(finished, as_json=args.json)
