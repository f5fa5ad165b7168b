"""The pins that other projects keep: PyTorch's `ci_commit_pins` and TheRock's manifest."""

import json
from pathlib import Path

from pipeline.config.editing import read_text
from pipeline.errors import BadInput
from pipeline.pins.model import Pin, counterparts
from pipeline.pins.related import parse_rows
from pipeline.sources.torch_pins import PIN_FOLDERS, RELATED_COMMITS, normal, sole_commit


def parse_commit_pin(text: str, path: Path) -> list[Pin]:
    """The file's name is the project, and its one word the commit."""
    return [Pin(name=path.stem, value=commit, file=path, line=1)] if (commit := sole_commit(text)) else []


def commit_pins(*folders: Path) -> list[Pin]:
    files = [file for folder in folders for file in sorted(folder.glob("*.txt"))]
    return [pin for file in files for pin in parse_commit_pin(read_text(file), file)]


def checkout_pins(folder: Path) -> list[Pin]:
    """Of a PyTorch checkout or a `ci_commit_pins` folder. A fork's `related_commits` comes before upstream's files."""
    related = folder / RELATED_COMMITS
    rows = parse_rows(read_text(related), related) if related.is_file() else []
    files = commit_pins(*(folder / name for name in PIN_FOLDERS)) or ([] if rows else commit_pins(folder))
    return rows + [pin for pin in files if not counterparts(pin, rows)]


def parse_manifest(text: str, path: Path) -> list[Pin]:
    try:
        manifest = json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"not valid JSON: {error}", path, getattr(error, "lineno", None)) from error
    if not isinstance(manifest, dict) or str(manifest.get("schema_version", 1)) != "1":
        raise BadInput("not a TheRock manifest of schema_version 1", path)
    return [_manifest_pin(name, entry, path) for name, entry in manifest.items() if isinstance(entry, dict)]


def _manifest_pin(name: str, entry: dict[str, object], path: Path) -> Pin:
    repository, commit, branch = entry.get("repo"), entry.get("commit"), entry.get("branch") or ""
    if not (isinstance(repository, str) and isinstance(commit, str) and isinstance(branch, str)):
        raise BadInput(f"'{name}' needs 'repo' and 'commit' as text, as in a TheRock manifest", path)
    return Pin(
        name=name, address=repository.strip(), value=normal(commit.strip()), branch=branch.strip() or None, file=path
    )
