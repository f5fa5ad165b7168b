"""One patch against one tree: its diffs, and whether it applies, is there already, or conflicts."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from msgspec import Struct

from pipeline.config.pins import Patch, Source
from pipeline.errors import BadInput, MachineError
from pipeline.patches.applying import Conflict, DiffStep, advance, apply, locate
from pipeline.patches.changes import OPEN_FOR_SECONDS, commit_of, diff_between, pull_of, tree_diff
from pipeline.patches.diffs import Mail, hunks, read_mails
from pipeline.record.sources import SourceRecord
from pipeline.retries import Notify, silent
from pipeline.sources import git
from pipeline.sources.commits import Module, inlined
from pipeline.sources.fetch import fetch
from pipeline.sources.folders import head_of
from pipeline.sources.history import Logged, history
from pipeline.sources.pinned_by import resolved
from pipeline.sources.remotes import is_local
from pipeline.sources.trees import Trees, selector
from pipeline.sources.upstream_status import (
    Identity,
    has_title_of,
    linked_pull_request,
    proves,
    pull_request_of,
    standing,
)


class PatchOutcome(Struct):
    tree: str
    there: str = ""  # the evidence that the tree has the patch already
    commit: str | None = None
    files: list[str] = []
    conflicts: list[Conflict] = []
    diff: str = ""
    expires: float | None = None  # for a pull request that may still get commits

    @property
    def detail(self) -> str:
        return self.there or "; ".join(map(str, self.conflicts))


@dataclass(frozen=True)
class Target:
    """The source that a queue is for."""

    trees: Trees
    source: Source
    record: SourceRecord
    only: Sequence[str] = ()
    notify: Notify = silent
    inline: bool = True  # false for a commit's own tree, in which a submodule is a link

    @classmethod
    def fetched(cls, trees: Trees, source: Source, notify: Notify, only: Sequence[str] = ()) -> "Target":
        return cls(trees, source, fetch(trees, source, only=only, notify=notify), only, notify)

    def module(self, folder: str) -> Module | None:
        """The repository and commit of the source, or of its submodule in `folder`."""
        repository = resolved(self.trees, self.source, self.notify).repository
        if repository and self.record.commit:
            if not folder:
                return Module(repository, self.record.commit)
            arguments = (self.trees.objects, repository, self.record.commit, self.notify)
            return inlined(*arguments, submodules=self.source.submodules).modules.get(folder)
        if self.source.path and (head := head_of(self.source.path / folder)):
            return Module(str(self.source.path / folder), head)
        return None


@dataclass(frozen=True)
class PatchCommit:
    """One commit of a patch."""

    mail: Mail
    step: DiffStep


def folder_of(patch: Patch) -> str:
    return (patch.submodule or "").replace("\\", "/").removeprefix("./").strip("/")


class Placement:
    def __init__(self, target: Target, tree: str, patch: Patch) -> None:
        self._target, self._tree, self._patch = target, tree, patch
        self._objects, self._notify = target.trees.objects, target.notify
        self._commit: str | None = None
        self._expires: float | None = None
        self._by_number = False

    def outcome(self) -> PatchOutcome:
        patch = self._patch
        only_a_number = not (patch.file or patch.pick or patch.revert)
        if only_a_number and (known := self._from_history(Identity((), patch.pull_request, self._pull_home), None)):
            return known
        files = list(dict.fromkeys(path for part in self.parts for path in part.step.paths))
        result = self._advance()
        found = PatchOutcome(self._tree, commit=self._commit, files=files, expires=self._expires)
        if result == self._tree and self._by_number:
            raise BadInput(
                f"the source has {(self._commit or '')[:12]}, but only its number says that it is pull request "
                f"{patch.pull_request}, and a fork's history also holds its upstream's numbers. The repository has "
                f"no refs/pull/{patch.pull_request}/head to tell; name the commit instead, or drop the patch"
            )
        if result == self._tree:
            found.there = "the source does not have that commit's change" if patch.revert else "the same content"
            found.there = found.there if files else "it changes no file that the component keeps"
            return found
        # The patch may still apply although the source has an adapted copy of it. Only the history shows that.
        ask = not (patch.revert or self._by_number) and (isinstance(result, list) or patch.pull_request)
        if ask and (known := self._from_history(self._identity(), files, conflicts=isinstance(result, list))):
            return known
        if isinstance(result, list):
            found.conflicts = result
        else:
            found.tree, found.diff = result, git.text(self._objects.run("diff-tree", "-p", self._tree, result))
        return found

    @cached_property
    def _module(self) -> Module | None:
        return self._target.module(folder_of(self._patch))

    @property
    def _homes(self) -> list[str]:
        """The repositories that may have the patch's commits, local ones first."""
        named = [self._patch.repository, self._module.repository if self._module else None]
        homes = dict.fromkeys(filter(None, [*named, self._pull_home if self._patch.pull_request else None]))
        return sorted(homes, key=lambda home: not is_local(home))

    @property
    def _pull_home(self) -> str | None:
        linked = linked_pull_request(self._patch.upstream or "")
        if linked and linked[1] == self._patch.pull_request and not is_local(self._patch.repository or linked[0]):
            return linked[0]
        return self._patch.repository or (self._module.repository if self._module else None)

    @cached_property
    def parts(self) -> list[PatchCommit]:
        patch = self._patch
        if patch.file:
            return [self._part(mail, merge=False) for mail in read_mails(patch.file)]
        if commit := patch.pick or patch.revert:
            return [self._commit_part(self._homes, commit, backward=bool(patch.revert))]
        if not (home := self._pull_home) or not patch.pull_request:
            raise BadInput("the source is not a repository, so the pull request needs a 'repository'")
        pull = pull_of(self._objects, home, patch.pull_request, self._notify)
        self._commit, self._by_number = pull.commits[-1], pull.by_number
        self._expires = None if pull.landed else pull.asked + OPEN_FOR_SECONDS
        return [self._commit_part([home], commit, base=pull.base) for commit in pull.commits]

    def _commit_part(
        self, homes: Sequence[str], name: str, *, backward: bool = False, base: str | None = None
    ) -> PatchCommit:
        commit = commit_of(self._objects, homes, name, self._notify)
        start = commit_of(self._objects, homes, base, self._notify).id if base else commit.parent
        before, after = (commit.id, start) if backward else (start, commit.id)
        if self._target.inline:
            diff = diff_between(self._objects, commit.repository, before, after, self._notify)
        else:
            diff = tree_diff(self._objects, before, after)
        if backward:
            subject = commit.message.partition("\n")[0]
            message = f'Revert "{subject}"\n\nThis reverts commit {commit.id}.\n'
            return self._part(Mail.of(None, commit.author, message, diff), merge=True)
        return self._part(Mail.of(commit.id, commit.author, commit.message, diff), merge=True)

    def _part(self, mail: Mail, merge: bool) -> PatchCommit:
        step, origin = DiffStep(mail.diff, folder_of(self._patch), merge=merge), self._patch.file or self._patch.name
        keep = selector(self._target.only)
        return PatchCommit(mail, locate(self._objects, self._tree, step, keep, origin) if mail.diff else step)

    def parts_to_apply(self) -> list[PatchCommit]:
        """Skips the first commits of a series if the tree has them. They may overlap, so they are undone in reverse."""
        there = next((count for count in range(len(self.parts), 1, -1) if self._undoes(self.parts[:count])), 0)
        return self.parts[there:]

    def _undoes(self, parts: list[PatchCommit]) -> bool:
        tree: str | None = self._tree
        for part in reversed(parts):
            tree = tree and apply(self._objects, tree, part.step, reverse=True).tree
        return tree not in (None, self._tree)

    def _advance(self) -> str | list[Conflict]:
        tree = self._tree
        for part in self.parts_to_apply():
            result = advance(self._objects, tree, part.step)
            if isinstance(result, list):
                return result
            tree = result
        return tree

    def _identity(self) -> Identity:
        patch, commits, named = self._patch, [], None
        if len(self.parts) == 1:  # one commit of a series does not identify the whole series
            mail = self.parts[0].mail
            commits = re.findall(r"cherry picked from commit ([0-9a-f]{40})", mail.message)
            commits += [mail.commit] if mail.commit else []
            named = pull_request_of(mail.message)
        if patch.pull_request:
            return Identity(tuple(commits), patch.pull_request, self._pull_home)
        link, number = linked_pull_request(patch.upstream or "") or named or (None, None)
        return Identity(tuple(commits), number, link or self._pull_home)

    def _from_history(
        self, identity: Identity, files: list[str] | None, conflicts: bool = False
    ) -> PatchOutcome | None:
        if not (identity.commits or identity.pull_request) or not (module := self._module):
            return None
        try:
            with history(self._objects, module.repository, self._notify, module.commit) as commits:
                landings, shallow = standing(commits, module.commit, identity), commits.is_shallow()
        except MachineError as fault:
            raise MachineError(f"only the source's history can tell whether it is there already: {fault}") from fault
        for landing in reversed(landings):
            if known := self._confirmed(module, landing, identity, files, conflicts):
                return known
        if shallow and conflicts and identity.pull_request:
            raise BadInput(
                f"it does not apply, and whether it is there already cannot be told, since {module.repository} "
                "is a shallow clone; run 'git fetch --unshallow' there"
            )
        return None

    def _confirmed(
        self, module: Module, landing: Logged, what: Identity, files: list[str] | None, conflicts: bool
    ) -> PatchOutcome | None:
        """A message is not enough: the commit must make the same change, and no later commit may have undone it."""
        proven = proves(landing, what)
        if files is None and not proven:
            return None
        step = self._commit_part([module.repository], landing.id).step
        if files is not None and not has_title_of(landing, (part.mail.message for part in self.parts)):
            alike = proven or _same_lines([part.step for part in self.parts], step, conflicts)
            if not (alike and set(files) & set(step.paths)):
                return None
        again = advance(self._objects, self._tree, step)
        if isinstance(again, str) and again != self._tree:
            return None
        subject = landing.message.partition("\n")[0]
        name = f"pull request {what.pull_request}" if what.pull_request else "it"
        there = f"{name} is in the history as {landing.id[:12]} ({subject})"
        return PatchOutcome(self._tree, there, landing.id, files or list(step.paths))


def _same_lines(patch: Sequence[DiffStep], commit: DiffStep, conflicts: bool) -> bool:
    """Whether a commit adds most of the new lines of a patch or, if that conflicts, replaced most of its old ones."""

    def lines(steps: Sequence[DiffStep], sign: bytes) -> set[bytes]:
        changed = (line[1:] for step in steps for hunk in hunks(step.diff) for line in hunk.lines if line[:1] == sign)
        return {b"".join(line.split()) for line in changed if re.search(rb"\w", line)}

    def shares(sign: bytes) -> bool:
        return 2 * len(lines(patch, sign) & lines([commit], sign)) > len(lines(patch, sign))

    return shares(b"+") or (conflicts and shares(b"-"))
