"""Searches the source, the CMake files, the objects and the patches for a cell's missing symbols."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from pipeline.binaries.names import is_among, qualified_name, scopes
from pipeline.diagnose.why.conditions import defines_of, seems_off
from pipeline.diagnose.why.cpp import Role, sites
from pipeline.diagnose.why.objects import BuildObjects
from pipeline.diagnose.why.templates import arguments_in, is_instance, is_other_instance
from pipeline.diagnose.why.tree import MAX_SITES, SOURCES, SourceTree
from pipeline.record.evidence import Evidence, Site, SymbolEvidence
from pipeline.record.findings import Finding, missing_symbol_id

_ByRole = dict[Role, list[Site]]

MAX_SYMBOLS = 50
MAX_FILES = 100  # parsed per symbol


class _Missing(NamedTuple):
    symbols: list[str]  # the overloads of one name
    objects: list[str]  # those that the linker said want them


def symbol_evidence(
    evidence: Evidence,
    findings: Iterable[Finding],
    source_dir: Path,
    build_dir: Path,
    changes: Sequence[tuple[str, str]],
) -> dict[str, SymbolEvidence]:
    missing = dict(list(_missing(findings).items())[:MAX_SYMBOLS])
    if not missing:
        return {}
    tree = SourceTree(source_dir, [_source_name(name) for name in missing])
    holding = {file for name in missing for file in tree.holding(_word(name))} if evidence.compiled else ()
    mentioning = {name for file in holding for name in tree.compiled_as(file)}
    objects = BuildObjects(build_dir, evidence.compiled, mentioning)
    return {name: _search(name, wanted, evidence, tree, objects, changes) for name, wanted in missing.items()}


def _missing(findings: Iterable[Finding]) -> dict[str, _Missing]:
    missing: dict[str, _Missing] = defaultdict(lambda: _Missing([], []))
    for finding in findings:
        for symbol in finding.symbols:
            if finding.id == missing_symbol_id(name := qualified_name(symbol)):
                missing[name].symbols.append(symbol)
                missing[name].objects.extend(finding.referenced_by)
    return missing


def _source_name(name: str) -> list[str]:
    return [part.removeprefix("__device_stub__") for part in scopes(name)]


def _word(name: str) -> str:
    return _source_name(name)[-1]


def _search(
    name: str,
    missing: _Missing,
    evidence: Evidence,
    tree: SourceTree,
    objects: BuildObjects,
    changes: Sequence[tuple[str, str]],
) -> SymbolEvidence:
    wanted = missing.symbols
    users = objects.needing(scopes(name), wanted)
    built = sorted(objects.defining(scopes(name), users), key=lambda one: not is_among(one.symbol, wanted))
    found = SymbolEvidence(needed_by=list(dict.fromkeys(user.file for user in users)), built=built[:MAX_SITES])
    if " for " not in name:  # no source line defines a vtable
        _add_sites(found, name, missing.objects, evidence, tree, objects.files)
    for site in found.definitions:
        files = [place.file for place in (site.location, site.origin) if place]
        found.listings[site.location.file] = tree.cmake.listings(files) or tree.cmake.listings(
            tree.compiled_as(files[0])
        )
    found.dependent_options = tree.cmake.dependent_options(one for some in found.listings.values() for one in some)
    found.objects_read = sorted(objects.files & found.listings.keys())
    _add_changes(found, _word(name), changes)
    found.needed_by = found.needed_by[:MAX_SITES]
    return found


def _add_sites(
    found: SymbolEvidence, symbol: str, users: list[str], evidence: Evidence, tree: SourceTree, with_objects: set[str]
) -> None:
    name = _source_name(symbol)
    files, qualified = tree.holding(name[-1]), "::".join(name[-2:])
    needing = tree.sources_of(found.needed_by) if found.needed_by else tree.sources_of_objects(users)
    found.searched_all = len(files) <= MAX_FILES
    if not found.searched_all:  # a common word counts only beside its class or namespace
        spelled, scoped = tree.holding(qualified), tree.holding(name[-2:][0])
        likely = (file for file in files if file in needing or file in scoped)
        files = set(sorted(likely, key=lambda file: (file not in needing, file not in spelled, file))[:MAX_FILES])
    own, foreign = _sorted_sites(sorted(files), name, tree)
    references, definitions = own["reference"], sorted(own["definition"], key=lambda site: site.is_local)
    if foreign or not found.searched_all:  # a bare `size` is this one only in a file whose object needs it
        references = [s for s in references if s.name.endswith(qualified) or s.location.file in needing]
    if re.match(r"operator\W", name[-1]):  # calls of an operator do not spell its name
        found.definitions = tree.with_origins([s for s in definitions if s.location.file.endswith(SOURCES)])
        return
    if arguments := arguments_in(symbol):
        others = [site for site in definitions if site.arguments and not is_instance(site, arguments)]
        exact = [site for site in definitions if is_instance(site, arguments)]
        definitions = exact or [site for site in definitions if not site.arguments]
        references = [site for site in references if not is_other_instance(site, arguments, others)]
        own["declaration"].sort(key=lambda site: not is_instance(site, arguments))
        found.specialisations = tree.with_origins(others)
        if exact:  # what the other specialisations built says nothing about this one
            found.built = [one for one in found.built if qualified_name(one.symbol) == symbol]
    found.references = tree.with_origins(
        _compiled_references(references, needing, found.needed_by, evidence, tree, with_objects)
    )
    found.definitions, found.declarations = tree.with_origins(definitions), tree.with_origins(own["declaration"])
    found.namesakes = tree.with_origins(foreign.get("definition", []))


def _sorted_sites(files: list[str], name: list[str], tree: SourceTree) -> tuple[_ByRole, _ByRole]:
    """Splits the sites into those of this name and those of the same word in other scopes."""
    own: _ByRole = defaultdict(list)
    foreign: _ByRole = defaultdict(list)
    for role, site in (pair for file in files for pair in sites(file, tree.read(file), name[-1])):
        written = site.name.split("::")
        is_tail = name[-len(written) :] == written  # `using namespace` may supply the rest
        if role == "reference":
            own[role] += [site] if is_tail else []
        elif written == name or (is_tail and len(written) > 1) or (len(name) == 1 and _is_extern_c(site, tree)):
            own[role].append(site)
        else:
            foreign[role].append(site)
    return own, foreign


def _is_extern_c(site: Site, tree: SourceTree) -> bool:
    return 'extern "C"' in site.text or 'extern "C" {' in tree.read(site.location.file)


def _compiled_references(
    references: list[Site],
    needing: set[str],
    needed_by: list[str],
    evidence: Evidence,
    tree: SourceTree,
    with_objects: set[str],
) -> list[Site]:
    """The references that this cell compiled. An object that wants the symbol proves it; flags only suggest it."""
    compiled = {compilation.file for compilation in evidence.compiled}
    unread = set() if needed_by else compiled - with_objects
    proven = [site for site in references if site.location.file in needing]
    possible = [
        site
        for site in references
        if not site.location.file.endswith(SOURCES)
        or not compiled
        or not unread.isdisjoint(tree.compiled_as(site.location.file))
    ]

    def is_on(site: Site) -> bool:
        defines = defines_of(evidence, tree.compiled_as(site.location.file))
        return not seems_off(site.conditions, evidence, defines_of(evidence, needed_by) if defines is None else defines)

    return list(filter(is_on, proven or possible)) or proven


def _add_changes(found: SymbolEvidence, word: str, changes: Sequence[tuple[str, str]]) -> None:
    for label, diff in changes:
        net = _net_lines(diff, word) if word in diff else Counter()
        for site in found.references:
            files = [f"/{place.file}" for place in (site.location, site.origin) if place]
            for (file, text), count in net.items():
                same_line = text.startswith(site.text) or (site.origin is not None and site.origin.file.endswith(file))
                if count > 0 and same_line and any(name.endswith(f"/{file}") for name in files):
                    site.added_by = label
        removed = ((file, text) for (file, text), count in net.items() if count < 0 and not found.definitions)
        if any(role == "definition" for file, text in removed for role, _ in sites(file, text + "\n{", word)):
            found.removed_by = label


def _net_lines(diff: str, word: str) -> Counter[tuple[str, str]]:
    """Counts additions minus removals by file and text, so that a line that only moved counts as zero."""
    net: Counter[tuple[str, str]] = Counter()
    file = ""
    for line in diff.splitlines():
        if header := re.match(r"(?:---|\+\+\+) (?!/dev/null)(?:[ab]/)?([^\t]+)", line):
            file = header[1].strip()
        elif line.startswith(("+", "-")) and re.search(rf"(?<!\w){re.escape(word)}(?!\w)", line):
            net[file, line[1:].strip()] += 1 if line[0] == "+" else -1
    return net
