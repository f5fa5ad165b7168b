"""`report`: merge runs, write their report, and gate a release."""

import argparse
from pathlib import Path

from pipeline.cli.runs import add_history, show
from pipeline.errors import BadInput, Exit
from pipeline.record.preflight import find_preflights
from pipeline.run.reporting import find_runs, report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a run or a preflight, or a folder of them")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the merged run's folder")
    add_history(parser)
    parser.add_argument("--gate", action="store_true", help="pass only if the release policy is met")


def run(args: argparse.Namespace) -> Exit:
    if preflights := find_preflights(args.runs):
        from pipeline.cli.preflight import show_preflight  # imported late: merging runs does not need it
        from pipeline.preflight.merge import merge_preflights

        if args.gate or args.history:
            raise BadInput("--gate and --history need runs, and these are preflights, which build and test nothing")
        return show_preflight(merge_preflights(preflights, args.out), args)
    return show(report(find_runs(args.runs), args.out, gate=args.gate, history=args.history), as_json=args.json)
