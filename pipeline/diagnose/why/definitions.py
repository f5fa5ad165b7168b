"""Why a definition that is in the source is in none of a cell's objects, by comparison with the other cells."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from pipeline.diagnose.hipify import hipified_names
from pipeline.diagnose.why.conditions import defines_of, is_gfx_macro, macros_in, seems_off
from pipeline.diagnose.why.cpp import HEADERS
from pipeline.record.evidence import Evidence, Listing, Site, SymbolEvidence
from pipeline.text import listed

_FALSE = re.compile(r"|0|OFF|NO|FALSE|N|IGNORE|(.*-)?NOTFOUND", re.IGNORECASE)
_TRUE = re.compile(r"1|ON|YES|TRUE|Y", re.IGNORECASE)
_KEYWORDS = {"AND", "OR", "NOT"}
_CELLS_SHOWN, _DEFINITIONS_SHOWN = 6, 3


class Cells(NamedTuple):
    here: Evidence
    others: Mapping[str, Evidence]  # the cells in which the symbol is not missing


def place(site: Site) -> str:
    return f"{site.location} (hipified from {site.origin})" if site.origin else str(site.location)


def under(site: Site) -> str:
    short = (re.sub(r"\bdefined\s*\(\s*(\w+)\s*\)", r"\1", condition) for condition in site.conditions)
    return f" under {listed(f'`{condition}`' for condition in short)}" if site.conditions else ""


def definition_sentences(found: SymbolEvidence, cells: Cells) -> Iterator[str]:
    """Skips a definition that is under no false #if, and whose object holds another overload."""
    built = {one.file for one in found.built}
    for site in found.definitions[:_DEFINITIONS_SHOWN]:
        is_primary = found.specialisations and not site.arguments
        subject = "The primary template is" if is_primary else "Another definition is" if built else "It is defined"
        start = f"{subject} in {place(site)}{under(site)}"
        if _compiles(cells.here, site):
            if site.location.file not in built or _is_off(site, cells.here):
                yield start + _compiled_without_it(site, found, cells)
        elif site.location.file.endswith(HEADERS):
            yield from () if built else [f"{start}."]
        elif not cells.here.compiled:  # nothing says which files the build compiles
            yield f"{start}."
            yield from _cmake_sentences(found.listings.get(site.location.file, []), found, cells.here, with_values=True)
        else:
            yield from _not_compiled(start, site, found, cells)


def _files(site: Site) -> set[str]:
    """A CUDA cell compiles the original of what a ROCm cell compiles."""
    file = site.location.file
    return {file, site.origin.file} if site.origin else {file, *hipified_names(file)}


def _compiles(evidence: Evidence, site: Site) -> bool:
    files = _files(site)
    return any(compilation.file in files for compilation in evidence.compiled)


def _is_off(site: Site, evidence: Evidence) -> bool:
    return seems_off(site.conditions, evidence, defines_of(evidence, _files(site)))


def _providers(site: Site, cells: Cells) -> dict[str, Evidence]:
    return {cell: evidence for cell, evidence in cells.others.items() if _compiles(evidence, site)}


def _names(cells: Mapping[str, Evidence]) -> str:
    names = list(cells)
    return listed(names if len(names) <= _CELLS_SHOWN else [*names[:_CELLS_SHOWN], f"{len(names) - _CELLS_SHOWN} more"])


def _not_compiled(start: str, site: Site, found: SymbolEvidence, cells: Cells) -> Iterator[str]:
    providers = _providers(site, cells)
    listings = found.listings.get(site.location.file, [])
    if providers:
        start += f", which {_names(providers)} compile{'s' * (len(providers) == 1)} and this cell does not"
        reasons = _differences(listings, cells.here, providers)
    else:
        start += (
            ", which no cell of this run compiles" if _is_in_no_cell(cells) else ", which this cell does not compile"
        )
        reasons = {}
    deciding = [listing for listing in listings if reasons.keys() & set(_variables(listing))] or listings
    yield f"{start}, as {listed(reasons.values())}." if reasons else f"{start}."
    yield from _cmake_sentences(deciding, found, cells.here, with_values=not reasons)


def _cmake_sentences(
    listings: list[Listing], found: SymbolEvidence, evidence: Evidence, *, with_values: bool
) -> Iterator[str]:
    """The conditions that are most particular to the file come first."""
    distinct = {tuple(listing.conditions): listing for listing in listings}
    deciding = sorted(distinct.values(), key=lambda listing: -len(set(_variables(listing)) - _KEYWORDS))[:2]
    for listing in deciding:
        known = [name for name in _variables(listing) if with_values and name in evidence.options]
        values = [f"`{name}` is {_option(evidence, name)}" for name in known]
        conditions = listed(f"`if({condition})`" for condition in listing.conditions)
        here = f"; here {listed(values)}" if values else ""
        yield f"CMake handles that file at {listing.location} (`{listing.command}`), under {conditions}{here}."
    for name in dict.fromkeys(name for listing in deciding for name in _variables(listing)):
        if name in found.dependent_options and name not in evidence.options:
            yield f"`{name}` is an option only where `{found.dependent_options[name]}` holds."


def _is_in_no_cell(cells: Cells) -> bool:
    return bool(cells.others) and all(evidence.compiled for evidence in cells.others.values())


def _variables(listing: Listing) -> list[str]:
    return list(dict.fromkeys(re.findall(r"\w+", " ".join(listing.conditions))))


def _option(evidence: Evidence, name: str) -> str:
    value = evidence.options.get(name)
    if value is None:
        return "not set"
    return "OFF" if _FALSE.fullmatch(value) else "ON" if _TRUE.fullmatch(value) else value


def _differences(listings: list[Listing], here: Evidence, providers: Mapping[str, Evidence]) -> dict[str, str]:
    """The variables in the file's if() that have a value here that no cell that compiles it has."""
    reasons = {}
    for name in (name for listing in listings for name in _variables(listing)):
        mine, theirs = _option(here, name), list(dict.fromkeys(_option(other, name) for other in providers.values()))
        if mine.replace("not set", "OFF") not in (value.replace("not set", "OFF") for value in theirs):
            reasons[name] = f"`{name}` is {mine} here and {' or '.join(theirs)} there"
    return reasons


def _compiled_without_it(site: Site, found: SymbolEvidence, cells: Cells) -> str:
    is_absent = site.location.file in found.objects_read
    if _is_off(site, cells.here):
        start = ", which is false here" if is_absent else ", which this cell's flags leave false"
        return f"{start}{_macro_differences(site, cells)}."
    if site.is_local:
        return ", but as static, inline or in an unnamed namespace, so other files cannot link to it."
    if is_absent:
        return "; this cell compiles that file, but its object does not hold the symbol."
    return "; this cell is set to compile that file, but left no object to read."


def _macro_differences(site: Site, cells: Cells) -> str:
    providers = {cell: other for cell, other in _providers(site, cells).items() if not _is_off(site, other)}
    theirs = [defines_of(other, _files(site)) or {} for other in providers.values()]
    mine = defines_of(cells.here, _files(site)) or {}
    macros = macros_in(site.conditions)
    facts = [f"the cell's targets are {listed(cells.here.targets)}"] if any(map(is_gfx_macro, macros)) else []
    for macro in macros:
        if (macro in mine or not macro.startswith("_")) and all(o.get(macro) != mine.get(macro) for o in theirs):
            facts.append(
                f"the command has `-D{macro}={mine[macro]}`" if macro in mine else f"the command has no `-D{macro}`"
            )
    options = [
        f"`{name}` is {_option(cells.here, name)} here" for name in macros if name in cells.here.options and facts
    ]
    text = f": {listed(facts + options)}" if facts else ""
    return text + (f"; the flags of {_names(providers)} make it true" if providers else "")
