"""`release`: gather the wheels, pip indexes, checksums and notes of a run that passes the gate."""

import argparse
import re
from pathlib import Path

from pipeline.cli import positive
from pipeline.cli.output import print_json, say
from pipeline.errors import BadInput, Exit
from pipeline.record.folder import RunFolder
from pipeline.redaction import without_credentials
from pipeline.release.assemble import CHECKSUMS, KEPT_NIGHTLIES, NOTES, release
from pipeline.release.versions import Channel
from pipeline.report.actions import set_outputs
from pipeline.text import counted, listed


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run of the whole matrix, as `report` merges it")
    parser.add_argument(
        "--out", type=Path, default=Path("rocm-release"), metavar="DIR", help="a new folder (default: rocm-release)"
    )
    versions = parser.add_mutually_exclusive_group()
    versions.add_argument("--nightly", action="store_true", help="date the wheels, as 2.11.0.dev202608010300")
    versions.add_argument("--candidate", type=positive, metavar="N", help="number the wheels, as 2.11.0rc1")
    versions.add_argument("--stable", action="store_true", help="drop the versions' a, b, rc or dev part")
    parser.add_argument("--index", type=Path, metavar="DIR", help="also add the wheels to the indexes in this folder")
    parser.add_argument(
        "--keep-nightlies", type=positive, metavar="N", help=f"in each index of --index (default: {KEPT_NIGHTLIES})"
    )
    parser.add_argument("--url", type=_url, help="where --index, or else the release, will be served")


def _url(text: str) -> str:
    if not re.fullmatch(r"(https?://[^\s/?#\"]+|file://)(/[^\s?#\"]*)?", url := text.strip(), re.IGNORECASE):
        raise argparse.ArgumentTypeError("give an address such as https://example.com/wheels, with no query or space")
    return without_credentials(url)


def _channel(args: argparse.Namespace) -> Channel | None:
    if args.candidate:
        return Channel("candidate", args.candidate)
    return Channel("nightly") if args.nightly else Channel("stable") if args.stable else None


def run(args: argparse.Namespace) -> Exit:
    if args.keep_nightlies and not args.index:
        raise BadInput("--keep-nightlies needs --index")
    keep = args.keep_nightlies or KEPT_NIGHTLIES
    folder = RunFolder.at(args.run)
    made = release(folder, args.out, channel=_channel(args), site=args.index, url=args.url, keep_nightlies=keep)
    set_outputs({"release": str(made.folder)})
    if args.json:
        document = {"verdict": "passed", "folder": str(made.folder), "files": made.files, "left_out": made.left_out}
        print_json(document | {"indexes": made.indexes, "expired": list(map(str, made.expired)), "notes": made.notes})
        return Exit.PASSED
    for file in made.files:
        say(f"{file.sha256[:12]}  {file.path}")
    for cell, why in made.left_out.items():
        say(f"left out {cell}: {why}")
    for note in made.notes:
        say(note)
    for index in made.indexes:
        say(f"to install for {listed(index.cells)}, one of:")
        say(f"  {index.install}")
        say(f"  {index.install_with_uv}")
    if args.index:
        say(f"added to {args.index}, and removed {counted(len(made.expired), 'wheel')} of old nightlies")
    say(f"released {counted(len(made.files), 'file')} in {made.folder}, with {CHECKSUMS}, {NOTES} and run.json")
    return Exit.PASSED
