"""The base of every file's schema, and the translation of pydantic's errors into places and plain words."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from pydantic_core import ErrorDetails

from pipeline.config.document import Items, Placed, Table, Text, read_document
from pipeline.errors import BadInput, Problem
from pipeline.text import suggestion

MAX_PROBLEMS = 100  # further problems are not listed, and get no suggestion


@dataclass
class ValidationContext:
    """What validators need beyond their own value. Names come from the raw file, so all errors show at once."""

    names: Mapping[str, Collection[str]] = field(default_factory=dict)
    axes: Mapping[str, Collection[str]] | None = None
    check_pins: bool = True
    check_paths: bool = True
    suggestions: dict[int, str] = field(default_factory=dict)  # by the id of an unknown key
    suggested: int = 0

    def suggestion(self, word: str, valid: Iterable[str]) -> str:
        """Suggests a valid name for the first MAX_PROBLEMS mistakes only, since each search is slow."""
        self.suggested += 1
        return suggestion(word, valid) if self.suggested <= MAX_PROBLEMS else ""


def context_of(info: ValidationInfo) -> ValidationContext:
    return info.context if isinstance(info.context, ValidationContext) else ValidationContext()


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _note_unknown_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, Table):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known:
                context_of(info).suggestions[id(key)] = context_of(info).suggestion(key, known)
        # A key with nothing under it, as when its entries are commented out, takes its default.
        return {key: value for key, value in data.items() if value is not None or key not in known}


ModelT = TypeVar("ModelT", bound=Model)


def read_model(model: type[ModelT], path: Path) -> ModelT:
    problems: list[Problem] = []
    return validate(model, read_document(path, problems), path, problems=problems)


def validate(
    model: type[ModelT],
    document: Any,
    path: Path,
    context: ValidationContext | None = None,
    problems: Sequence[Problem] = (),
) -> ModelT:
    """Raises every fault of `document` together with the earlier `problems`, in the order of the file."""
    if document is None:
        raise BadInput("the file is empty", path)
    context, found = context or ValidationContext(), list(problems)
    try:
        value = model.model_validate(document, context=context)
    except ValidationError as error:
        found += [_problem(document, details, context) for details in error.errors()]
    if found:
        found = sorted(dict.fromkeys(found), key=lambda problem: (problem.file or "", problem.line or 0))
        if len(found) > MAX_PROBLEMS:
            found[MAX_PROBLEMS:] = [Problem(f"and {len(found) - MAX_PROBLEMS:,} more problems", str(path))]
        raise BadInput.of(found)
    return value


def _problem(document: Any, details: ErrorDetails, context: ValidationContext) -> Problem:
    place: Placed = document
    node, trail = document, []
    for step in details["loc"]:
        if isinstance(node, Table) and (key := Text(step)) in node:
            place, node = node.key(key), node[key]
            trail.append(key)
        elif isinstance(node, Items) and isinstance(step, int) and step < len(node):
            node = node[step]
            place = node if isinstance(node, Placed) else place
    if details["type"] == "extra_forbidden":
        return place.problem(f"unknown key '{trail[-1]}'{context.suggestions.get(id(place), '')}")
    return place.problem(": ".join(filter(None, (".".join(trail), _wording(details)))))


def _wording(details: ErrorDetails) -> str:
    kind, given = details["type"], details["input"]
    if kind == "missing":
        return f"'{details['loc'][-1]}' is missing"
    if kind == "value_error":
        return str(details["ctx"]["error"])
    if kind == "literal_error":
        choices = [word.strip(" '") for word in details["ctx"]["expected"].replace(" or ", ",").split(",")]
        return f"'{given}' is not valid here{suggestion(str(given), choices)}"
    shapes = {"model_type": "a mapping", "dict_type": "a mapping", "list_type": "a list", "string_type": "text"}
    wanted = f"expected {shapes[kind]}" if kind in shapes else details["msg"].replace("Input should be", "expected")
    return f"{wanted}, not '{given}'" if isinstance(given, str) else wanted
