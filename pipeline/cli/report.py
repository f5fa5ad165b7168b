"""`report`: merge runs, write their report, and gate a release."""

import argparse
from pathlib import Path

from pipeline.cli.runs import show
from pipeline.errors import Exit
from pipeline.run.reporting import find_runs, report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run, or a folder of runs")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the merged run's folder")
    parser.add_argument("--gate", action="store_true", help="pass only if the release policy is met")


def run(args: argparse.Namespace) -> Exit:
    return show(report(find_runs(args.runs), args.out, gate=args.gate), as_json=args.json)
