"""Makes the inventory of a finished build."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from pipeline.executors.base import Executor
from pipeline.inventory.ninja import Edge, Unlisted
from pipeline.inventory.object_symbols import shape_of
from pipeline.inventory.tree import BuildTree, base_name, toolchain_of
from pipeline.recipes.job import Job
from pipeline.record.inventory import Inventory, ObjectEntry, write_inventory

_PROBE = re.compile(rb'(?:(?:has|HAS)_(?:include|INCLUDE|embed)\w*\s*\(|\.incbin|\.include)\s*\\?[<"]([^>"\\\n]+)')
_INCLUDE = re.compile(rb'#\s*include\s*[<"]([^>"\n]+)')


def keep_inventory(executor: Executor, job: Job, key: str, file: Path) -> None:
    try:
        inventory = _Lister(BuildTree(executor, job)).inventory()
    except Unlisted as reason:
        inventory = Inventory(problem=str(reason))
    except Exception as error:  # the build is good whatever goes wrong here; a preflight will show the reason
        inventory = Inventory(problem=f"listing it failed with {error!r}")
    inventory.key, inventory.toolchain = key, toolchain_of(executor, job)
    write_inventory(file, inventory)


class _Lister:
    def __init__(self, tree: BuildTree) -> None:
        self._tree = tree
        self._headers = tree.graph.headers()
        self._seconds = tree.graph.finished()
        self._numbers: dict[str, int] = {}
        self._files: set[str] = set()
        self._watched: set[str] = set()
        self._named_in = cache(self._find_names)
        self._by_name: dict[str, list[str]] = defaultdict(list)
        for name in tree.files:
            self._by_name[base_name(name)].append(name)

    def inventory(self) -> Inventory:
        tree, graph = self._tree, self._tree.graph
        objects = {tree.name(output): self._entry(edge) for output, edge in graph.objects.items()}
        namesakes = (file for name in {*map(base_name, self._files), *self._watched} for file in self._by_name[name])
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
        paths = (path for part in compiles for path in (*part.inputs, *self._headers.get(part.output, ())))
        listed = (self._tree.name(path) for path in paths if path not in made)
        inputs = list(dict.fromkeys([*listed, *self._tree.named_by(edge)]))
        shape = shape_of(self._tree.graph.folder / edge.output)
        watched = {name for file in inputs for name in self._named_in(_PROBE, file)}
        watched |= self._left_out(inputs) if shape and shape.kernels else set()
        self._files.update(inputs)
        self._watched |= watched
        return ObjectEntry(
            command=self._tree.command(edge),
            inputs=list(map(self._number, inputs)),
            all_inputs_known=all(part.output in self._headers for part in compiles),
            watched=list(map(self._number, sorted(watched))),
            seconds=self._seconds.get(edge.output, 0),
            shape=shape.renamed(self._number) if shape else None,
        )

    def _left_out(self, inputs: Iterable[str]) -> set[str]:
        """A GPU compiler lists the headers of its host pass only, so watch all else that they could include."""
        files = list(inputs)
        known, found = set(map(base_name, files)), set[str]()
        for file in files:
            for name in self._named_in(_INCLUDE, file) - known - found:
                found.add(name)
                files += self._by_name.get(name, ())
        return found

    def _find_names(self, pattern: re.Pattern[bytes], file: str) -> set[str]:
        return {base_name(name.decode(errors="replace")) for name in pattern.findall(self._tree.read(file) or b"")}

    def _number(self, name: str) -> int:
        return self._numbers.setdefault(name, len(self._numbers))
