"""`patches refresh`: rewrites patch files against the pin, and stops at a conflict for the user to resolve."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from msgspec import Struct

from pipeline.config.pins import Patch
from pipeline.errors import BadInput, PipelineError
from pipeline.patches.applying import advance, apply, lf
from pipeline.patches.changes import commit_of, tree_diff
from pipeline.patches.conflicts import ConflictWorktree
from pipeline.patches.diffs import Mail, checksum, checksum_fault, hunks
from pipeline.patches.entries import drop
from pipeline.patches.patching import outcome_of
from pipeline.patches.placement import PatchCommit, Placement, Target, folder_of
from pipeline.patches.queue_files import with_key_renamed, with_value
from pipeline.patches.queues import CellQueue, QueueFiles, Write, as_written
from pipeline.patches.status import NEEDS_HIPIFY, hipified_tree, patch_status
from pipeline.retries import Notify
from pipeline.sources.trees import Trees

_DIFFSTAT = re.compile(rb"(?<=\n---\n)(?: .*\n)+\n\Z")


class Refreshed(Struct):
    component: str
    patch: str
    state: Literal["unchanged", "rewritten", "already-there", "dropped", "conflict", "not-checked"]
    detail: str = ""
    new_checksum: bool = False
    folder: str | None = None  # in which to resolve the conflict
    files: list[str] = []  # those in the folder that still have conflicts


def abort(trees: Trees, files: QueueFiles, chosen: Sequence[CellQueue]) -> list[Path]:
    worktrees = [_worktree(trees, files, queue.name, patch) for queue in chosen for patch in queue.component.patches]
    return [worktree.folder for worktree in worktrees if worktree.clear()]


def _worktree(trees: Trees, files: QueueFiles, component: str, patch: Patch) -> ConflictWorktree:
    parent = patch.file.parent if patch.file else files.folder(component)
    return ConflictWorktree(trees, parent / f"{patch.name}.conflict")


@dataclass
class Refresher:
    trees: Trees
    files: QueueFiles
    hipified: Path | None
    notify: Notify
    done: dict[tuple[str, str], Refreshed] = field(default_factory=dict)

    def refresh(self, cells: Sequence[str], components: Sequence[str]) -> list[Refreshed]:
        """A patch is rewritten for the first cells that have it; for the others it must then apply."""
        if all(self._queue(queue) for queue in self.files.queues(cells, components) if queue.component.patches):
            self._verify(self.files.queues(cells, components))
        return list(self.done.values())

    def _verify(self, chosen: Sequence[CellQueue]) -> None:
        """A rewrite for later cells can break earlier ones, so the result is checked as `patches status` would."""
        for row in patch_status(self.trees, chosen, [], self.hipified, self.notify).rows:
            if row.state == "conflict":
                detail = f"it still conflicts in {row.cells[0]} ({row.detail}); give it a patch of its own with 'when'"
                self.done[row.component, row.patch] = Refreshed(row.component, row.patch, "conflict", detail)

    def _queue(self, queue: CellQueue) -> bool:
        """Returns False if it stopped at a conflict."""
        # `only` is ignored, or a rewritten patch would lose its changes to the files that it excludes.
        target = Target.fetched(self.trees, queue.component.source.model_copy(update={"tree": None}), self.notify)
        hipified = hipified_tree(self.trees, self.hipified) if self.hipified else None
        current = {patch.name: patch for patch in self.files.load().components[queue.name].patches}
        patches = [current[patch.name] for patch in queue.component.patches if patch.name in current]
        for stage, tree in (("before-hipify", target.record.tree), ("after-hipify", hipified)):
            for patch in [patch for patch in patches if patch.stage == stage]:
                if not tree:
                    self._record_row(Refreshed(queue.name, patch.name, "not-checked", NEEDS_HIPIFY), patch)
                elif not (tree := self._patch(queue, target, tree, patch)):
                    return False
        return True

    def _record_row(self, row: Refreshed, patch: Patch) -> None:
        if patch.file and row.state not in ("rewritten", "conflict") and checksum_fault(patch):
            row.new_checksum = True
            with self.files.editing() as write:
                self._set(write, row, "sha256", checksum(patch.file))
        self.done.setdefault((row.component, row.patch), row)

    def _patch(self, queue: CellQueue, target: Target, tree: str, patch: Patch) -> str | None:
        """Returns the tree with the patch applied, or None at a conflict."""
        key, outcome = (queue.name, patch.name), outcome_of(target, tree, patch)
        if key in self.done and self.done[key].state != "already-there":
            if outcome.conflicts:
                raise BadInput(
                    f"patch '{patch.name}' fits other cells, but not {queue.cells[0]} ({outcome.conflicts[0]}); "
                    "give each a patch of its own with 'when'"
                )
            return outcome.tree
        worktree = _worktree(self.trees, self.files, queue.name, patch)
        if outcome.there or not (patch.file or outcome.conflicts):
            self._clear_unless_edited(worktree)
            self._record_row(Refreshed(*key, "already-there" if outcome.there else "unchanged", outcome.there), patch)
            return outcome.tree
        self.done.pop(key, None)
        placement, mails = Placement(target, tree, patch), []
        for part in placement.parts_to_apply():
            if not (after := self._merged(target, tree, patch, part) or worktree.resolved(tree, part.step)):
                row = Refreshed(*key, "conflict", outcome.detail, False, str(worktree.folder), worktree.unresolved())
                self._record_row(row, patch)
                return None
            mails += [self._rewritten(part, tree, after)] if after != tree else []
            tree = after
        if not mails and outcome.conflicts:
            self._drop(queue, patch)
        elif not mails:
            self._record_row(Refreshed(*key, "already-there", "nothing is left of it after the merge"), patch)
        elif mails == [part.mail for part in placement.parts]:
            self._record_row(Refreshed(*key, "unchanged"), patch)
        else:
            self._write(row := Refreshed(*key, "rewritten", new_checksum=True), patch, mails)
            self._record_row(row, patch)
        self._clear_unless_edited(worktree)
        return tree

    def _drop(self, queue: CellQueue, patch: Patch) -> None:
        """Nothing is left of the patch, and as it stands it would conflict in every build. Its file is kept."""
        for other in self.files.queues(components=[queue.name]):
            names = [one.name for one in other.component.patches]
            if patch.name in names and other.component.source != queue.component.source:
                raise BadInput(
                    f"nothing is left of patch '{patch.name}' in {queue.cells[0]}, but {other.cells[0]} has another "
                    "pin; limit the patch to the cells that need it with 'when'"
                )
        drop(self.files, patch.name, queue.name, keep_file=True)
        detail = "nothing is left of it after the merge, so its entry is removed"
        kept = f"; its file stays at {patch.file}" if patch.file else ""
        self.done[queue.name, patch.name] = Refreshed(queue.name, patch.name, "dropped", detail + kept)

    def _clear_unless_edited(self, worktree: ConflictWorktree) -> None:
        """Edits are kept, because other cells or another pin may still have the conflict."""
        if worktree.holds_edits():
            self.notify(f"keeping your edits in {worktree.folder}; 'patches refresh --abort' discards them")
        else:
            worktree.clear()

    def _merged(self, target: Target, tree: str, patch: Patch, part: PatchCommit) -> str | None:
        objects = self.trees.objects
        if isinstance(result := advance(objects, tree, part.step), str):
            return result
        if part.step.merge:
            return None
        if part.mail.commit and (module := target.module(folder_of(patch))):
            # If the commit still exists, it brings the files that a three-way merge needs.
            with suppress(PipelineError):
                commit_of(objects, [patch.repository or module.repository], part.mail.commit, self.notify)
        return apply(objects, tree, part.step, merge=True).tree or apply(objects, tree, part.step, context=1).tree

    def _rewritten(self, part: PatchCommit, before: str, after: str) -> Mail:
        diff = tree_diff(self.trees.objects, before, after, part.step.folder)
        diff = diff if b"\r\n" in part.step.diff else lf(diff)
        fits = apply(self.trees.objects, before, part.step).tree == after
        if fits and not part.step.merge and _hunk_contents(diff) == _hunk_contents(part.step.diff):
            return part.mail
        return Mail(_DIFFSTAT.sub(b"", part.mail.header), diff)

    def _write(self, row: Refreshed, patch: Patch, mails: list[Mail]) -> None:
        """A commit or pull request whose conflict the user resolved becomes a patch file."""
        file = patch.file or self.files.folder(row.component) / f"{patch.name}.patch"
        if not patch.file and file.exists():
            raise BadInput(f"this file is in the way of the resolved patch '{patch.name}'; move it", file)
        with self.files.editing() as write:
            write(file, b"".join(mail.header + mail.diff for mail in mails))
            entry = self.files.entry(row.component, row.patch)
            if patch.pick or patch.revert:
                write(entry.file, with_key_renamed(entry, "pick" if patch.pick else "revert", "file"))
            if patch.revert and patch.pull_request:  # beside a file, the number would mean the opposite change
                self._set(write, row, "pull_request", "null")
            if not patch.file:
                row.detail = f"it is now the file {file}"
                self._set(write, row, "file", as_written(file, entry.file))
            self._set(write, row, "sha256", checksum(file))

    def _set(self, write: Write, row: Refreshed, key: str, value: str) -> None:
        entry = self.files.entry(row.component, row.patch)
        write(entry.file, with_value(entry, key, value))


def _hunk_contents(diff: bytes) -> list[tuple[int, list[bytes]]]:
    return sorted((hunk.start, hunk.lines) for hunk in hunks(diff))
