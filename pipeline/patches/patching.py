"""A queue of patches on a tree. Each one applies, is there already, or conflicts."""

import time
from collections.abc import Iterator, Sequence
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

__all__ = ["Patched", "apply_patches", "conflict_finding", "outcome_of", "outcomes_of", "verify_checksums"]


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
    """`only` is the component's. Changes to the files that it excludes are skipped."""
    verify_checksums(patches)
    target = Target(trees, source, record, only, notify)

    def apply_all(verify: bool) -> Patched:
        applied = list(outcomes_of(target, tree, patches, verify=verify))
        return Patched(
            tree=applied[-1][1].tree if applied else tree,
            records=[_record(patch, outcome) for patch, outcome in applied],
            findings=[conflict_finding(patch, one) for patch, outcome in applied for one in outcome.conflicts],
            diffs=[(patch.name, outcome.diff) for patch, outcome in applied if outcome.diff],
        )

    def quickly() -> Patched:
        """Checks that the cache has the last tree, and the trees before it only if that one is missing."""
        patched = apply_all(verify=False)
        return patched if patched.tree == tree or trees.has(patched.tree) else apply_all(verify=True)

    return trees.with_repair(quickly, again=lambda: apply_all(verify=True))


def outcomes_of(
    target: Target, tree: str, patches: Sequence[Patch], *, verify: bool = True
) -> Iterator[tuple[Patch, PatchOutcome]]:
    """Applies each patch to the result of the one before it."""
    for patch in patches:
        outcome = outcome_of(target, tree, patch, verify=verify)
        tree = outcome.tree
        yield patch, outcome


def outcome_of(target: Target, tree: str, patch: Patch, *, verify: bool = True) -> PatchOutcome:
    """The outcome is cached, so that a repeated build needs no network."""
    what = (patch.file and checksum(patch.file), patch.pick, patch.revert, patch.pull_request, patch.submodule)
    where = (without_credentials(patch.repository or ""), patch.upstream, target.record.commit, list(target.only))

    def valid(known: PatchOutcome) -> bool:
        current = known.expires is None or time.time() < known.expires
        return current and (not verify or known.tree == tree or target.trees.has(known.tree))

    key, placement = ("patch-2", tree, what, where), Placement(target, tree, patch)
    try:
        return target.trees.objects.once(key, PatchOutcome, placement.outcome, valid)
    except PipelineError as error:
        error.problems = [Problem(f"patch '{patch.name}': {p.message}", p.file, p.line) for p in error.problems]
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
        detail=outcome.detail,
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
