"""Queries the repositories that pins name. GitHub's API is tried first, as it needs no fetch, and then git."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from pipeline.config.pins import Source
from pipeline.errors import MachineError
from pipeline.paths import cache_root
from pipeline.redaction import without_credentials
from pipeline.retries import Notify, Unreachable
from pipeline.single_flight import SingleFlight
from pipeline.sources import git, github
from pipeline.sources.addresses import Address
from pipeline.sources.github import Commit
from pipeline.sources.github_api import NotFound
from pipeline.sources.history import expand_commit, history
from pipeline.sources.pinned_by import file_in_commit, resolved
from pipeline.sources.remotes import remote_refs, safe_word
from pipeline.sources.trees import Trees
from pipeline.store.entries import Store

Value = TypeVar("Value")
End = tuple[str, str]  # a repository and a commit


class Hosts:
    def __init__(self, notify: Notify) -> None:
        self._trees = Trees(Store(cache_root()))
        self._objects = self._trees.objects
        self._notify = notify
        self._once = SingleFlight()  # pins on one branch move to one commit, and each file is asked for once
        self._api_works = True
        self._faults: dict[str, MachineError] = {}  # so that a repository or host out of reach is waited for once

    def tip(self, repository: str, ref: str) -> str | None:
        """The commit of a branch, or else of a tag."""
        ask = partial(remote_refs, self._objects, repository, [safe_word(ref)], self._notify)
        refs = self._once((repository, ref), ask)
        return next((refs[name] for name in (f"refs/heads/{ref}", f"refs/tags/{ref}", ref) if name in refs), None)

    def resolved(self, source: Source) -> Source:
        return resolved(self._trees, source, self._notify, self.file_at)

    def expanded(self, repository: str, abbreviated: str) -> str | None:
        return expand_commit(self._objects, repository, abbreviated, self._notify)

    def on_branch(self, repository: str, commit: str, branch: str) -> bool | None:
        """None if there is no such branch."""

        def by_api() -> bool:
            tip = github.resolve_ref(repository, branch)
            with suppress(NotFound):  # the repository exists, so the commit is what is missing
                return github.contains(repository, commit, tip)
            return False

        def by_git() -> bool | None:
            tip = self.tip(repository, branch)
            return commit in self._ancestry(repository, tip) if tip else None

        return self._ask([repository], by_api, by_git)

    def file_at(self, repository: str, commit: str, path: str) -> str:
        """The text is empty for a file that the commit lacks."""

        def by_api() -> str:
            with suppress(NotFound):
                return git.text(github.file_contents(repository, path, commit))
            github.resolve_ref(repository, commit)  # raises if it is the commit that is missing, and not the file
            return ""

        def by_git() -> str:
            return file_in_commit(self._trees, self._notify, repository, commit, path)

        return self._once((repository, commit, path), lambda: self._ask([repository], by_api, by_git))

    def between(self, before: End, after: End) -> tuple[Sequence[Commit], Sequence[Commit]]:
        """The commits gained and the commits lost, oldest first."""

        def by_api() -> tuple[Sequence[Commit], Sequence[Commit]]:
            gained = github.compare(after[0], before[1], after[1])
            lost = () if gained.status == "ahead" else github.compare(after[0], after[1], before[1]).commits
            return gained.commits, lost

        def by_git() -> tuple[Sequence[Commit], Sequence[Commit]]:
            old, new = self._ancestry(*before), self._ancestry(*after)
            return [new[id_] for id_ in new if id_ not in old], [old[id_] for id_ in old if id_ not in new]

        return self._ask([before[0], after[0]], by_api, by_git)

    def _ancestry(self, repository: str, tip: str) -> dict[str, Commit]:
        with history(self._objects, repository, self._notify, tip) as commits:
            if not commits.folder.is_dir() or commits.is_shallow():
                raise MachineError(f"{without_credentials(repository)} is missing, or is a shallow clone")
            return {one.id: Commit(one.id, one.message.partition("\n")[0]) for one in commits.log(tip)}

    def _ask(self, repositories: list[str], by_api: Callable[[], Value], by_git: Callable[[], Value]) -> Value:
        if self._api_works and all(Address.of(one).on_github for one in repositories):
            try:
                return by_api()
            except MachineError as fault:
                self._api_works = False
                self._notify(f"asking git instead: {fault}")
            except NotFound:  # git may have credentials for a private repository
                pass
        repository, host = repositories[-1], Address.of(repositories[-1]).host
        if known := self._faults.get(repository) or self._faults.get(host):
            raise known
        try:
            return by_git()
        except MachineError as fault:
            lost = isinstance(fault, Unreachable) and all(Address.of(one).host == host for one in repositories)
            self._faults[host if lost else repository] = fault
            raise
