"""The part of a build that must run before its objects can compile: code generators, and the tools that they run."""

from collections.abc import Collection, Iterator, Sequence

from pipeline.inventory.ninja import Edge, NinjaGraph, closure
from pipeline.inventory.tree import base_name


def prerequisites(graph: NinjaGraph, edge: Edge) -> Iterator[Edge]:
    """CMake orders a custom command after every library of its target. It needs only those that it names."""
    yield from graph.makers(edge.inputs)
    for other in graph.makers(edge.after, ordering=True):
        is_named = edge.is_custom and base_name(other.output) in edge.command.lower()
        if other.is_custom or is_named or (edge.is_object and other.runs_more):
            yield other


def with_prerequisites(graph: NinjaGraph, edges: Sequence[Edge], finished: Collection[Edge] = ()) -> list[Edge]:
    """All that must run to make `edges`."""
    wanted = (edge for edge in edges if edge not in finished)
    return closure(wanted, lambda edge: (other for other in prerequisites(graph, edge) if other not in finished))


def generators(graph: NinjaGraph) -> list[Edge]:
    """The custom commands that objects wait for or that need no object, and the tools that those run."""
    awaited = set(with_prerequisites(graph, list(graph.objects.values())))
    early = [
        edge
        for edge in graph.edges
        if edge.generates
        if edge in awaited or not any(other.is_object for other in closure([edge], graph.before))
    ]
    return with_prerequisites(graph, early)
