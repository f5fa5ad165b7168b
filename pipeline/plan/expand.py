"""A matrix's axes and rules, multiplied out into cells."""

import itertools
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any, TypeVar

from pydantic import BaseModel

from pipeline.config.gpus import resolve_gpu
from pipeline.config.matrix import CellRule, Component, Matrix
from pipeline.config.pins import DependentSource
from pipeline.config.suites import Suite
from pipeline.config.values import matches_any
from pipeline.errors import BadInput
from pipeline.executors.base import expand
from pipeline.plan.cells import Cell, selects
from pipeline.plan.shared_builds import shared_builds
from pipeline.text import suggestion

MAX_CELLS = 4096
_UNPREFIXED = ("system", "gpu", "backend", "toolchain")
Value = TypeVar("Value")
ModelT = TypeVar("ModelT", bound=BaseModel)


def plan_cells(matrix: Matrix) -> list[Cell]:
    points = _points(matrix)
    if not points:
        raise BadInput("the matrix has no cells: give it an axis with values, or exclude less")
    varying = _varying(points)
    cells = [_cell(matrix, point, _cell_id(point, varying)) for point in points]
    seen: dict[str, Cell] = {}
    for cell in cells:
        if (other := seen.setdefault(cell.id.lower(), cell)) is not cell:
            raise BadInput(f"{other.axes} and {cell.axes} would both be the cell '{cell.id}'")
    if not any(component.one_build for component in matrix.components.values()):
        return cells
    shared = shared_builds(cells)
    return [_with_built_targets(replace(cell, shared=shared[cell.id])) for cell in cells]


def _with_built_targets(cell: Cell) -> Cell:
    """In a `one_build` component, `${targets}` stands for those of its whole group."""
    targets = {name: {"targets": ";".join(cell.building(name).targets)} for name in cell.components}
    return replace(cell, components={name: _filled(part, targets[name]) for name, part in cell.components.items()})


def select(cells: Sequence[Cell], globs: Sequence[str] = (), components: Sequence[str] = ()) -> list[Cell]:
    """Returns the cells that a glob names, with only the named components and their dependencies."""
    for glob in globs:
        if not any(matches_any(cell.id, [glob.strip()]) for cell in cells):
            raise BadInput(f"no cell matches '{glob}'{suggestion(glob, (cell.id for cell in cells))}")
    chosen = [cell for cell in cells if not globs or matches_any(cell.id, [glob.strip() for glob in globs])]
    known = dict.fromkeys(name for cell in chosen for name in cell.components)
    for name in components:
        if name not in known:
            raise BadInput(f"the selected cells have no component '{name}'{suggestion(name, known)}")
    chosen = requested(chosen, components)
    narrowed = [_narrowed(cell, components) for cell in chosen] if components else chosen
    if chosen and not any(cell.components for cell in narrowed):
        raise BadInput(f"the selected cells have only 'on_request' components; give --component {next(iter(known))}")
    return [cell for cell in narrowed if cell.components]


def requested(cells: Sequence[Cell], names: Collection[str]) -> list[Cell]:
    """The cells without their `on_request` components, except the named ones, which then count as ordinary."""

    def trimmed(cell: Cell) -> Cell:
        kept = needed_by(cell, (name for name, part in cell.components.items() if name in names or not part.on_request))
        return replace(
            cell,
            components={name: cell.components[name].model_copy(update={"on_request": False}) for name in kept},
            suites={name: suite for name, suite in cell.suites.items() if suite.component in kept},
        )

    return [trimmed(cell) if any(part.on_request for part in cell.components.values()) else cell for cell in cells]


def needed_by(cell: Cell, names: Iterable[str]) -> list[str]:
    """Returns the named components and their dependencies, in build order."""
    wanted = set(names)
    for name in reversed(list(cell.components)):
        if name in wanted:
            wanted.update(cell.components[name].needs)
    return [name for name in cell.components if name in wanted]


def _narrowed(cell: Cell, names: Sequence[str]) -> Cell:
    return replace(
        cell,
        components={name: cell.components[name] for name in needed_by(cell, names)},
        suites={name: suite for name, suite in cell.suites.items() if suite.component in names},
    )


def _points(matrix: Matrix) -> list[dict[str, str]]:
    axes = matrix.matrix.product
    if math.prod(map(len, axes.values())) + len(matrix.matrix.include) > MAX_CELLS:
        raise BadInput(f"the axes multiply to more than the limit of {MAX_CELLS:,} cells")
    product = [_canonical(matrix, dict(zip(axes, row, strict=True))) for row in itertools.product(*axes.values())]
    varying = _varying(product)
    kept = [
        point
        for point in product
        if axes and not any(_selects(matrix, rule, point, _cell_id(point, varying)) for rule in matrix.matrix.exclude)
    ]
    single = {axis: values[0] for axis, values in axes.items() if len(values) == 1 and axis not in _UNPREFIXED}
    kept += [_canonical(matrix, single | point) for point in matrix.matrix.include]
    return list({frozenset(point.items()): point for point in kept}.values())


def _canonical(matrix: Matrix, point: Mapping[str, str]) -> dict[str, str]:
    """The axes in their usual order and letter case."""
    axes = {"system": "linux"} | {axis: point[axis].lower() for axis in _UNPREFIXED if axis in point}
    if "gpu" in point:
        axes["gpu"] = resolve_gpu(point["gpu"], matrix.families)[0]
    if "toolchain" in point:
        axes["toolchain"] = next(name for name in matrix.toolchains if name.lower() == axes["toolchain"])
    return axes | {axis: value for axis, value in point.items() if axis not in axes}


def _varying(points: Sequence[Mapping[str, str]]) -> set[str]:
    axes = {axis for point in points for axis in point}
    return {axis for axis in axes if len({point.get(axis) for point in points}) > 1}


def _cell_id(point: Mapping[str, str], varying: Iterable[str]) -> str:
    shown = {"system", "gpu", *varying} if "gpu" in point else {"system", "backend", *varying}
    return "-".join(id_word(axis, value) for axis, value in point.items() if axis in shown)


def id_word(axis: str, value: str) -> str:
    """The part of a cell's id that an axis's value gives."""
    return re.sub(r"[^\w.+-]", "_", value if axis in _UNPREFIXED else axis + value, flags=re.ASCII)


def _targets(matrix: Matrix, point: Mapping[str, str]) -> tuple[str, ...]:
    return resolve_gpu(point["gpu"], matrix.families)[1] if "gpu" in point else ()


def _backend(point: Mapping[str, str]) -> str:
    implied = "cpu" if "gpu" not in point else "cuda" if point["gpu"].startswith("sm_") else "rocm"
    return point.get("backend", implied)


def _selects(matrix: Matrix, selector: Mapping[str, list[str]], point: Mapping[str, str], cell_id: str) -> bool:
    return selects(selector, point, _targets(matrix, point), _backend(point), cell_id)


def _cell(matrix: Matrix, point: dict[str, str], cell_id: str) -> Cell:
    rule = CellRule()
    for later in matrix.cells:
        if _selects(matrix, later.when, point, cell_id):
            rule = _overlaid(rule, later)
    toolchain = point.get("toolchain") or rule.toolchain or _only_toolchain(matrix, cell_id)
    backend = rule.backend or _backend(point)
    targets = () if backend == "cpu" else _targets(matrix, point)
    if backend != "cpu" and {target.startswith("sm_") for target in targets} != {backend == "cuda"}:
        example = "sm_90" if backend == "cuda" else "gfx942"
        raise BadInput(f"cell {cell_id} has backend '{backend}', so it needs a 'gpu' such as {example}")
    variables = {**point, "targets": ";".join(targets), "backend": backend}
    if "python" in point:
        variables["python_tag"] = "cp" + point["python"].replace(".", "")
    cell = Cell(
        id=cell_id,
        axes=point,
        targets=targets,
        backend=backend,
        toolchain_name=toolchain,
        toolchain=_filled(matrix.toolchains[toolchain], variables),
        label=rule.label,
        required=rule.required is not False,
        release=rule.release is not False,
        runner=tuple(_filled(rule.runner or [], variables)),
        test_runner=tuple(_filled(rule.test_runner or [], variables)),
    )
    components = _components(matrix, cell, rule)
    suites = {name: s for name, s in matrix.suites.items() if s.component in components and cell.matches(s.when)}
    without_kernels = frozenset(
        name for name, part in components.items() if matrix.components[name].expect.targets and not part.expect.targets
    )
    suites = {
        name: _for_component(s, components[s.component], s.component in without_kernels) for name, s in suites.items()
    }
    but_targets = {name: value for name, value in variables.items() if name != "targets"}
    return replace(
        cell,
        components={
            name: _filled(part, but_targets if part.one_build else variables) for name, part in components.items()
        },
        suites=_filled(suites, variables),
        without_kernels=without_kernels,
    )


def _for_component(suite: Suite, component: Component, lacks_kernels: bool) -> Suite:
    if lacks_kernels and (suite.gate.gpus or suite.gate.targets or suite.gate.gpu_memory):
        suite = suite.model_copy(update={"required": False})
    if component.version and not suite.version:
        suite = suite.model_copy(update={"version": component.version})
    return suite


def _only_toolchain(matrix: Matrix, cell_id: str) -> str:
    if len(matrix.toolchains) > 1:
        raise BadInput(f"cell {cell_id} has no toolchain; give it one with a rule under 'cells'")
    return next(iter(matrix.toolchains))


def _overlaid(base: ModelT, top: BaseModel) -> ModelT:
    """`base` with the keys that `top` states: mappings add to it, other values replace."""
    stated = {key: value for key, value in top if key != "when" and value is not None and hasattr(base, key)}
    return base.model_copy(
        update={key: getattr(base, key) | value if isinstance(value, dict) else value for key, value in stated.items()}
    )


def _components(matrix: Matrix, cell: Cell, rule: CellRule) -> dict[str, Component]:
    present = {name: component for name, component in matrix.components.items() if cell.matches(component.when)}
    if not present:
        raise BadInput(f"cell {cell.id} has no component; exclude it, or widen a component's 'when'")
    needs = {name: [other for other in component.needs if other in present] for name, component in present.items()}
    resolved = {}
    for name in TopologicalSorter(needs).static_order():
        component = present[name]
        update = {
            "needs": needs[name],
            "options": component.options | rule.options,
            "env": component.env | rule.env,
            "patches": [patch for patch in component.patches if cell.matches(patch.when)],
            "overrides": [],
        }
        resolved[name] = component.model_copy(update=update)
        for override in component.overrides:
            if cell.matches(override.when):
                resolved[name] = _overlaid(resolved[name], override)
        resolved[name] = _with_torch_source(matrix, cell, name, resolved[name])
    return resolved


def _with_torch_source(matrix: Matrix, cell: Cell, name: str, component: Component) -> Component:
    """A `pinned_by` source carries the source that pins it, because a selection may leave that component out."""
    if not component.source.pinned_by:
        return component
    torch = matrix.components[component.source.pinned_by]
    sources = [torch.source, *(one.source for one in torch.overrides if one.source and cell.matches(one.when))]
    return component.model_copy(update={"source": DependentSource.of(component.source, name, sources[-1])})


def _filled(value: Value, variables: Mapping[str, str]) -> Value:
    """`value` with each `${axis}` replaced, at any depth."""
    filled: Any = value
    if isinstance(value, str):
        filled = expand(value, variables) if "${" in value else value
    elif isinstance(value, list):
        filled = [_filled(item, variables) for item in value]
    elif isinstance(value, dict):
        filled = {key: _filled(item, variables) for key, item in value.items()}
    elif isinstance(value, BaseModel):
        stated = {key: getattr(value, key) for key in value.model_fields_set}
        filled = value.model_copy(update=_filled(stated, variables))
    return filled  # type: ignore[no-any-return]
