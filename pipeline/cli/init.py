"""`init`: write a first matrix and workflow."""

import argparse
from pathlib import Path

from pipeline.cli.output import print_json, say
from pipeline.errors import Exit
from pipeline.init.starter import init


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", default=Path(), type=Path, metavar="DIR", help="the project (default: .)")


def run(args: argparse.Namespace) -> Exit:
    starter = init(args.folder)
    if args.json:
        print_json({"recipe": starter.recipe, "written": starter.written, "notes": starter.notes})
    else:
        wrote = (f"Wrote {args.folder / name}" for name in starter.written)
        say("\n".join([*wrote, *starter.notes, "Next, in the project's folder: rocm-pipeline build"]))
    return Exit.PASSED
