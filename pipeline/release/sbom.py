"""A wheel's bill of materials, in CycloneDX 1.6. It comes from the run's record alone."""

import uuid
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

import msgspec

from pipeline.plan.cells import Cell
from pipeline.record.run import CellRecord, ComponentRecord, Run
from pipeline.record.sources import PatchRecord, SourceRecord
from pipeline.redaction import without_credentials
from pipeline.release.wheels import WheelFile

SBOM_SUFFIX = ".cdx.json"
Entry = dict[str, Any]


def bill_of_materials(
    run: Run, cell: Cell, record: CellRecord, part: ComponentRecord, wheel: WheelFile, sha256: str, tested: str
) -> bytes:
    """`tested` is the wheel's SHA-256 in the run, before any new version. The same run gives the same bytes."""
    facts = {"cell": cell.id, "targets": " ".join(cell.building(part.name).targets), "inputs": run.inputs}
    facts |= {"compiled-tree": part.tree or "", "tested-sha256": tested}
    facts |= {f"option:{name}": value for name, value in part.options.items()}
    subject = _entry("library", "wheel", wheel.name, str(wheel.version), sha256, facts)
    subject["purl"] = f"pkg:pypi/{wheel.project}@{quote(str(wheel.version))}"
    serial = uuid.uuid5(uuid.NAMESPACE_URL, f"{sha256}/{cell.id}/{run.started}")
    if applied := [_pedigree(patch, serial) for patch in part.patches if patch.state == "applied"]:
        subject["pedigree"] = {"patches": applied}
    contents = [*(_sources(part.name, part.source) if part.source else ()), *map(_patch, part.patches)]
    needed = [other for other in record.components if other.name in cell.components[part.name].needs]
    contents += [_source("dependency", other.name, other.source) for other in needed if other.source]
    components = [*contents, *_toolchain(cell, record)]
    known = part.source is not None and (part.source.kind == "archive" or part.source.submodules is not None)
    gaps = {"submodules": None if known else "not recorded"}
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": serial.urn,
        "version": 1,
        "metadata": {
            "timestamp": run.started,
            "tools": {"components": [{"type": "application", "name": "rocm-pipeline"}]},
            "component": subject,
            "properties": _properties(gaps),
        },
        "components": components,
        "dependencies": [{"ref": subject["bom-ref"], "dependsOn": [entry["bom-ref"] for entry in components]}],
        # What a build downloads by itself is in no record.
        "compositions": [{"aggregate": "incomplete", "assemblies": [subject["bom-ref"]]}],
    }
    return msgspec.json.format(msgspec.json.encode(document)) + b"\n"


def _sources(name: str, source: SourceRecord) -> Iterator[Entry]:
    yield _source("source", name, source)
    for module in source.submodules or ():
        yield _entry("library", "submodule", module.path, module.commit) | _link("vcs", module.repository)


def _source(role: str, name: str, source: SourceRecord) -> Entry:
    facts = {"tree": source.tree, "uncommitted-changes": "true" if source.uncommitted else None}
    link = _link("vcs" if source.kind == "git" else "source-distribution", source.location)
    return _entry("library", role, name, source.commit, source.sha256, facts) | link


def _patch(patch: PatchRecord) -> Entry:
    facts = {"state": patch.state, "stage": patch.stage, "upstream": patch.upstream}
    facts["pull-request"] = str(patch.pull_request or "")
    return _entry("file", "patch", patch.name, patch.commit, patch.sha256, facts)


def _pedigree(patch: PatchRecord, serial: uuid.UUID) -> Entry:
    """The link leads to the patch's own entry in this document."""
    kind = "cherry-pick" if patch.commit else "unofficial"
    return {"type": kind, "diff": {"url": f"urn:cdx:{serial}/1#patch:{quote(patch.name)}"}}


def _toolchain(cell: Cell, record: CellRecord) -> Iterator[Entry]:
    if toolchain := record.toolchain:
        facts = {"image": toolchain.image, "fingerprint": toolchain.fingerprint}
        kind = "container" if toolchain.image_id else "platform"
        yield _entry(kind, "toolchain", toolchain.name, toolchain.image_id, None, facts)
        yield from (_entry("application", "tool", name, version) for name, version in toolchain.versions.items())
    if cell.backend == "rocm" and (rocm := cell.toolchain.rocm):
        link = _link("distribution", without_credentials(rocm.index)) if rocm.index else {}
        yield _entry("framework", "sdk", "rocm", rocm.version) | link


def _entry(
    kind: str,
    role: str,
    name: str,
    version: str | None,
    sha256: str | None = None,
    facts: Mapping[str, str | None] | None = None,
) -> Entry:
    entry: Entry = {"type": kind, "bom-ref": f"{role}:{name}", "name": name}
    entry |= {"version": version[:1024]} if version else {}  # the schema's limit
    entry |= {"hashes": [{"alg": "SHA-256", "content": sha256}]} if sha256 else {}
    return entry | {"properties": _properties({"role": role, **(facts or {})})}


def _properties(facts: Mapping[str, str | None]) -> list[Entry]:
    return [{"name": f"rocm-pipeline:{name}", "value": value} for name, value in facts.items() if value]


def _link(kind: str, location: str) -> Entry:
    """The schema wants a URL, which a path with spaces or `git@host:path` is not."""
    url = quote(location, safe="/:@%+?=&" if "://" in location else "/@", errors="replace")
    return {"externalReferences": [{"type": kind, "url": url}]}
