"""From a matrix's name or file to a validated Matrix, with its included files and patch queues."""

import os
from collections.abc import Iterator
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from pathlib import Path
from typing import Any

from pipeline.config.document import Items, Size, Table, Text, read_document
from pipeline.config.gpus import gpu_names, resolve_gpu
from pipeline.config.matrix import BACKENDS, SYSTEMS, Matrix
from pipeline.config.schema import ValidationContext, validate
from pipeline.config.values import named_path
from pipeline.errors import BadInput, Problem
from pipeline.paths import shipped
from pipeline.redaction import credentials, remember_secrets
from pipeline.text import suggestion

SECTIONS = ("toolchains", "components", "suites")


def find_matrix(name: str) -> Path:
    """A file; else `matrices/NAME.yaml` under the current folder; else a shipped matrix."""
    folders = (Path("matrices"), shipped("matrices"))
    for candidate in (Path(name), *(folder / f"{name}.yaml" for folder in folders)):
        if candidate.is_file():
            return candidate
    known = {file.stem for folder in folders for file in folder.glob("*.yaml")} - {"gpu-families"}
    raise BadInput(f"'{name}' is neither a file nor the name of a matrix{suggestion(name, sorted(known))}")


def load_matrix(path: Path, *, check_pins: bool = True, check_paths: bool = True) -> Matrix:
    """Without `check_pins`, floating and abbreviated pins load, for the commands that find and mend them.

    Without `check_paths`, a run's matrix loads on a machine that lacks a local source which was too large to copy.
    """
    problems: list[Problem] = []
    document = matrix_document(path, problems)
    axes = _axis_values(document, problems)
    problems += _repeated_patch_names(document)
    problems += _cycle(document)
    names = {section: _table(document, section).keys() for section in SECTIONS}
    context = ValidationContext(names=names, axes=axes, check_pins=check_pins, check_paths=check_paths)
    public = [*chain(*axes.values()), *chain(*names.values())]
    remember_secrets(credentials(_urls(document, set())), public)
    matrix = validate(Matrix, document, path, context, problems)
    variables = [name for part in matrix.components.values() for name in part.pass_env]
    variables += [name for toolchain in matrix.toolchains.values() for name in toolchain.compiler_cache.pass_env]
    passed = [os.environ.get(name, "") for name in variables]
    remember_secrets([*passed, *credentials(passed)])  # a test may print one that a reused artifact holds
    return matrix


def _urls(node: Any, seen: set[int]) -> Iterator[str]:
    if isinstance(node, str) and "://" in node:
        yield str(node)
    elif isinstance(node, dict | list) and id(node) not in seen:  # an alias is walked once
        seen.add(id(node))
        for child in node.values() if isinstance(node, dict) else node:
            yield from _urls(child, seen)


def matrix_document(path: Path, problems: list[Problem]) -> Table:
    """The matrix as one document. Each value still knows its own file and line."""
    size = Size()
    document = read_document(path, problems, size)
    if not isinstance(document, Table):
        raise BadInput("a matrix is a mapping with the keys 'toolchains', 'matrix' and 'components'", path, 1)
    if document.get(Text("name")) is None:
        stem = "".join(c if c.isascii() and c.isalnum() else "-" for c in path.stem).strip("-")
        document[_word("name", document)] = _word(stem[:100] or "matrix", document)
    for included in _linked_files(_get(document, "include"), problems, size):
        _add_sections(document, included, problems)
    components = {id(component): component for component in _table(document, "components").values()}  # aliases once
    for component in components.values():
        for queue in _linked_files(_get(component, "queue"), problems, size):
            _add_queue(component, queue, problems)
    return document


def _word(text: str, beside: Table) -> Text:
    word = Text(text)
    word.file, word.line = beside.file, beside.line
    return word


def _get(node: Any, key: str) -> Any:
    return node.get(key) if isinstance(node, dict) else None


def _table(node: Any, key: str) -> dict[Text, Any]:
    value = _get(node, key)
    return value if isinstance(value, Table) else {}


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, Items) else [] if value is None else [value]


def _texts(value: Any) -> list[Text]:
    return [item for item in _list(value) if isinstance(item, Text)]


def _linked_files(names: Any, problems: list[Problem], size: Size) -> Iterator[Table]:
    """Reads the named files. A missing one is skipped here, because validation reports it."""
    for name in _texts(names):
        try:
            path = named_path(name)
        except ValueError:
            continue
        if path.is_dir():
            problems.append(name.problem(f"'{name}' is a folder; name a YAML file"))
        elif path.exists():
            document = read_document(path.resolve(), problems, size)
            if isinstance(document, Table):
                yield document
            elif document is not None:
                problems.append(document.problem("expected a mapping"))


def _add_sections(document: Table, included: Table, problems: list[Problem]) -> None:
    for section, entries in included.items():
        if section not in SECTIONS:
            problems.append(section.problem(f"an included file cannot hold '{section}'{suggestion(section, SECTIONS)}"))
        elif document.get(section) is None:
            document[section] = entries
        elif isinstance(entries, Table) and isinstance(own := document[section], Table):
            for name in entries.keys() & own.keys():
                first = own.key(name)
                problems.append(entries.key(name).problem(f"'{name}' is also defined at {first.file}:{first.line}"))
            own.update(entries)
        elif entries is not None:
            problems.append(section.problem(f"{section}: expected a mapping"))


def _add_queue(component: Table, queue: Table, problems: list[Problem]) -> None:
    for key, value in queue.items():
        if key == "format" and value != "1":
            problems.append(key.problem(f"this release reads patch queues of format 1, not '{value}'"))
        elif key not in ("format", "patches"):
            problems.append(key.problem(f"unknown key '{key}'{suggestion(key, ('format', 'patches'))}"))
    patches = Items(_list(_get(queue, "patches")) + _list(_get(component, "patches")))
    patches.file, patches.line = queue.file, queue.line
    component[_word("patches", queue)] = patches


def _axis_values(document: Table, problems: list[Problem]) -> dict[str, list[str]]:
    """Checks the values of the built-in axes, and returns what selectors may name."""
    axes = _table(document, "matrix")
    own = _table(document, "families")
    families = {str(name): _texts(targets) for name, targets in own.items()}
    given = [(axis, values) for axis, values in axes.items() if axis not in ("include", "exclude")]
    given += [pair for cell in _list(_get(axes, "include")) if isinstance(cell, Table) for pair in cell.items()]
    closed = {"system": SYSTEMS, "backend": BACKENDS, "toolchain": tuple(_table(document, "toolchains"))}
    problems += [name.problem(f"family '{name}' has no targets") for name in own if own[name] == []]
    gpus = gpu_names(families)
    known = {"gpu": list(gpus), "target": [target for targets in gpus.values() for target in targets], "cell": []}
    known |= {axis: list(values) for axis, values in closed.items()}
    folded, hints = {axis: set(map(str.lower, values)) for axis, values in closed.items()}, ValidationContext()
    for axis, values in given:
        if near := _misspelt_axis(axis):
            problems.append(axis.problem(f"'{axis}' cannot be an axis; did you mean '{near}'?"))
        for value in _texts(values):
            known.setdefault(axis, []).append(value.strip())
            if axis in closed and value.strip().lower() not in folded[axis]:
                problems.append(value.problem(f"'{value}' is not a {axis}{hints.suggestion(value, closed[axis])}"))
            elif axis == "gpu":
                try:
                    known["target"] += resolve_gpu(value, families)[1]
                except ValueError as error:
                    problems.append(value.problem(str(error)))
    return known


def _misspelt_axis(axis: str) -> str | None:
    """Returns the built-in axis that was probably meant. A misspelling would otherwise silently make a new axis."""
    built_in = ("system", "gpu", "backend", "toolchain", "include", "exclude")
    other_words = {"os": "system", "target": "gpu", "targets": "gpu", "family": "gpu", "cell": "include"}
    near = get_close_matches(axis.lower(), built_in, n=1, cutoff=0.8)
    return None if axis in built_in else other_words.get(axis.lower()) or next(iter(near), None)


def _repeated_patch_names(document: Table) -> Iterator[Problem]:
    for component in _table(document, "components").values():
        seen: set[str] = set()
        for name in (name for patch in _list(_get(component, "patches")) for name in _texts(_get(patch, "name"))):
            if name in seen:
                yield name.problem(f"the queue already has a patch named '{name}'")
            seen.add(name)


def _cycle(document: Table) -> Iterator[Problem]:
    needs = {name: _texts(_get(component, "needs")) for name, component in _table(document, "components").items()}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        names = error.args[1]
        yield names[0].problem(f"components need each other in a circle: {' -> '.join(names)}")
