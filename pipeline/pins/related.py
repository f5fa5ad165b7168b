"""`related_commits`, in which ROCm/pytorch pins what is built with it."""

import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path

from pipeline.config.values import Allowance
from pipeline.errors import BadInput, Problem
from pipeline.pins.model import Pin
from pipeline.sources.addresses import Address
from pipeline.sources.torch_pins import FIELDS, normal, numbered_lines, parse_row

_MEANT_TO_ALLOW = re.compile(r"#\s*allow:?\s+\S+/", re.IGNORECASE)
_ALLOW = re.compile(r"#\s*allow:?\s+(\S+/\S+)\s+until\s+(\d{4}-\d\d-\d\d)\s*:\s*(\S.*)", re.IGNORECASE)


def parse_rows(text: str, path: Path) -> list[Pin]:
    rows, allowances, problems = {}, {}, []
    for number, line in numbered_lines(text):
        try:
            if _MEANT_TO_ALLOW.match(line):
                allowances.update(_allowance(line))
            elif row := parse_row(line):
                rows[number] = row
        except ValueError as error:
            problems.append(Problem(str(error), str(path), number))
    if problems:
        raise BadInput.of(problems)
    return [
        Pin(
            name=name.lower(),
            address=origin,
            value=normal(commit),
            branch=branch or None,
            scope=system.lower(),
            allow=allowances.get(_slug(origin)),
            file=path,
            line=number,
        )
        for number, (system, _, name, branch, commit, origin) in rows.items()
    ]


def _allowance(line: str) -> dict[str, Allowance]:
    if not (found := _ALLOW.fullmatch(line)):
        raise ValueError("expected '# allow OWNER/NAME until YYYY-MM-DD: REASON'")
    return {_slug(found[1]): Allowance(reason=found[3], until=date.fromisoformat(found[2]))}


def _slug(url: str) -> str:
    address = Address.of(url)
    return f"{address.owner}/{address.name}"


def with_fields(text: str, changes: Mapping[int, Mapping[str, str]]) -> str:
    """`text` with new values, by line number and field. The spaces around a field stay."""
    lines = text.splitlines(keepends=True)
    for number, values in changes.items():
        row = lines[number - 1].split("|")
        for name, value in values.items():
            old = row[FIELDS.index(name)]
            row[FIELDS.index(name)] = old.replace(old.strip(), value, 1)
        lines[number - 1] = "|".join(row)
    return "".join(lines)
