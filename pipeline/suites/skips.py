"""The entries of a suite's skip lists that hold for a cell."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from pipeline.config.schema import read_model
from pipeline.config.suites import Skip, SkipFile, Suite
from pipeline.config.values import matches_any
from pipeline.errors import BadInput
from pipeline.plan.cells import Cell


def skip_list(cell: Cell, name: str, suite: Suite, source: Path, pinned: Sequence[Skip] = ()) -> dict[str, str]:
    """Returns the reasons by entry. `source` is the tests' tree, and `pinned` has the entries of `skip_lists`."""
    return skips_of_tree(
        cell, name, suite, lambda path: file.read_bytes() if (file := source / path).is_file() else None, pinned
    )


def skips_of_tree(
    cell: Cell, name: str, suite: Suite, read: Callable[[str], bytes | None], pinned: Sequence[Skip] = ()
) -> dict[str, str]:
    """As `skip_list`, for a tree that need not be checked out."""
    entries = [*suite.skips, *(entry for path in suite.skip_files for entry in read_model(SkipFile, path).skips)]
    entries = [entry for entry in (*entries, *pinned) if cell.matches(entry.when)]
    if any(entry.versions for entry in entries):
        releases = _releases(name, suite.version or (read("version.txt") or b"").decode("utf-8-sig", "replace"))
        entries = [e for e in entries if not e.versions or any(matches_any(r, e.versions) for r in releases)]
    return {str(entry.test): str(entry.reason) for entry in reversed(entries)}


def _releases(name: str, text: str) -> list[str]:
    """2.11.0a0 is of the releases 2, 2.11 and 2.11.0."""
    if not (version := re.search(r"\d+(?:\.\d+)*", text)):
        raise BadInput(f"suite {name} has skips for some versions only; give it a 'version', or version.txt in 'files'")
    parts = version[0].split(".")
    return [".".join(parts[: count + 1]) for count in range(len(parts))]
