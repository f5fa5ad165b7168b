"""`report` on preflights: one verdict from those of shards, or of different cells. The order makes no difference."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec import structs

from pipeline.errors import BadInput
from pipeline.preflight.account import estimate
from pipeline.preflight.command import PreflightResult, log_folder
from pipeline.preflight.results import combine_components, overall_verdict
from pipeline.record.findings import Finding, merge_findings
from pipeline.record.folder import RunFolder, read_json, write_json
from pipeline.record.preflight import RECORD, CellPrediction, ComponentPrediction, Preflight, Remaining, ShardPart
from pipeline.record.run import Run
from pipeline.text import counted, listed

_LINK_THEM = "to link them together, run preflight again with --from-shards"


def merge_preflights(folders: Sequence[Path], out: Path | None) -> PreflightResult:
    records = {folder: _read(folder) for folder in folders}
    first = next(iter(records.values()))
    cells: dict[str, list[CellPrediction]] = defaultdict(list)
    for folder, record in records.items():
        if record.matrix != first.matrix:
            raise BadInput(f"this preflight is of the matrix {record.matrix}, and another is of {first.matrix}", folder)
        for cell in record.cells:
            cells[cell.id].append(cell)
    merged = [_cell(cells[name]) for name in sorted(cells)]
    into = log_folder(out, first.matrix, list(map(RunFolder, folders))).path
    findings = merge_findings(
        _with_log(finding, folder, into) for folder, record in records.items() for finding in record.findings
    )
    record = structs.replace(
        first,
        verdict=overall_verdict(merged),
        folder=str(into),
        seconds=max(record.seconds for record in records.values()),
        cells=merged,
        findings=findings,
        notes=list(dict.fromkeys(note for record in records.values() for note in record.notes)),
    )
    write_json(into / RECORD, record)
    return PreflightResult(record, Run(matrix=first.matrix, inputs="", started="", cells=[], findings=findings))


def _read(folder: Path) -> Preflight:
    if "cells" not in read_json(folder / RECORD, dict[str, object]):
        raise BadInput("this preflight was stopped before its verdict; run it again, or leave it out", folder)
    return read_json(folder / RECORD, Preflight)


def _with_log(finding: Finding, folder: Path, into: Path) -> Finding:
    if finding.input and (log := (folder / finding.input).resolve()).is_relative_to(folder) and log.is_file():
        copy, number = into / log.relative_to(folder), 1
        while copy.exists() and copy.read_bytes() != log.read_bytes():  # each shard has a log of this name
            copy = copy.with_name(f"{log.stem}-{(number := number + 1)}{log.suffix}")
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(log, copy)
        return structs.replace(finding, input=copy.relative_to(into).as_posix())
    return finding


def _cell(cells: Sequence[CellPrediction]) -> CellPrediction:
    parts: dict[str, list[ComponentPrediction]] = defaultdict(list)
    for part in (part for cell in cells for part in cell.components):
        parts[part.name].append(part)
    for name, same in parts.items():
        sources, _, builds = zip(*(part.inputs.partition("-") for part in same), strict=True)
        if len({*sources} - {""}) > 1 or len({*builds} - {""}) > 1:
            raise BadInput(f"these preflights of {name} in {cells[0].id} had different inputs, so they do not add up")
    return combine_components(cells[0], list(map(_component, parts.values())))


def _component(parts: Sequence[ComponentPrediction]) -> ComponentPrediction:
    parts = sorted(parts, key=lambda part: (-part.checked.compiled, part.reasons))
    for verdict in ("will-fail", "no-fault-found"):
        if whole := next((part for part in parts if part.verdict == verdict), None):
            return whole
    sharded = [(part, part.shard) for part in parts if part.shard]
    if not sharded:
        return parts[0]
    if len({shard.count for _, shard in sharded}) > 1:
        raise BadInput(f"the preflights of {parts[0].name} were split into different numbers of shards")
    if len({shard.plan for _, shard in sharded}) > 1:
        reason = "the shards found different objects stale, as when a generator's output varies from run to run"
        return structs.replace(parts[0], reasons=[reason], shard=None)
    # A shard that was run twice counts once, with its better attempt.
    attempts = sorted((shard for _, shard in sharded), key=lambda shard: (shard.own_compiled, shard.linked))
    others = [reason for part in parts if not part.shard for reason in part.reasons]
    return _of_shards(sharded[0][0], list({shard.number: shard for shard in attempts}.values()), others)


def _of_shards(part: ComponentPrediction, shards: Sequence[ShardPart], others: Sequence[str]) -> ComponentPrediction:
    count, stale = shards[0].count, shards[0].stale
    common = max(shards, key=lambda shard: shard.common_compiled)
    compiled = common.common_compiled + sum(shard.own_compiled for shard in shards)
    seconds = common.stale_seconds - common.common_seconds - sum(shard.own_seconds for shard in shards)
    left = Remaining(objects=stale - compiled, seconds=round(max(seconds, 0), 1))
    reasons = []
    if missing := sorted(set(range(1, count + 1)) - {shard.number for shard in shards}):
        reasons.append(f"no result came from shard {listed(f'{number}/{count}' for number in missing)}")
    if left.objects:
        reasons.append(f"the shards compiled {compiled:,} of {counted(stale, 'stale object')}{estimate(left, 1)}")
    elif not _links_hold(shards):
        reasons.append(f"every stale object compiled, but no shard linked all of their new symbols; {_LINK_THEM}")
    return structs.replace(
        part,
        verdict="incomplete" if reasons else "no-fault-found",
        reasons=list(dict.fromkeys([*reasons, *others])) if reasons else [],
        checked=structs.replace(part.checked, stale=stale, compiled=compiled),
        remaining=left if left.objects else None,
        shard=None,
    )


def _links_hold(shards: Sequence[ShardPart]) -> bool:
    """Whether the shards' separate links prove that all their objects link together."""
    if not all(shard.linked for shard in shards):
        return False
    changed = {name for shard in shards for name in shard.changed}
    if any(changed <= set(shard.changed) for shard in shards):
        return True
    gained = {name for shard in shards for name in shard.newly_needed}
    return all(not shard.entangled and gained.isdisjoint(shard.no_longer_defined) for shard in shards)
