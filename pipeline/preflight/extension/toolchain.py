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
from pipeline.preflight.extension.blame import TorchSource
from pipeline.recipes import sdk
from pipeline.runtime.context import Context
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
    torch: TorchSource | None = None  # if the headers are a changed torch's, not a wheel's


def pins() -> Matrix:
    path = find_matrix(PINS)
    matrix = load_matrix(path)
    if TORCH not in matrix.components or matrix.components[TORCH].recipe != "torch-headers":
        raise BadInput(f"needs a component '{TORCH}' with the recipe 'torch-headers'", path)
    return matrix


def open_toolchain(user: CellWork, torch: Source | None) -> ExtensionToolchain:
    """`torch` takes the pinned wheel's place. The logs go with those of `user`, the first cell that asks."""
    context, matrix = user.context, pins()
    cell = _pinned_cell(context)
    headers = cell.components[TORCH]
    if torch:
        headers = headers.model_copy(update={"source": _above_package(torch)})
        cell = replace(cell, components={**cell.components, TORCH: headers})
    source = fetched(context, headers)
    if context.trees.read(source.tree, _BUILDER) is None:
        raise BadInput(f"{source.location} is not a torch wheel or installation: it has no {_BUILDER}")
    work = CellWork(context, matrix, replace(cell, components={TORCH: headers}), user.folder)
    work.output = user.output
    prepare_cells(context, [work])
    record, executor = work.components[TORCH], context.toolchains.ready(cell).executor
    if record.status == "failed":
        raise MachineError(f"torch's own headers could not be hipified: {record.findings[0].message}")
    return ExtensionToolchain(cell, executor, _folders(context, str(record.tree)))


def toolchain_with_headers(work: CellWork, headers: str, source: TorchSource) -> ExtensionToolchain:
    """Uses the cell's compilers, unless its ROCm comes from pip and so exists only in a build's environment."""
    context, own = work.context, work.cell.toolchain
    if is_exact := not sdk.rocm_packages(work.cell):
        env, path = sdk.sdk_environment(work.cell) | own.env, [*sdk.sdk_path(work.cell), *own.path]
        cell = replace(work.cell, toolchain=own.model_copy(update={"env": env, "path": path}))
    else:
        cell = _pinned_cell(context)
    executor = context.toolchains.ready(work.cell if is_exact else cell).executor
    return ExtensionToolchain(cell, executor, _folders(context, headers), replace(source, is_exact=is_exact))


def _pinned_cell(context: Context) -> Cell:
    cell = plan_cells(pins())[0]
    if obstacle := context.toolchains.obstacle(cell):
        raise MachineError(f"the check of an extension {obstacle}")
    return cell


def _folders(context: Context, torch: str) -> dict[str, Path]:
    parts = plan_cells(pins())[0].components
    modules = {name: part.model_copy(update={"only": []}) for name, part in parts.items() if name != TORCH}
    trees = {TORCH: torch} | {name: fetched(context, part).tree for name, part in modules.items()}
    return {name: context.shared_checkout(tree) for name, tree in trees.items()}


def _above_package(source: Source) -> Source:
    """People name an installed torch by its own folder as often as by site-packages."""
    if source.path and source.path.name == "torch" and (source.path.parent / _BUILDER).is_file():
        return source.model_copy(update={"path": source.path.parent})
    return source
