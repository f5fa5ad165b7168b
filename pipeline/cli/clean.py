"""`clean`: trim the cache."""

import argparse
import math
import time
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext

from pipeline.cli.output import print_json, say
from pipeline.config.values import parse_bytes, parse_seconds
from pipeline.errors import Exit
from pipeline.paths import cache_root
from pipeline.recipes.job import work_root
from pipeline.store.entries import Store
from pipeline.store.trimming import choose, pieces, remove


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--older-than",
        type=_amount(parse_seconds),
        default="14d",
        metavar="AGE",
        help="remove what has been unused for this long (default: 14d)",
    )
    parser.add_argument(
        "--max-size", type=_amount(parse_bytes), metavar="SIZE", help="then trim to this size, such as 50G"
    )
    parser.add_argument("--all", action="store_true", help="remove everything")
    parser.add_argument("--dry-run", action="store_true", help="list what would be removed, and remove nothing")


def _amount(parse: Callable[[str], int]) -> Callable[[str], int]:
    def amount(text: str) -> int:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return amount


def run(args: argparse.Namespace) -> Exit:
    root = cache_root()
    with nullcontext() if args.dry_run else Store(root).exclusive_use():
        found = list(pieces(root, work_root(root)))
        since = math.inf if args.all else time.time() - args.older_than
        gone = choose(found, unused_since=since, max_size=args.max_size)
        if not args.dry_run:
            gone = remove(root, gone)
    freed: Counter[str] = Counter()
    for piece in gone:
        freed[piece.kind] += piece.size
    left = sum(piece.size for piece in found) - freed.total()
    if args.json:
        print_json({"cache": str(root), "freed_bytes": dict(freed), "left_bytes": left, "dry_run": args.dry_run})
    else:
        for kind, size in freed.items():
            say(f"{'would free' if args.dry_run else 'freed'} {size / 2**20:,.1f} MiB of {kind}")
        say(f"{left / 2**20:,.1f} MiB {'would be' if args.dry_run else 'are'} left in {root}")
    return Exit.PASSED
