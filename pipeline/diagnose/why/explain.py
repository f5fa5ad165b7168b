"""Why a symbol is missing in one cell, in sentences that say only what the cells' evidence shows."""

import re
from collections.abc import Iterator, Mapping

from msgspec import structs

from pipeline.binaries.names import is_among, qualified_name, signature
from pipeline.diagnose.why.definitions import Cells, definition_sentences, place, under
from pipeline.record.evidence import Evidence, ObjectDefinition, SymbolEvidence
from pipeline.record.findings import Finding
from pipeline.text import counted, listed

_SHOWN = 3


def explain(finding: Finding, cell_id: str, evidence_by_cell: Mapping[str, Evidence]) -> Finding:
    """`finding` with its explanation and location; unchanged if the cell has no evidence on its symbol."""
    here = evidence_by_cell.get(cell_id, Evidence())
    name = qualified_name(finding.symbols[0]) if finding.symbols else ""  # the rest are other findings' symbols
    if name not in here.symbols:
        return finding
    found = here.symbols[name]
    others = {
        cell: evidence_by_cell[cell] for cell in sorted(evidence_by_cell) if cell not in (cell_id, *finding.cells)
    }
    sentences = [
        _use(name, found, finding.referenced_by),
        *_cause(
            name, [symbol for symbol in finding.symbols if qualified_name(symbol) == name], found, Cells(here, others)
        ),
        *_history(found),
    ]
    if len(finding.cells) > 1:
        sentences[0] = f"In {cell_id}, {sentences[0]}"
    finding = structs.replace(finding, explanation=list(dict.fromkeys(sentences + finding.explanation)))
    if found.references:
        finding.location, finding.origin = found.references[0].location, found.references[0].origin
    return finding


def _use(name: str, found: SymbolEvidence, objects: list[str]) -> str:
    if not found.references:
        users = (found.needed_by or objects)[:_SHOWN]
        return f"`{name}` is needed by {listed(users) or 'the link'}; no line that uses it was identified."
    shown = found.references[:_SHOWN]
    places = [f"at {place(site)}{under(site)}" for site in shown]
    if rest := len(found.references) - len(shown):
        places.append(f"in {counted(rest, 'more place')}")
    return f"`{name}` is {'called' if all(site.is_call for site in shown) else 'used'} {listed(places)}."


def _cause(name: str, wanted: list[str], found: SymbolEvidence, cells: Cells) -> Iterator[str]:
    """The objects' symbols come first, since the source is only read without a compiler."""
    if exact := next((built for built in found.built if is_among(built.symbol, wanted)), None):
        yield from _not_linkable(exact, found)
        return
    if found.built:
        yield _differs(name, wanted, found)
    yield from definition_sentences(found, cells)
    if not found.built and not found.definitions:
        yield from _undefined(name, found)
    if found.specialisations and not found.built and not any(site.arguments for site in found.definitions):
        others = listed(f"`<{site.arguments}>` at {place(site)}" for site in found.specialisations[:_SHOWN])
        yield f"The source specialises or instantiates it only for other arguments, such as {others}."


def _where(built: ObjectDefinition, found: SymbolEvidence) -> str:
    sites = [site for site in found.definitions if site.location.file == built.file]
    return place(sites[0]) if len(sites) == 1 else built.file


def _not_linkable(built: ObjectDefinition, found: SymbolEvidence) -> Iterator[str]:
    start = f"It is defined in {_where(built, found)}"
    start += f" and compiled into {built.linked_into}" if built.linked_into else f", and {built.output} holds it"
    if built.left_out_of:
        yield f"{start}, but that is left out of the link of {listed(built.left_out_of[:_SHOWN])}."
        start = f"It is inside {built.linked_into}"
    if built.hidden_by == "dllexport":
        yield f"{start}, which does not export it: the definition has no `__declspec(dllexport)`."
    elif built.hidden_by == "visibility":
        yield f"{start}, which does not export it: its visibility is hidden, or a version script leaves it out."
    elif not built.left_out_of:
        yield f"{start}."


def _differs(name: str, wanted: list[str], found: SymbolEvidence) -> str:
    symbol = wanted[0]
    have = listed(dict.fromkeys(f"`{_spelled(b.symbol)}` in {_where(b, found)}" for b in found.built[:_SHOWN]))
    if all(bool(signature(symbol)) != bool(signature(built.symbol)) for built in found.built) and "::" not in name:
        return f'The build needs `{_spelled(symbol)}` but defines {have}: only one side is `extern "C"`.'
    if all(qualified_name(built.symbol) != name for built in found.built):
        return f"The build needs `{_spelled(symbol)}` but has only other instances: {have}."
    return f"The signatures differ: the build needs `{_spelled(symbol)}` but defines {have}."


def _spelled(symbol: str) -> str:
    return qualified_name(symbol) + signature(symbol)


def _undefined(name: str, found: SymbolEvidence) -> Iterator[str]:
    if re.match(r"(vtable|typeinfo) for ", name):
        yield "No object that was read holds it; it comes with the class's first non-inline virtual function."
        return
    where = "the source tree" if found.searched_all else "the files searched, which are not all that hold the word"
    declared = f"It is declared at {place(found.declarations[0])}, but no" if found.declarations else "No"
    yield f"{declared} definition was found in {where}."
    if found.namesakes and found.declarations:
        yield f"`{found.namesakes[0].name}` is defined at {place(found.namesakes[0])}, in another scope."


def _history(found: SymbolEvidence) -> Iterator[str]:
    for site in (site for site in found.references[:_SHOWN] if site.added_by):
        yield f"The {'call' if site.is_call else 'use'} at {site.location} came with {site.added_by}."
    if found.removed_by:
        yield f"A definition was removed by {found.removed_by}."
