"""What stands in for a ROCm machine: a HIP toolchain, a torch wheel's headers and builder, and setuptools."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.config.load import find_matrix, load_matrix
from pipeline.config.matrix import Matrix
from pipeline.config.pins import Source
from pipeline.errors import BadInput, MachineError
from pipeline.executors.base import Executor
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells
from pipeline.stages.cell_work import CellWork
from pipeline.stages.driver import prepare_cells
from pipeline.stages.fetch import fetched

PINS = "preflight/extension"
TORCH = "torch"
_BUILDER = "torch/utils/cpp_extension.py"


@dataclass(frozen=True)
class ExtensionToolchain:
    cell: Cell  # of the pins' own matrix
    executor: Executor
    folders: Mapping[str, Path]  # torch, hipified, and each Python module


def pins() -> Matrix:
    path = find_matrix(PINS)
    matrix = load_matrix(path)
    if TORCH not in matrix.components or matrix.components[TORCH].recipe != "torch-headers":
        raise BadInput(f"needs a component '{TORCH}' with the recipe 'torch-headers'", path)
    return matrix


def open_toolchain(user: CellWork, torch: Source | None) -> ExtensionToolchain:
    """`torch` takes the pinned wheel's place. The logs go with those of `user`, the first cell that asks."""
    context, matrix = user.context, pins()
    cell = plan_cells(matrix)[0]
    if obstacle := context.toolchains.obstacle(cell):
        raise MachineError(f"the check of an extension {obstacle}")
    headers = cell.components[TORCH]
    if torch:
        headers = headers.model_copy(update={"source": _above_package(torch)})
        cell = replace(cell, components={**cell.components, TORCH: headers})
    if context.trees.read(fetched(context, headers).tree, _BUILDER) is None:
        raise BadInput(
            f"{fetched(context, headers).location} is not a torch wheel or installation: it has no {_BUILDER}"
        )
    work = CellWork(context, matrix, replace(cell, components={TORCH: headers}), user.folder)
    work.output = user.output
    prepare_cells(context, [work])
    record, executor = work.components[TORCH], context.toolchains.ready(cell).executor
    if record.status == "failed":
        raise MachineError(f"torch's own headers could not be hipified: {record.findings[0].message}")
    modules = {name: part.model_copy(update={"only": []}) for name, part in cell.components.items() if name != TORCH}
    trees = {TORCH: str(record.tree)} | {name: fetched(context, part).tree for name, part in modules.items()}
    return ExtensionToolchain(cell, executor, {name: context.shared_checkout(tree) for name, tree in trees.items()})


def _above_package(source: Source) -> Source:
    """People name an installed torch by its own folder as often as by site-packages."""
    if source.path and source.path.name == "torch" and (source.path.parent / _BUILDER).is_file():
        return source.model_copy(update={"path": source.path.parent})
    return source
