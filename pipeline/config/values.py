"""The kinds of value that a matrix holds."""

import os
import re
from collections.abc import Callable, Mapping
from datetime import date
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ValidationInfo, WithJsonSchema

from pipeline.config.document import Placed
from pipeline.config.schema import Model, context_of
from pipeline.paths import shipped

_SCALAR = {"type": ["string", "number", "boolean"]}
_ONE_OR_MANY = WithJsonSchema({"anyOf": [_SCALAR, {"type": "array", "items": _SCALAR}]})


def one_or_many(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _shaped(pattern: str, wanted: str) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(pattern, value):
            raise ValueError(f"'{value}' is not {wanted}")
        return value

    return AfterValidator(check)


def _quantity(units: Mapping[str, int], example: str) -> Callable[[Any], Any]:
    def parse(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?) *([a-z]*)", folded(value))
        if not match or match[2] not in units or not float(match[1]):
            raise ValueError(f"'{value}' is not an amount such as {example}")
        return max(1, round(float(match[1]) * units[match[2]]))

    return parse


def named_path(value: str) -> Path:
    """A path is relative to the file that holds it. `shipped:` starts one of rocm-pipeline's own files."""
    folder = value.file.parent if isinstance(value, Placed) else Path()
    written = os.path.expanduser(value.strip().replace("\\", "/"))  # noqa: PTH111  (Path's raises on an unknown user)
    if written.startswith("shipped:"):
        top, _, written = os.path.normpath(written.removeprefix("shipped:").strip()).replace("\\", "/").partition("/")
        if top not in ("docker", "matrices", "patches"):
            raise ValueError(f"'{value}' is not shipped: such a path starts with docker/, matrices/ or patches/")
        folder = shipped(top)
    return Path(os.path.realpath(folder / written))  # Path.resolve raises on a link to itself


def _local_path(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str):
        return value
    path = named_path(value)
    if context_of(info).check_paths and not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on an over-long name)
        neighbours = (entry.name for entry in islice(path.parent.glob("*"), 20))
        hint = context_of(info).suggestion(path.name, neighbours)
        raise ValueError(f"'{value}' does not exist (looked for {path}){hint}")
    return path


def names_one_of(section: str) -> AfterValidator:
    """The value must be a key of that section of the matrix."""

    def check(value: str, info: ValidationInfo) -> str:
        names = context_of(info).names.get(section)
        if names is not None and value not in names:
            raise ValueError(f"'{value}' is not among the {section}{context_of(info).suggestion(value, names)}")
        return value

    return AfterValidator(check)


def matches_any(value: str, patterns: list[str]) -> bool:
    return any(fnmatchcase(value.lower(), pattern.lower()) for pattern in patterns)


def _check_selector(selector: dict[str, list[str]], info: ValidationInfo) -> dict[str, list[str]]:
    """Refuses a selector that can match nothing, since a misspelt one would silently stop applying."""
    axes, faults = context_of(info).axes, []
    if axes is None:
        return selector
    for axis, patterns in selector.items():
        if axis not in axes:
            faults.append(f"'{axis}' is not an axis{context_of(info).suggestion(axis, axes)}")
            continue
        faults += [
            f"no {axis} matches '{pattern}'{context_of(info).suggestion(pattern, axes[axis])}"
            for pattern in patterns
            if axes[axis] and not any(matches_any(value, [pattern]) for value in axes[axis])
        ]
    if faults:
        raise ValueError("; also ".join(faults))
    return selector


parse_seconds = _quantity({"": 1, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}, "90s, 30m or 6h")
parse_bytes = _quantity(
    {"": 1, "b": 1} | {p + end: 1024 ** (n + 1) for n, p in enumerate("kmgt") for end in ("", "b", "ib")}, "512M or 4G"
)

Scalar = Annotated[str, WithJsonSchema(_SCALAR)]
# Given `str.strip` itself, pydantic parses its signature for each field, which adds 30 ms to every start.
Word = Annotated[Scalar, AfterValidator(lambda text: text.strip())]
Words = Annotated[list[Word], BeforeValidator(one_or_many), _ONE_OR_MANY]
Name = Annotated[Word, _shaped(r"[A-Za-z0-9][\w.+-]{0,99}", "a name of letters, digits and . _ + -")]
Variable = Annotated[Word, _shaped(r"[A-Za-z_][\w.:+-]*", "the name of an option or variable")]
Settings = dict[Variable, Scalar]
Sha256 = Annotated[str, BeforeValidator(folded), _shaped(r"[0-9a-f]{64}", "a SHA-256 of 64 hex digits")]
Seconds = Annotated[int, BeforeValidator(parse_seconds), WithJsonSchema(_SCALAR)]
Bytes = Annotated[int, BeforeValidator(parse_bytes), WithJsonSchema(_SCALAR)]
LocalPath = Annotated[Path, BeforeValidator(_local_path)]  # written relative to the file that holds it
Selector = Annotated[dict[Word, Words], AfterValidator(_check_selector)]  # axis -> globs; see Cell.matches


class Allowance(Model):
    """An exception to a rule. It always has a reason and an end."""

    reason: str
    until: date
