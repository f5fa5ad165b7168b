"""Checks an extension against a torch that has changed, and so has no wheel."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline.binaries.names import demangle, qualified_name
from pipeline.binaries.symbols import read_symbols
from pipeline.inventory.object_symbols import each_symbol, shape_of
from pipeline.plan.cells import Cell
from pipeline.plan.expand import needed_by
from pipeline.preflight.extension.blame import TorchSource
from pipeline.preflight.extension.check import Extension, check_extensions
from pipeline.preflight.extension.toolchain import toolchain_with_headers
from pipeline.preflight.results import ComponentResult
from pipeline.record.findings import Finding, missing_symbol_id
from pipeline.record.inventory import Inventory, ObjectSymbols
from pipeline.stages.base import Task
from pipeline.stages.cell_work import CellWork
from pipeline.text import listed

_INSTALLED = "/site-packages/torch/include/"
_LINKED = ("c10", "c10_hip", "torch", "torch_cpu", "torch_hip", "torch_python")  # by torch's builder of extensions
# These come from the C++ and HIP runtimes, and which of them an object needs depends on the compiler.
_OF_RUNTIMES = re.compile(r"_Z(?:T[VIST])?N?K?(?:S[tabdios]|10__cxxabiv1)|_Z[nd]|__|_Unwind_|_GLOBAL_")


@dataclass(frozen=True)
class ChangedTorch:
    headers: str  # a tree
    source: TorchSource


def torch_of(cell: Cell, name: str) -> str | None:
    """The component that builds the torch of this extension, in a cell where its headers can take a wheel's place."""
    if cell.components[name].recipe != "torch-extension" or cell.system != "linux" or cell.backend == "cuda":
        return None
    return next((need for need in needed_by(cell, [name]) if cell.components[need].recipe == "pytorch"), None)


def linked_exports(folder: Path) -> set[str]:
    """`folder` has torch's libraries as they were linked from stubs."""
    files = (folder / f"lib{name}.so" for name in _LINKED)
    return {symbol for file in files if file.is_file() for symbol in read_symbols(file).defined}


def extension_against(work: CellWork, name: str, torch: ChangedTorch) -> Extension:
    toolchain = toolchain_with_headers(work, torch.headers, torch.source)
    return Extension(work.cell, name, str(work.components[name].tree), work.output, toolchain, has_gpu=False)


def check_through_chain(
    work: CellWork, name: str, torch: str, of_torch: ComponentResult, before: dict[str, Inventory], budget: float
) -> ComponentResult:
    """`before` has the earlier build's inventories, by component."""
    own, now = before.get(name, Inventory()), Task(work, torch)
    used = {path.partition(_INSTALLED)[2] for path in own.names if _INSTALLED in path}
    extension = extension_against(work, name, ChangedTorch(str(of_torch.headers), TorchSource(now.source_files, used)))
    (result,) = check_extensions(work.context, work.matrix.name, [extension], budget)
    for finding in result.findings:  # a cell's own record has paths within the cell
        finding.input = finding.input and finding.input.removeprefix(f"cells/{work.cell.id}/")
    if result.verdict != "no-fault-found":
        return result
    if of_torch.verdict != "no-fault-found":
        reason = f"it compiles against the headers of the changed {torch}, whose symbols are not all known yet"
        return replace(result, verdict="incomplete", reasons=[reason])
    return _with_symbols_checked(result, extension, torch, of_torch, before[torch], own)


def _with_symbols_checked(
    result: ComponentResult, extension: Extension, torch: str, now: ComponentResult, then: Inventory, own: Inventory
) -> ComponentResult:
    """There is no wheel to link with, so each symbol must be torch's, or one that was found elsewhere before."""
    shapes = [shape_of(file) for file in extension.host_objects]
    if None in shapes or None in now.symbols:
        reason = f"it compiles, but only a link with {torch} can tell more"
        return replace(result, verdict="incomplete", reasons=[reason])
    of_torch = [then.shape_of(output) for output in then.objects]
    elsewhere = _needed([own.shape_of(output) for output in own.objects]) - _exported(of_torch)
    if not (missing := _needed(shapes) - now.exports - elsewhere):
        return result
    # One that an object still defines may have come from another library all along, so it is only a doubt.
    doubtful = missing & _exported(now.symbols, "strong")
    if lost := sorted((missing - _exported(now.symbols)) & _exported(of_torch, "strong")):
        return replace(result, verdict="will-fail", findings=[_lost(demangle(one), extension, torch) for one in lost])
    if missing := doubtful | {symbol for symbol in missing if not _OF_RUNTIMES.match(symbol)}:
        reason = f"it compiles, but needs {listed(sorted(map(demangle, missing)))}, which {torch} does not export"
        return replace(result, verdict="incomplete", reasons=[reason])
    return result


def _needed(shapes: list[ObjectSymbols[str] | None]) -> set[str]:
    """The symbols that these objects need and none of them defines."""
    needed = {name for one in shapes if one for name, traits in each_symbol(one.needed) if "weak" not in traits}
    return needed - {name for one in shapes if one for name, _ in each_symbol(one.defined)}


def _exported(shapes: Iterable[ObjectSymbols[str] | None], binding: str = "") -> set[str]:
    defined = (pair for one in shapes if one for pair in each_symbol(one.defined))
    return {name for name, traits in defined if traits.startswith(binding) and "hidden" not in traits}


def _lost(symbol: str, extension: Extension, torch: str) -> Finding:
    return Finding(
        id=missing_symbol_id(qualified_name(symbol)),
        kind="link",
        rule="lost-by-dependency",
        message=f"{extension.name} needs {symbol}, which the changed {torch} does not define",
        symbols=[symbol],
    )
