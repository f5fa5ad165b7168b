"""The commits of a repository, without their files: enough to search messages and to expand ids."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.redaction import without_credentials
from pipeline.retries import Notify, retried
from pipeline.sources import git
from pipeline.sources.objects import Objects
from pipeline.sources.remotes import FETCH, OldServer, UnknownCommit, abspath, bare_repository, is_local, run_remote_git
from pipeline.store.digests import digest
from pipeline.store.entries import remove_folder

_PARTIAL = b'[core]\nrepositoryformatversion = 1\nbare = true\n[remote "origin"]\npromisor = true\n'


@dataclass(frozen=True)
class Logged:
    id: str
    message: str


@dataclass(frozen=True)
class History:
    """A repository that git can read: one of this machine, or a copy of the commits of a remote one."""

    folder: Path

    def ask(self, *words: str) -> git.Done:
        env = {"GIT_NO_LAZY_FETCH": "1", "GIT_CEILING_DIRECTORIES": str(self.folder.parent)}
        return git.attempt(*words, cwd=self.folder, env=env)

    def commit(self, name: str) -> str | None:
        done = self.ask("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        if b"ambiguous" in done.stderr and done.returncode:
            raise BadInput(f"'{name}' is the start of several commit ids; give more digits")
        return None if done.returncode else done.stdout.decode().strip()

    def is_shallow(self) -> bool:
        return git.output(self.ask("rev-parse", "--is-shallow-repository")).strip() == b"true"

    def contains(self, commit: str, tip: str) -> bool:
        return not self.ask("merge-base", "--is-ancestor", commit, tip).returncode

    def log(self, *words: str) -> list[Logged]:
        """Oldest first."""
        done = self.ask("log", "-z", "--reverse", "--topo-order", "--no-show-signature", "--format=%H%B", *words, "--")
        return [Logged(row[:40], row[40:]) for row in git.text(git.output(done)).split("\0") if row]


@contextmanager
def history(objects: Objects, repository: str, notify: Notify, *tips: str) -> Iterator[History]:
    """Yields a history that has every ancestor of `tips` (full ids), or every branch and tag if none is given."""
    repository = abspath(repository)
    if is_local(repository):
        from urllib.request import url2pathname

        path = Path(url2pathname(repository[7:]) if repository.startswith("file://") else repository)
        yield History(path if path.is_dir() else path.with_name(path.name + ".git"))
        return
    name = digest(without_credentials(repository))[:24]
    with objects.store.lock(f"history-{name}"):
        found = History(objects.root / "history" / name)
        intact = (found.folder / "whole").exists() and not found.ask("rev-list", "--quiet", "--all").returncode
        if not intact:
            remove_folder(found.folder)
        missing = [tip for tip in tips if not (found.folder / "refs" / "tips" / tip).exists()]
        if missing or not tips:
            notify(f"fetching the history of {without_credentials(repository)}, without its files")
            refs = [f"{tip}:refs/tips/{tip}" for tip in missing]
            everything = ["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
            retried(lambda: _fetch(objects, repository, found.folder, refs or everything), notify)
        yield found


def _fetch(objects: Objects, repository: str, folder: Path, refspecs: list[str]) -> None:
    bare_repository(folder)
    for stale in [*folder.glob("*.lock"), *folder.glob("refs/**/*.lock")]:
        stale.unlink()
    (folder / "config").write_bytes(_PARTIAL)
    (folder / "whole").touch()
    # The address stays out of the config file, since it may hold a token.
    words = ["-c", f"remote.origin.url={repository}", *FETCH, "--filter=tree:0", "origin", *refspecs]
    run_remote_git(objects, words, repository, folder)


def serves(objects: Objects, repository: str, commit: str, notify: Notify) -> bool:
    """Whether the repository has the commit. It asks from an empty folder, as the cache may have it from another."""

    def ask() -> bool:
        with objects.scratch() as folder, suppress(OldServer):
            try:
                retried(lambda: _fetch(objects, abspath(repository), folder, ["--depth=1", commit]), notify)
            except UnknownCommit:
                return False
        return True

    return objects.once(("serves", without_credentials(repository), commit), bool, ask)


def expand_commit(objects: Objects, repository: str, name: str, notify: Notify) -> str | None:
    """The commit that an abbreviated id or an expression such as `main~2` names."""
    if not re.fullmatch(r"[0-9a-fA-F]{4,39}|.+[~^]\d*", name):
        return None
    with history(objects, repository, notify) as commits:
        return commits.commit(name)
