"""The diffs that a patch stands for: of a file, of a commit, or of a pull request."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec import Struct

from pipeline.errors import BadInput, MachineError
from pipeline.redaction import without_credentials
from pipeline.retries import Notify
from pipeline.sources import git
from pipeline.sources.addresses import Address
from pipeline.sources.commits import inlined
from pipeline.sources.history import history
from pipeline.sources.objects import EMPTY_TREE, Objects
from pipeline.sources.remotes import UnknownCommit, fetch_commit, has_commit, remote_refs
from pipeline.sources.upstream_status import Identity, has_title_of, proves, standing

OPEN_FOR_SECONDS = 600  # how long the commits of a pull request that has not landed are taken as current


@dataclass(frozen=True)
class FetchedCommit:
    id: str
    parent: str
    author: str
    message: str
    repository: str


class Pull(Struct):
    commits: list[str]  # oldest first
    landed: bool
    base: str | None = None  # set if the branch has merges: the change is then one diff from this commit
    by_number: bool = False  # only a number in their messages says that these commits are the pull request
    asked: float = 0

    @property
    def current(self) -> bool:
        return (self.landed and not self.by_number) or time.time() - self.asked < OPEN_FOR_SECONDS


def commit_of(objects: Objects, repositories: Sequence[str], commit: str, notify: Notify) -> FetchedCommit:
    """Fetches the commit and its first parent from the first repository that has it."""
    if not repositories:
        raise BadInput(f"the source is not a repository, so the patch needs a 'repository' that has {commit}")
    found = _read(objects, commit, repositories[0]) if has_commit(objects, commit) else None
    if found and objects.has(found.parent):
        return found
    try:
        fetch_commit(objects, repositories[0], commit, notify, depth=2)
    except UnknownCommit:
        if len(repositories) > 1:
            return commit_of(objects, repositories[1:], commit, notify)
        raise
    found = _read(objects, commit, repositories[0])
    if not found or not objects.has(found.parent):
        shown = without_credentials(repositories[0])
        raise BadInput(f"{shown} lacks the parent of {commit}; if it is a shallow clone, run 'git fetch --unshallow'")
    return found


def _read(objects: Objects, commit: str, repository: str) -> FetchedCommit | None:
    done = objects.attempt("cat-file", "commit", commit)
    if done.returncode:
        return None
    header, _, message = git.text(done.stdout).partition("\n\n")
    parent, author = (re.search(rf"^{field} (.*)", header, re.MULTILINE) for field in ("parent", "author"))
    return FetchedCommit(commit, parent[1] if parent else EMPTY_TREE, author[1] if author else "", message, repository)


def diff_between(objects: Objects, repository: str, before: str, after: str, notify: Notify) -> bytes:
    """A submodule that moves shows as the changes to its files."""
    diff = tree_diff(objects, before, after)
    if re.search(rb"^(index \S+|new file mode|deleted file mode) 160000$", diff, re.MULTILINE):
        ends = [end if end == EMPTY_TREE else inlined(objects, repository, end, notify).tree for end in (before, after)]
        return tree_diff(objects, *ends)
    return diff


def tree_diff(objects: Objects, before: str, after: str, folder: str = "") -> bytes:
    relative = [f"--relative={folder}/"] if folder else []
    return objects.run("diff-tree", "-p", "-M", "--binary", "--full-index", *relative, before, after)


def pull_of(objects: Objects, repository: str, number: int, notify: Notify, *, fresh: bool = False) -> Pull:
    key = ("pull-2", without_credentials(repository), number)
    known = None if fresh else objects.recall(key, Pull)
    if known and known.current:
        return known
    try:
        pull = _ask(objects, repository, number, notify)
    except MachineError as fault:
        if not known:
            raise
        notify(f"using pull request {number} as it was last seen: {fault}")
        pull = known
    pull.asked = time.time()
    objects.remember(key, pull)
    return pull


def _ask(objects: Objects, repository: str, number: int, notify: Notify) -> Pull:
    if Address.of(repository).on_github:
        try:
            return _ask_github(objects, repository, number, notify)
        except MachineError as fault:
            notify(f"asking git instead: {fault}")
    return _ask_git(objects, repository, number, notify)


def _ask_github(objects: Objects, repository: str, number: int, notify: Notify) -> Pull:
    from pipeline.sources import github

    pull = github.pull_request(repository, number)
    if not pull.landed_as:
        return _unlanded(objects, repository, list(pull.commits), pull.head, pull.base, notify)
    landed = commit_of(objects, [repository], pull.landed_as, notify)
    if len(pull.commits) > 1:
        # "Rebase and merge" lands every commit anew, and GitHub names only the last.
        last = commit_of(objects, [repository], pull.commits[-1], notify)
        if (last.message, last.author) == (landed.message, landed.author):
            return Pull(list(pull.commits), landed=True)
    return Pull([landed.id], landed=True)


def _ask_git(objects: Objects, repository: str, number: int, notify: Notify) -> Pull:
    names = [f"refs/pull/{number}/head", f"refs/merge-requests/{number}/head"]
    refs = remote_refs(objects, repository, ["HEAD", *names], notify)
    head = next((refs[name] for name in names if name in refs), None)
    if tip := refs.get("HEAD"):
        with history(objects, repository, notify, tip, *filter(None, [head])) as commits:
            identity = Identity(pull_request=number, repository=repository)
            candidates = standing(commits, tip, identity)
            logged = commits.log("--no-merges", f"{tip}..{head}") if head else []
            landings = [
                commit
                for commit in candidates
                if proves(commit, identity)
                or has_title_of(commit, (one.message for one in logged))
                or (head and commits.contains(head, commit.id))
            ]
        if landings or (candidates and not head):
            return Pull([commit.id for commit in landings or candidates], landed=True, by_number=not landings)
        own = [commit.id for commit in logged]
        if head and own:
            return _unlanded(objects, repository, own, head, tip, notify)
    shown = without_credentials(repository)
    raise BadInput(f"{shown} has no open {names[0]}, and no commit of its default branch is pull request {number}")


def _unlanded(objects: Objects, repository: str, own: list[str], head: str, target: str, notify: Notify) -> Pull:
    """A branch that merged its target may have resolved conflicts in the merge, which its own commits lack."""
    parents = [commit_of(objects, [repository], commit, notify).parent for commit in own]
    if own and own[-1] == head and parents[1:] == own[:-1]:
        return Pull(own, landed=False)
    with suppress(UnknownCommit), history(objects, repository, notify, head, target) as commits:
        if base := commits.ask("merge-base", head, target).stdout.decode().strip():
            return Pull([head], landed=False, base=base)
    return Pull(own, landed=False)
