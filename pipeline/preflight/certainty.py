"""Whether a fault of a link with stubs is also a fault of the real one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from pipeline.binaries.names import is_among, qualified_name, scopes
from pipeline.inventory.ninja import Edge, closure
from pipeline.inventory.tree import base_name
from pipeline.preflight.definition_search import DefinitionSearch
from pipeline.preflight.objects import PreflightObjects
from pipeline.preflight.trial_link import MAY_NOT_SHIP
from pipeline.record.findings import Finding, missing_symbol_id

_MADE_BY_THE_LINKER = ("__start_", "__stop_")  # from the names of sections, which stubs lack
_WITHOUT_OBJECTS = ("missing-library", "missing-link-input")


@dataclass
class LinkFaults:
    certain: list[Finding] = field(default_factory=list)
    doubtful: list[Finding] = field(default_factory=list)
    deciding: list[Edge] = field(default_factory=list)  # the unchecked objects that would confirm or clear those


class LinkJudge:
    def __init__(self, objects: PreflightObjects, search: DefinitionSearch) -> None:
        self._objects, self._search, self._graph = objects, search, objects.graph

    def classify(self, findings: Sequence[Finding]) -> LinkFaults:
        result = LinkFaults()
        for finding in findings:
            if self._objects.unchecked and finding.symbols:  # the link's other symbols are judged by themselves
                name = qualified_name(finding.symbols[0])
                finding = replace(finding, symbols=[one for one in finding.symbols if qualified_name(one) == name])
            doubts = self._doubts(finding)
            (result.certain if doubts == [] else result.doubtful).append(finding)
            result.deciding += doubts or []
        return result

    def _doubts(self, finding: Finding) -> list[Edge] | None:
        """The unchecked objects that could remove the finding. Empty if it is certain; None if they are not known."""
        objects = self._objects
        if finding.kind == "infrastructure" or finding.rule == MAY_NOT_SHIP:
            return None
        if not objects.stubbed:
            return []
        if finding.symbols and finding.id == missing_symbol_id(qualified_name(finding.symbols[0])):
            return self._missing(finding)
        if finding.symbols and finding.rule == "duplicate-symbol":
            return self._duplicate(finding)
        needs_no_code = finding.kind == "audit" or finding.rule in _WITHOUT_OBJECTS
        return [] if needs_no_code and not objects.unchecked else None

    def _missing(self, finding: Finding) -> list[Edge] | None:
        symbol, unchecked = finding.symbols[0], self._objects.unchecked
        if symbol.startswith(_MADE_BY_THE_LINKER):
            return None
        if not unchecked:
            return []
        users, definers = dict(self._objects_with(symbol, "needed")), dict(self._objects_with(symbol, "defined"))
        if not (users.keys() & self._surely_linked(finding, through_libraries=True)) - set(unchecked):
            return [edge for edge in unchecked if edge in users][:1] or None
        if self._objects.archived & definers.keys():  # any other object may be the one that brings that member in
            return None
        word = scopes(symbol)[-1].removeprefix("__device_stub__").removeprefix("~")
        # If it is defined but out of reach, an old user's declaration may be what hides it.
        suspects = definers | users if definers else {}
        return [edge for edge in unchecked if edge in suspects] + self._search.could_define(word, unchecked, users)

    def _duplicate(self, finding: Finding) -> list[Edge] | None:
        definers, unchecked = dict(self._objects_with(finding.symbols[0], "defined")), self._objects.unchecked
        if unchecked:
            sure = self._surely_linked(finding, through_libraries=False) - set(unchecked)
            bindings = [binding for edge, binding in definers.items() if edge in sure]
        else:
            bindings = list(definers.values())
        # In COFF, a copy that could be shared clashes with one that cannot.
        if "strong" in bindings and bindings.count("strong") + bindings.count("comdat") * self._is_coff > 1:
            return []
        return [edge for edge in unchecked if edge in definers] or None

    @property
    def _is_coff(self) -> bool:
        return any(shape and shape.format == "coff" for shape in self._objects.shapes.values())

    def _objects_with(self, symbol: str, side: str) -> Iterator[tuple[Edge, str]]:
        """Each object that has the symbol on that side, and its binding."""
        word = next((part for part in reversed(scopes(symbol)) if part.isidentifier()), "")
        for edge, shape in self._objects.shapes.items():
            groups: Mapping[str, list[str]] = getattr(shape, side, {})
            for traits, names in groups.items():
                is_optional = side == "needed" and traits.startswith("weak")
                if not is_optional and any(word in name and is_among(name, [symbol]) for name in names):
                    yield edge, traits.split()[0]

    def _surely_linked(self, finding: Finding, *, through_libraries: bool) -> set[Edge]:
        """The objects of the failed link, but not those of archives, which it takes only if something uses them."""
        failed = set(map(base_name, (finding.output or "").replace("\\", "/").split()))
        links = [link for link in self._graph.links if base_name(link.output) in failed]

        def parts(edge: Edge) -> list[Edge]:
            opened = edge in links or (through_libraries and not edge.is_archive and not edge.is_object)
            return self._graph.makers(edge.inputs) if opened else []

        return {edge for edge in closure(links, parts) if edge.is_object} if len(links) == 1 else set()
