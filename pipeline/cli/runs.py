"""What `build`, `test` and `report` print at their end."""

import argparse
import re
import sys
from pathlib import Path

import msgspec

from pipeline.cli import positive
from pipeline.cli.output import print_json, progress
from pipeline.errors import Exit
from pipeline.report.actions import publish
from pipeline.report.terminal import print_report
from pipeline.run.conclude import Finished

MAX_SHARDS = 256


def add_machine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--executor", choices=("docker", "host"), help="where steps run (default: as the matrix says)")
    parser.add_argument("--jobs", type=positive, metavar="N", help="cores to use (default: all)")


def shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= MAX_SHARDS:
        raise argparse.ArgumentTypeError(f"'{text}' is not N/M with 1 <= N <= M <= {MAX_SHARDS}")
    return int(match[1]), int(match[2])


def add_history(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--history", type=_history, metavar="FILE.db", help="mark failures as new, already failing or flaky"
    )


def _history(text: str) -> Path:
    from pipeline.history.database import check_history

    check_history(Path(text))
    return Path(text)


def show(finished: Finished, *, as_json: bool, more: dict[str, object] | None = None) -> Exit:
    for fault in dict.fromkeys(map(str, finished.faults)):
        progress(f"rocm-pipeline: {fault}")
    publish(finished.run, finished.folder)
    if as_json:
        print_json({**msgspec.structs.asdict(finished.run), "folder": str(finished.folder.path), **(more or {})})
    print_report(finished.run, finished.folder, hint=finished.hint, file=sys.stderr if as_json else sys.stdout)
    return finished.status
