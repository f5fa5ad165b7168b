"""What commands print."""

import argparse
import sys
from collections.abc import Mapping

import msgspec

from pipeline.console import inert, write_line
from pipeline.redaction import mask_record

JSON_FORMAT = 1


def print_json(document: Mapping[str, object]) -> None:
    sys.stdout.flush()
    text = msgspec.json.encode(mask_record({"format": JSON_FORMAT, **document}))
    sys.stdout.buffer.writelines([msgspec.json.format(text), b"\n"])
    sys.stdout.buffer.flush()


def say(text: str = "") -> None:
    write_line(sys.stdout, inert(text))


def progress(text: str) -> None:
    write_line(sys.stderr, inert(text))


def accept_json(subcommand: argparse.ArgumentParser) -> None:
    """Lets `--json` follow a subcommand too."""
    subcommand.add_argument("--json", action="store_true", default=argparse.SUPPRESS, help="print one JSON document")
