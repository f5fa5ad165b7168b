"""The objects of a preflight: which are compiled, which have an up-to-date stub, and which are still unchecked."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from pipeline.inventory.ninja import Edge, closure
from pipeline.inventory.object_symbols import shape_of
from pipeline.inventory.stale import expected_seconds, stale_objects
from pipeline.inventory.tree import BuildTree
from pipeline.preflight.ninja_subset import made
from pipeline.preflight.stub_objects import stub
from pipeline.record.inventory import Inventory, ObjectSymbols
from pipeline.record.preflight import Checked

GC_SECTIONS = r"(?<![^\s,])--?gc-sections"
# With these, more of an object than its symbols decides whether it links.
_NEEDS_REAL_OBJECTS = {
    "link-time optimisation": r"(?<!\S)(-flto\b|[-/]GL(?!\S)|[-/]LTCG(?!:OFF))",
    "a linker script": r"(?<![^\s,])(-T(?![a-z-]+=)|--script\b)|\.lds?(?!\S)",
    "relocatable device code": r"(?<!\S)(-fgpu-rdc|-rdc=true|-dlink)\b",
    "WINDOWS_EXPORT_ALL_SYMBOLS": r"__create_def",
    "MinGW's --gc-sections": rf"^(?=.*{GC_SECTIONS}).*--(out-implib|major-image-version)",
}
_VERSION_SCRIPT = re.compile(r"--(version-script|dynamic-list)[=, ]\S+")


def _relocation(command: str) -> str:
    """The last option of its kind wins, as in `-Xcompiler=-fPIC` too. Empty for the compiler's default."""
    return "".join(re.findall(r"-f(?<![\w-]-f)((?:no-)?(?:pi[ce]|PI[CE]))\b", command)[-1:]).lower()


def _may_not_relocate(compiling: str, linking: str) -> bool:
    mode, words = _relocation(compiling), set(linking.split())
    if words & {"-pie", "-static-pie"}:
        return mode not in ("pic", "pie")
    return mode.startswith("no-") and not words & {"-no-pie", "-static"}


class PreflightObjects:
    def __init__(self, tree: BuildTree, inventory: Inventory, restored: Collection[Edge] = ()) -> None:
        self.tree, self.graph, self.inventory = tree, tree.graph, inventory
        self.new_links = [link for link in self.graph.links if tree.name(link.output) not in inventory.links]
        self.seconds = expected_seconds(tree, inventory)
        self.shapes = {edge: inventory.shape_of(tree.name(output)) for output, edge in self.graph.objects.items()}
        self._format = next((shape.format for shape in self.shapes.values() if shape), None)
        self._written: dict[Edge, bool] = {}
        self.stale = stale_objects(tree, inventory)
        self.edited = {one.edge for one in self.stale if one.edited}
        self._to_compile = dict.fromkeys(one.edge for one in self.stale)
        self._by_shards: set[Edge] = set()  # compiled on other runners, so their stubs are up to date
        self.real = {edge for edge in restored if edge.is_object and edge not in self._to_compile}
        self.without_stub = dict(self._find_without_stub())  # with the reason
        self.take_compiled()

    @property
    def unchecked(self) -> list[Edge]:
        """In the order in which to compile them."""
        return [edge for edge in self._to_compile if edge not in self.real and edge not in self._by_shards]

    @property
    def stubbed(self) -> list[Edge]:
        return [edge for edge in self.shapes if edge not in self.real]

    @property
    def blocking_links(self) -> list[Edge]:
        """The objects that can have no stub and are not compiled yet. Nothing is linked until there are none."""
        return [edge for edge in self.without_stub if edge not in self.real]

    @property
    def checked(self) -> Checked:
        stale = len(self._to_compile)
        return Checked(objects=len(self.shapes), stale=stale, compiled=stale - len(self.unchecked))

    def cost(self, edges: Iterable[Edge]) -> float:
        """The seconds that compiling them took in the inventory's build."""
        return round(sum(map(self.seconds.__getitem__, edges)), 3)

    def add_to_compile(self, edges: Collection[Edge]) -> None:
        self._to_compile |= dict.fromkeys(sorted(edges, key=self.seconds.__getitem__))
        self._by_shards.difference_update(edges)

    def put_first(self, edges: Iterable[Edge]) -> None:
        self._to_compile = dict.fromkeys(edges) | self._to_compile

    def take_symbols(self, compiled: Mapping[str, ObjectSymbols[str]]) -> None:
        """Takes the symbols of the objects that shards compiled, by name."""
        for edge in self.unchecked:
            if shape := compiled.get(self.tree.name(edge.output)):
                self.shapes[edge] = shape
                self._by_shards.add(edge)

    def take_compiled(self) -> bool:
        """Reads what was compiled since the last call. True if any of it has other symbols than its stub."""
        differs = False
        for edge in (made(self.graph) & self.shapes.keys()) - self.real:
            shape = shape_of(self.graph.folder / edge.output)
            differs |= shape is None or shape != self.shapes[edge]
            self.shapes[edge] = shape
            self.real.add(edge)
        return differs

    def write_stubs(self, *, anchored: bool) -> None:
        for edge in self.stubbed:
            file = self.graph.folder / edge.output
            if self._written.get(edge) != anchored or not file.exists():
                empty = ObjectSymbols[str](format=self._format or ("coff" if file.suffix == ".obj" else "elf"))
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(stub(self.shapes[edge] or empty, anchored=anchored))
                self._written[edge] = anchored

    def remove(self, edges: Iterable[Edge]) -> None:
        for edge in edges:
            (self.graph.folder / edge.output).unlink(missing_ok=True)

    @cached_property
    def archived(self) -> set[Edge]:
        """The members of static archives."""
        return {edge for link in self.graph.links if link.is_archive for edge in self._inside(link)}

    def _inside(self, link: Edge) -> list[Edge]:
        """The link's own objects, and those of its archives."""
        parts = closure([link], lambda edge: self.graph.makers(edge.inputs) if edge is link or edge.is_archive else ())
        return [edge for edge in parts if edge.is_object]

    def _find_without_stub(self) -> Iterator[tuple[Edge, str]]:
        for edge, shape in self.shapes.items():
            if shape is None and edge not in self._to_compile:
                yield edge, "their symbols are not final, or they are not for x86-64"
        for link in (link for link in self.graph.links if not link.is_archive):
            command, members = _VERSION_SCRIPT.sub("", link.command), self._inside(link)
            if " -shared " in command and self._format == "elf":
                fixed = (edge for edge in members if _relocation(edge.command) != "pic")
                yield from ((edge, "they go into a shared library without -fPIC") for edge in fixed)
            elif self._format == "elf":
                fixed = (edge for edge in members if _may_not_relocate(edge.command, command))
                yield from ((edge, "they may not suit a position-independent program") for edge in fixed)
            for what, pattern in _NEEDS_REAL_OBJECTS.items():
                if re.search(pattern, command):
                    yield from ((edge, f"{link.output} is linked with {what}") for edge in members)
