"""A cell: one point of the matrix, with every setting resolved for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from pipeline.config.matrix import Component, Toolchain
from pipeline.config.suites import Suite
from pipeline.config.values import matches_any
from pipeline.errors import BadInput


@dataclass(frozen=True)
class SharedBuild:
    cells: tuple[str, ...]  # their ids; `--cell` does not change the group
    targets: tuple[str, ...]  # of all those cells


@dataclass(frozen=True, kw_only=True)
class Cell:
    id: str
    axes: Mapping[str, str]
    targets: tuple[str, ...]
    backend: str
    toolchain_name: str
    toolchain: Toolchain
    label: str | None = None
    required: bool = True
    release: bool = True
    runner: tuple[str, ...] = ()
    test_runner: tuple[str, ...] = ()
    # In build order. Overrides and the cell's options are folded in, and only the cell's own patches remain.
    components: Mapping[str, Component] = field(default_factory=dict)
    suites: Mapping[str, Suite] = field(default_factory=dict)
    without_kernels: frozenset[str] = frozenset()  # components that have GPU code in other cells, but not in this one
    shared: Mapping[str, SharedBuild] = field(default_factory=dict)  # by `one_build` component

    def building(self, name: str) -> "Cell":
        """The cell with the id and targets of this component's shared build, if it has one."""
        build = self.shared.get(name)
        return replace(self, id=build.cells[0], targets=build.targets) if build else self

    @property
    def system(self) -> str:
        """The system that it targets, which need not be the one it builds on."""
        return self.axes["system"]

    def matches(self, selector: Mapping[str, list[str]]) -> bool:
        return selects(selector, {"toolchain": self.toolchain_name, **self.axes}, self.targets, self.backend, self.id)


def selects(
    selector: Mapping[str, list[str]], axes: Mapping[str, str], targets: tuple[str, ...], backend: str, cell_id: str
) -> bool:
    """Every key of the selector must match by one of its globs."""
    values = {axis: [value] for axis, value in axes.items()}
    values |= {"target": list(targets), "backend": [backend], "cell": [cell_id]}
    if len(targets) == 1:  # gfx942 and gfx94X-dcgpu are the same GPU
        values["gpu"] = [*values.get("gpu", ()), *targets]
    return all(
        any(matches_any(value, patterns) for value in values.get(axis, ())) for axis, patterns in selector.items()
    )


def suites_in_order(suites: Mapping[str, Suite]) -> dict[str, Suite]:
    """Puts each suite after those that its gate names, and otherwise keeps the matrix's order."""
    after = {name: [other for other in suite.gate.after if other in suites] for name, suite in suites.items()}
    try:
        TopologicalSorter(after).prepare()
    except CycleError as error:
        raise BadInput(f"suites wait for each other in a circle: {' -> '.join(error.args[1])}") from error
    ordered: dict[str, Suite] = {}
    while len(ordered) < len(suites):
        name = next(name for name in suites if name not in ordered and all(other in ordered for other in after[name]))
        ordered[name] = suites[name]
    return ordered
