"""Chooses the device and host objects that can be compiled soonest, and has the build's own Ninja rules make them.

Ninja logs them as it would in the whole build, which therefore does not compile them again.
"""

import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from pipeline.inventory.device_commands import makes_device_code
from pipeline.inventory.ninja import Edge, NinjaGraph, closure, escaped
from pipeline.inventory.tree import BuildTree

_MANIFEST = "first-objects.build.ninja"
_VENDORED = re.compile(r"(^|/)(third[_-]?party|_deps|external|extern|vendor)/")
_BUILD_LINE = re.compile(r"^build ((?:[^\s$:|]|\$.)+)(.*?) \|\| [^\r\n]*", re.MULTILINE)


def first_objects(tree: BuildTree, *, with_device: bool) -> tuple[Edge | None, Edge | None]:
    """The project's own objects come before vendored ones, then those with few prerequisites, then small sources."""
    graph = tree.graph
    steps_before: dict[object, int] = {}

    def cost(edge: Edge) -> tuple[bool, int, float]:
        made = graph.makers(edge.inputs)
        if (key := (edge.rule, *edge.after, *made)) not in steps_before:
            steps_before[key] = len(closure(made + _waits_for(graph, edge), graph.before))
        file = tree.file(tree.name(edge.inputs[0]))
        size = file.stat().st_size if file and file.is_file() else math.inf
        return bool(_VENDORED.search(edge.output)), steps_before[key], size

    compiles = [edge for edge in graph.objects.values() if edge.inputs]
    device = [edge for edge in compiles if with_device and makes_device_code(edge)]
    host = [edge for edge in compiles if edge.rule != "CUSTOM_COMMAND" and not makes_device_code(edge)]
    return min(device, key=cost, default=None), min(host, key=cost, default=None)


def ninja_arguments(graph: NinjaGraph, edges: Sequence[Edge]) -> list[list[str]]:
    """One list for each run of Ninja. Writes the Ninja file that they need."""
    runs: dict[tuple[str, str], list[str]] = defaultdict(list)
    for edge in edges:
        if manifest := edge.value("manifest"):  # scripts/extension_graph.py kept the file that torch's builder wrote
            runs[edge.value("directory"), manifest].append(posixpath.join(graph.seen, edge.output))
        else:
            runs[graph.seen, _MANIFEST].append(edge.output)
    if (graph.seen, _MANIFEST) in runs:
        _write_manifest(graph, [edge for edge in edges if edge.rule == "CUSTOM_COMMAND"])
    return [["-C", directory, "-f", manifest, *outputs] for (directory, manifest), outputs in runs.items()]


def _write_manifest(graph: NinjaGraph, relaxed: Sequence[Edge]) -> None:
    """A copy of build.ninja in which these edges wait only for what `_waits_for` gives."""

    def rewritten(line: re.Match[str]) -> str:
        edge = graph.producer(graph.path(re.sub(r"\$(.)", r"\1", line[1])))
        if edge is None or edge not in relaxed:
            return line[0]
        return f"build {line[1]}{line[2]} || {escaped(other.output for other in _waits_for(graph, edge))}"

    text = (graph.folder / "build.ninja").read_bytes().decode(errors="surrogateescape")
    (graph.folder / _MANIFEST).write_bytes(_BUILD_LINE.sub(rewritten, text).encode(errors="surrogateescape"))


def _waits_for(graph: NinjaGraph, edge: Edge) -> list[Edge]:
    """CMake orders a custom command, such as FindHIP's compile, after every library that its target links.

    Like any other object, it needs only the files that are generated for those libraries, and tools that it names.
    """
    direct = graph.makers(edge.after, ordering=True)
    if edge.rule != "CUSTOM_COMMAND":
        return direct

    def is_needless(other: Edge) -> bool:
        if other.is_link:
            return not other.runs_more and posixpath.basename(other.output) not in edge.command
        return other.is_object

    reached = closure(direct, lambda other: graph.before(other) if is_needless(other) else ())
    return [other for other in reached if not is_needless(other)]
