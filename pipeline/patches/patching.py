"""A queue of patches on a tree. Each one applies, is there already, or conflicts."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from pipeline.config.pins import Patch, Source, TriedPatch
from pipeline.errors import PipelineError, Problem
from pipeline.patches.applying import Conflict
from pipeline.patches.diffs import checksum, verify_checksums
from pipeline.patches.placement import PatchOutcome, Placement, Target
from pipeline.record.findings import Finding, Location, finding_id
from pipeline.record.sources import PatchRecord, SourceRecord
from pipeline.redaction import without_credentials
from pipeline.retries import Notify, silent
from pipeline.sources.trees import Trees

__all__ = ["Patched", "apply_patches", "conflict_finding", "outcome_of", "verify_checksums"]


@dataclass(frozen=True)
class Patched:
    tree: str  # without the patches that conflict
    records: list[PatchRecord]
    findings: list[Finding]
    diffs: list[tuple[str, str]]  # the name of each applied patch, and what it did to the tree


def apply_patches(
    trees: Trees,
    source: Source,
    record: SourceRecord,
    tree: str,
    patches: Sequence[Patch],
    *,
    only: Sequence[str] = (),
    notify: Notify = silent,
) -> Patched:
    """Give the component's `only`, so that changes to the files that it leaves out are left out too."""
    verify_checksums(patches)
    target = Target(trees, source, record, only, notify)

    def make() -> Patched:
        quick = _apply_queue(target, tree, patches, verify=False)  # only the last tree is verified
        whole = quick.tree == tree or trees.has(quick.tree)
        return quick if whole else _apply_queue(target, tree, patches, verify=True)

    return trees.healing(make, again=lambda: _apply_queue(target, tree, patches, verify=True))


def _apply_queue(target: Target, tree: str, patches: Sequence[Patch], verify: bool) -> Patched:
    records, findings, diffs = [], [], []
    for patch in patches:
        outcome = outcome_of(target, tree, patch, verify=verify)
        records.append(_record(patch, outcome))
        findings += [conflict_finding(patch, conflict) for conflict in outcome.conflicts]
        diffs += [(patch.name, outcome.diff)] if outcome.diff else []
        tree = outcome.tree
    return Patched(tree, records, findings, diffs)


def outcome_of(target: Target, tree: str, patch: Patch, *, verify: bool = True) -> PatchOutcome:
    """The outcome is cached, so that a repeated build needs no network."""
    what = (patch.file and checksum(patch.file), patch.pick, patch.revert, patch.pull_request, patch.submodule)
    where = (without_credentials(patch.repository or ""), patch.upstream, target.record.commit, list(target.only))

    def good(known: PatchOutcome) -> bool:
        current = known.expires is None or time.time() < known.expires
        return current and (not verify or known.tree == tree or target.trees.has(known.tree))

    try:
        return target.trees.objects.once(
            ("patch-2", tree, what, where), PatchOutcome, Placement(target, tree, patch).outcome, good
        )
    except PipelineError as refusal:
        refusal.problems = [Problem(f"patch '{patch.name}': {p.message}", p.file, p.line) for p in refusal.problems]
        raise


def _record(patch: Patch, outcome: PatchOutcome) -> PatchRecord:
    return PatchRecord(
        name=patch.name,
        state="conflict" if outcome.conflicts else "already-there" if outcome.there else "applied",
        stage=patch.stage,
        sha256=patch.sha256,
        commit=patch.pick or patch.revert or outcome.commit,
        pull_request=patch.pull_request,
        upstream=patch.upstream,
        detail=outcome.there or "; ".join(map(str, outcome.conflicts)),
        files=outcome.files,
        requested=isinstance(patch, TriedPatch),
    )


def conflict_finding(patch: Patch, conflict: Conflict) -> Finding:
    return Finding(
        id=finding_id("patch", patch.name, conflict.file),
        kind="patch",
        rule="patch-conflict",
        message=f"patch '{patch.name}' conflicts in {conflict}",
        location=Location(conflict.file, conflict.line),
        excerpt=conflict.excerpt,
        explanation=["The source differs from what the patch was made for; 'rocm-pipeline patches refresh' adapts it."],
    )
