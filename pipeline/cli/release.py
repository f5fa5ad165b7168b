"""`release`: gather the wheels, checksums and notes of a run that passes the gate."""

import argparse
from pathlib import Path

from pipeline.cli.output import print_json, say
from pipeline.errors import Exit
from pipeline.record.folder import RunFolder
from pipeline.release.assemble import CHECKSUMS, NOTES, release
from pipeline.report.actions import set_outputs
from pipeline.text import counted


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run of the whole matrix, as `report` merges it")
    parser.add_argument(
        "--out", type=Path, default=Path("rocm-release"), metavar="DIR", help="a new folder (default: rocm-release)"
    )


def run(args: argparse.Namespace) -> Exit:
    made = release(RunFolder.at(args.run), args.out)
    set_outputs({"release": str(made.folder)})
    if args.json:
        print_json({"verdict": "passed", "folder": str(made.folder), "files": made.files, "left_out": made.left_out})
        return Exit.PASSED
    for file in made.files:
        say(f"{file.sha256[:12]}  {file.path}")
    for cell, why in made.left_out.items():
        say(f"left out {cell}: {why}")
    say(f"released {counted(len(made.files), 'file')} in {made.folder}, with {CHECKSUMS}, {NOTES} and run.json")
    return Exit.PASSED
