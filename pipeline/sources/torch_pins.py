"""The commits that PyTorch pins for other projects, in `related_commits` and `ci_commit_pins`."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pipeline.config.pins import FULL_COMMIT
from pipeline.errors import BadInput
from pipeline.sources.addresses import Address

RELATED_COMMITS = "related_commits"
PIN_FOLDERS = (".github/ci_commit_pins", ".ci/docker/ci_commit_pins")
FIELDS = ("os", "source", "project", "branch", "commit", "origin")
ReadFile = Callable[[str], str | None]  # a file of torch's source, by its path


class NamedPin(NamedTuple):
    commit: str
    repository: str | None  # `ci_commit_pins` name only a commit
    file: str
    branch: str | None = None


def project(name: str) -> str:
    """One word for `audio`, `torchaudio` and `pytorch_audio`, and one for `torch` and `pytorch`."""
    return re.sub(r"^(py)?torch", "", re.sub(r"[^a-z0-9]", "", name.lower())) or "torch"


def normal(commit: str) -> str:
    return commit.lower() if FULL_COMMIT.fullmatch(commit) else commit


def numbered_lines(text: str) -> Iterator[tuple[int, str]]:
    return enumerate(map(str.strip, text.removeprefix("\ufeff").splitlines()), 1)


def parse_row(line: str) -> list[str] | None:
    """The fields of a line of `related_commits`. A blank line, a comment and the header give None."""
    row = [field.strip() for field in line.split("|")]
    if not line or line.startswith("#") or row == list(FIELDS):
        return None
    if len(row) != len(FIELDS):
        raise ValueError(f"expected the {len(FIELDS)} fields {'|'.join(FIELDS)}, not {len(row)}")
    if not row[2] or not row[5]:
        raise ValueError("the row needs its project and its origin")
    if any(field.startswith("-") or not field.isprintable() for field in row):
        raise ValueError("a field starts with '-' or holds a control character")
    return row


def sole_commit(text: str) -> str | None:
    """A file of `ci_commit_pins` holds one word."""
    words = text.removeprefix("\ufeff").split()
    return normal(words[0]) if len(words) == 1 else None


def named_pins(read: ReadFile, name: str, repository: str | None) -> list[NamedPin]:
    """What torch pins for the project with this name, or else with this repository's name. The fork's file wins."""
    rows: list[list[str]] = []
    for number, line in numbered_lines(read(RELATED_COMMITS) or ""):
        try:
            rows += filter(None, [parse_row(line)])
        except ValueError as error:
            raise BadInput(str(error), RELATED_COMMITS, number) from error
    names = [word for word in (name.lower(), Address.of(repository or "").name) if word]
    projects = set(map(project, names))
    matching = [row for row in rows if project(row[2]) == project(name)] or [
        row for row in rows if projects & {project(row[2]), project(Address.of(row[5]).name)}
    ]
    if matching:
        return [NamedPin(normal(row[4]), row[5], RELATED_COMMITS, row[3] or None) for row in matching]
    for stem in dict.fromkeys(spelling for word in names for spelling in (project(word), word)):
        for path in (f"{folder}/{stem}.txt" for folder in PIN_FOLDERS):
            if commit := sole_commit(read(path) or ""):
                return [NamedPin(commit, None, path)]
    return []
