"""`shell`: enter a cell as its build left it."""

import argparse
from pathlib import Path

from pipeline.cli.output import progress
from pipeline.record.folder import RunFolder
from pipeline.run.folders import latest_run
from pipeline.run.shell import enter
from pipeline.runtime.context import Context


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", nargs="?", type=Path, metavar="RUN", help="default: the latest in rocm-runs")
    parser.add_argument("--cell", metavar="ID", help="default: the first that failed")
    parser.add_argument("--component", metavar="NAME", help="default: the one that failed, or else the last")
    parser.add_argument("--command", metavar="TEXT", help="run this in the shell and leave")


def run(args: argparse.Namespace) -> int:
    folder = RunFolder.at(args.run) if args.run else latest_run()
    return enter(lambda executor: Context(progress, executor), folder, args.cell, args.component, args.command)
