"""Chooses the generated files and tools that a build keeps, so that preflight need not make them again."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import msgspec

from pipeline.files import write_atomically
from pipeline.inventory.generator_inputs import Fingerprints
from pipeline.inventory.generators import generators
from pipeline.inventory.ninja import Edge
from pipeline.inventory.tree import BuildTree, is_installed
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.record.inventory import Inventory, StepEntry
from pipeline.sources.trees import walk

MOST_BYTES = 512 << 20  # unpacked
_CONFIGURED = ".configured-files"
_CLOCK_TICK = 0.05
_BOOKKEEPING = re.compile(
    r"/(?:CMakeFiles|__pycache__)/|/(?:\.ninja_\w+|\.configured-files|compiler-cache\.log|install_manifest\.txt)$"
)


def note_configured(job: Job) -> None:
    """Call after configuring. What appears or changes later was written by the build."""
    file = recipe_of(job.component).build_path(job) / _CONFIGURED
    if (file.parent / "build.ninja").is_file():
        now, first = dict(_change_times(job)), _configured(file.parent)
        kept = {name: time for name, time in now.items() if first is None or name in first}
        write_atomically(file, msgspec.msgpack.encode({os.fsencode(name): time for name, time in kept.items()}))


def _configured(folder: Path) -> dict[str, float] | None:
    if not (file := folder / _CONFIGURED).is_file():
        return None
    times = msgspec.msgpack.decode(file.read_bytes(), type=dict[bytes, float])
    return {os.fsdecode(name): time for name, time in times.items()}


def _change_times(job: Job) -> Iterator[tuple[str, float]]:
    """Not the modification times, which `cp -p` and tar set."""
    for mark in ("src", "build"):
        folder = job.folders[mark].path
        for path in walk(folder):
            if not is_installed(path):
                yield f"${{{mark}}}/{path}", os.lstat(f"{folder}/{path}").st_ctime


def list_generated(tree: BuildTree, job: Job, inventory: Inventory, headers: Mapping[str, list[str]]) -> None:
    """Fills in the inventory's `steps` and `side_files`. `headers` are what depfiles listed, by output."""
    early = generators(tree.graph)
    if not early or (configured := _configured(tree.graph.folder)) is None:
        return
    side_files, suspects = _side_files(tree, job, inventory, configured)
    # A file that was edited in place cannot be put back: the next source may differ.
    keeps_side = suspects <= set(early) and configured.keys().isdisjoint(side_files)
    limit = _SizeLimit(tree)
    keeps_side = keeps_side and limit.reserve(side_files)
    before = (name for name in tree.files if name in configured or name.startswith("${needs.") or is_installed(name))
    fingerprints = Fingerprints(tree, inventory, before)
    began = (tree.graph.folder / _CONFIGURED).stat().st_ctime
    for edge in sorted(early, key=lambda edge: (not edge.generates, edge.is_object)):
        outside = ((name, tree.file(name)) for name in tree.named_by(edge) if tree.is_outside(name))
        logs = [name for name, file in outside if file and file.exists() and file.stat().st_ctime >= began]
        listed = sorted(map(tree.name, headers.get(edge.output, ()))) if edge.is_custom else []
        step = StepEntry(listed=listed, logs=logs, wrote_side_files=edge in suspects)
        if not edge.is_object:
            step.fingerprint = fingerprints.of(edge, step)
        is_reusable = edge.is_object or (bool(step.fingerprint) and (edge.generates or edge.is_link))
        if is_reusable and (keeps_side or edge not in suspects):
            step.kept = limit.reserve(list(map(tree.name, edge.outputs)))
        inventory.steps[tree.name(edge.output)] = step
    inventory.side_files = side_files if keeps_side else []


def _side_files(
    tree: BuildTree, job: Job, inventory: Inventory, configured: dict[str, float]
) -> tuple[list[str], set[Edge]]:
    """The files that generators wrote without declaring them, and the generators that were running at the time."""
    times, seconds = dict(_change_times(job)), tree.graph.finished()
    spans, untimed = {}, set()
    for edge in (edge for edge in tree.graph.edges if edge.generates):
        if written := [times[name] for name in map(tree.name, edge.outputs) if name in times]:
            length = seconds.get(edge.output, 0) + _CLOCK_TICK
            spans[edge] = min(written) - length, max(written) + length
        else:  # a custom target, which has no output
            untimed.add(edge)
    files, suspects = [], set[Edge]()
    for name, time in times.items():
        if configured.get(name) != time and name not in tree.outputs:
            running = {edge for edge, (start, end) in spans.items() if start <= time <= end}
            if running and (name in inventory.digests or not _BOOKKEEPING.search(name)):
                files.append(name)
                suspects |= running | untimed
    return sorted(files), suspects


class _SizeLimit:
    def __init__(self, tree: BuildTree) -> None:
        self._tree, self._left = tree, MOST_BYTES

    def reserve(self, names: Collection[str]) -> bool:
        """Whether all can be kept, in which case their size is counted."""
        files = [self._tree.file(name) for name in names if name.startswith(("${src}/", "${build}/"))]
        sizes = [file.stat().st_size for file in files if file and file.is_file() and not file.is_symlink()]
        if len(sizes) < len(names) or sum(sizes) > self._left or None in map(self._tree.portable_content, names):
            return False
        self._left -= sum(sizes)
        return True
