"""Makes the inventory of a finished build."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path

from pipeline.executors.base import Cancelled, Executor
from pipeline.inventory.files import Files
from pipeline.inventory.generated import list_generated
from pipeline.inventory.includes import Included, Includes, Written, written_in
from pipeline.inventory.kept_files import write_kept_files
from pipeline.inventory.ninja import Edge, NinjaGraph, Unlisted
from pipeline.inventory.object_symbols import shape_of
from pipeline.inventory.setuptools_headers import setuptools_headers
from pipeline.inventory.tree import SOURCES, BuildTree, base_name, is_installed, toolchain_of
from pipeline.recipes.job import Job
from pipeline.record.folder import KEPT_FILES
from pipeline.record.inventory import Inventory, ObjectEntry, write_inventory

_PROBE = re.compile(rb'(?:(?:has|HAS)_(?:include|INCLUDE|embed)\w*\s*\(|\.incbin|\.include)\s*\\?[<"]([^>"\\\n]+)')
_FOR_A_GPU = re.compile(r"hipcc|nvcc|-x ?(?:hip|cu)|--(?:offload|cuda-gpu)-arch")
_LARGEST_HEADER = 8 << 20
_written_by_digest: dict[str, list[Written]] = {}  # for all cells, since they read the same headers


def keep_inventory(
    executor: Executor, job: Job, key: str, file: Path, graph: NinjaGraph | None, host_files: Collection[str]
) -> None:
    """`host_files` are the paths outside the workspace that the build read, configuring included."""
    try:
        tree = BuildTree(executor, job, graph)
        headers = tree.graph.headers() | setuptools_headers(executor, job, tree.graph)
        inventory = _InventoryBuilder(tree, headers).inventory()
        list_generated(tree, job, inventory, headers)
        inventory.kept_files = write_kept_files(file.with_name(KEPT_FILES), tree, set(_worth_keeping(tree, inventory)))
    except Unlisted as reason:
        inventory = Inventory(problem=str(reason), kept_files="")
    except Cancelled:
        raise
    except Exception as error:  # the build is good whatever goes wrong here; a preflight will show the reason
        inventory = Inventory(problem=f"listing it failed with {error!r}", kept_files="")
    inventory.key, inventory.toolchain = key, toolchain_of(executor, job)
    inventory.digests |= Files(executor, job).outside_digests(host_files, known=inventory.digests)
    write_inventory(file, inventory)


def _worth_keeping(tree: BuildTree, inventory: Inventory) -> Iterator[str]:
    """What preflight reuses, and the headers that compilers listed, whose old text shows what a change touched."""
    yield from inventory.side_files
    for edge in tree.graph.edges:
        if (step := inventory.steps.get(tree.name(edge.output))) and step.kept:
            yield from map(tree.name, edge.outputs)
    listed = set[int]().union(*(entry.inputs for entry in inventory.objects.values()))
    for name in map(inventory.names.__getitem__, listed):
        is_header = inventory.digests[name] and not (
            tree.is_outside(name) or is_installed(name) or name.endswith((*SOURCES, ".cmake"))
        )
        if is_header and (file := tree.file(name)) and file.stat().st_size <= _LARGEST_HEADER:
            yield name


def _probed(text: bytes) -> list[str]:
    """The files that it asks about or embeds. The pattern has no fixed start, so it is slow, and few files need it."""
    may_probe = any(word in text for word in (b"_include", b"_INCLUDE", b"_embed", b".inc"))
    return [name.decode(errors="replace") for name in _PROBE.findall(text)] if may_probe else []


class _InventoryBuilder:
    def __init__(self, tree: BuildTree, headers: Mapping[str, list[str]]) -> None:
        self._tree, self._headers = tree, headers
        self._seconds = tree.graph.finished()
        self._numbers: dict[str, int] = {}
        self._files: set[str] = set()
        self._lost: set[str] = set()  # listed under a path that names no file, so an edit of theirs would not show
        self._watched: set[str] = set()
        self._probing: dict[str, set[str]] = {}  # the names that a file asks about or embeds
        self._includes = Includes(tree)
        self._includable = cache(self._find_includable)

    def inventory(self) -> Inventory:
        tree, graph = self._tree, self._tree.graph
        objects = {tree.name(output): self._entry(edge) for output, edge in graph.objects.items()}
        names = {*map(base_name, self._files), *self._watched}
        namesakes = (file for name in names for file in tree.by_name.get(name, ()))
        others = (edge for edge in graph.edges if not edge.is_object)
        named = (name for edge in others for name in (*map(tree.name, edge.inputs), *tree.named_by(edge)))
        self._files.update(filter(tree.is_outside, named))
        return Inventory(
            environment=tree.environment,
            names=list(self._numbers),
            digests={name: tree.digest(name) for name in sorted({*self._files, *namesakes})},
            objects=objects,
            links={tree.name(link.output): list(map(tree.name, link.inputs)) for link in graph.links},
        )

    def _entry(self, edge: Edge) -> ObjectEntry:
        compiles = self._tree.compiles_of(edge)
        made = {output for part in compiles for output in part.outputs}
        paths = [path for part in compiles for path in (*part.inputs, *self._headers.get(part.output, ()))]
        inputs = dict.fromkeys([*(self._tree.name(p) for p in paths if p not in made), *self._tree.named_by(edge)])
        for file in sorted(inputs.keys() - self._files):
            self._files.add(file)
            self._number(file)
            if (text := self._tree.read(file)) is None and not self._tree.is_outside(file):
                self._lost.add(file)
            if probed := _probed(text or b""):
                self._probing[file] = set(map(base_name, probed))
        shape = shape_of(self._tree.graph.folder / edge.output)
        watched = {name for file in self._probing.keys() & inputs.keys() for name in self._probing[file]}
        if (shape and shape.kernels) or _FOR_A_GPU.search(edge.command):
            watched |= self._device_only(inputs.keys(), edge.command)
        self._watched |= watched
        return ObjectEntry(
            command=self._tree.command(edge),
            inputs=list(map(self._numbers.__getitem__, inputs)),
            all_inputs_known=all(part.output in self._headers for part in compiles) and self._lost.isdisjoint(inputs),
            watched=list(map(self._number, sorted(watched))),
            seconds=self._seconds.get(edge.output, 0),
            shape=shape.renamed(self._number) if shape else None,
        )

    def _device_only(self, inputs: Collection[str], command: str) -> set[str]:
        """A GPU compiler lists the headers of its host pass only, so watch all else that they could include."""
        listed, seen, watched = set(inputs), set(inputs), set[str]()
        names = set(map(base_name, inputs))
        pending = [*self._includes.of_command(command), *(one for file in inputs for one in self._includable(file))]
        for name, files in pending:
            if listed.isdisjoint(files) if files else name not in names:
                watched.add(name)
                new = [file for file in files if file not in seen]
                seen.update(new)
                pending += (one for file in new for one in self._includable(file))
        return watched

    def _find_includable(self, file: str) -> list[Included]:
        if (digest := self._tree.digest(file)) not in _written_by_digest:
            text = self._tree.read(file) or b""
            _written_by_digest[digest] = [*written_in(text), *((path, False) for path in _probed(text))]
        return list(self._includes.of_written(file, _written_by_digest[digest]))

    def _number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers))
