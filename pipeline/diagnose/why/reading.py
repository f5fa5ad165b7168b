"""Reads the text files of a source or build tree."""

from pathlib import Path


def text_of(path: Path) -> str:
    """Empty if there is no such file: a build that failed early leaves less evidence."""
    return path.read_text("utf-8-sig", "replace") if path.is_file() else ""
