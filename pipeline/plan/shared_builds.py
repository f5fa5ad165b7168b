"""Groups the cells that share one build of a `one_build` component."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from pipeline.plan.cells import Cell, SharedBuild

_SAME_FOR_EVERY_GPU = ("torch-headers", "triton", "wheel")


def shared_builds(cells: Sequence[Cell]) -> dict[str, dict[str, SharedBuild]]:
    """Returns the shared builds by cell and component. A cell that shares none has no entry."""
    groups: dict[tuple[str, Hashable], list[Cell]] = defaultdict(list)
    for cell in cells:
        for name, component in cell.components.items():
            if component.one_build and cell.targets:
                groups[name, _settings(cell, name)].append(cell)
    found: dict[str, dict[str, SharedBuild]] = defaultdict(dict)
    for (name, _), group in groups.items():
        targets = tuple(dict.fromkeys(target for cell in group for target in cell.targets))
        for cell in group if group[1:] else ():
            found[cell.id][name] = SharedBuild(tuple(member.id for member in group), targets)
    return found


def _settings(cell: Cell, name: str) -> Hashable:
    """Returns everything that decides how the component and its dependencies are built, except the GPU."""
    component = cell.components[name]
    if not (component.one_build or component.recipe in _SAME_FOR_EVERY_GPU):
        return cell.id
    return (
        tuple(item for item in cell.axes.items() if item[0] != "gpu"),
        cell.backend,
        cell.toolchain.model_dump_json(),
        component.model_dump_json(exclude={"expect": {"kernels"}, "kernel_limits": True}),
        tuple(_settings(cell, dependency) for dependency in component.needs),
    )


def building_together(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Groups the cells that share any build, and keeps their order."""
    lists: dict[str, list[Cell]] = {}
    for cell in cells:
        others = [lists[other] for build in cell.shared.values() for other in build.cells if other in lists]
        joined = [*{member.id: member for members in others for member in members}.values(), cell]
        lists |= dict.fromkeys((member.id for member in joined), joined)
    return list({id(members): members for members in lists.values()}.values())
