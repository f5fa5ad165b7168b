"""Commits and refs of other repositories."""

import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.config.pins import FULL_COMMIT
from pipeline.errors import BadInput, MachineError
from pipeline.redaction import without_credentials
from pipeline.retries import CONTACT_SECONDS, STALL_SECONDS, Notify, Transient, Unreachable, retried
from pipeline.sources import git
from pipeline.sources.addresses import Address
from pipeline.sources.objects import Objects
from pipeline.store.digests import digest

# A fetch is always kept as one pack, which appears whole or not at all.
_SETTINGS = ("protocol.version=2", "protocol.ext.allow=never", "fetch.unpackLimit=1", "fetch.writeCommitGraph=false")
FETCH = ("fetch", "--quiet", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head")
_UNKNOWN = re.compile(r"not our ref|couldn't find remote ref|no such remote ref|bad object", re.I)
_OLD_SERVER = re.compile(r"does not allow request for unadvertised|does not support shallow", re.I)
_NO_REPOSITORY = re.compile(r"does not appear to be a git repo|repository .*not (found|exported)|is not allowed", re.I)
_REFUSED = re.compile(
    r"Authentication failed|could not read (User|Pass)|denied|error: 40[13]|No space left|certif", re.I
)


class UnknownCommit(BadInput):
    pass


class OldServer(MachineError):
    """The server supports neither a fetch by commit id nor a shallow one."""


def safe_word(word: str) -> str:
    if not word or word.startswith("-") or re.search(r"[\x00-\x1f]", word):
        raise BadInput(f"{without_credentials(word)!r} is empty, starts with '-' or holds a control character")
    return word


def is_local(repository: str) -> bool:
    return not Address.of(repository).host and ("://" not in repository or repository.startswith("file://"))


def abspath(repository: str) -> str:
    """Makes a local path absolute, because git runs in the cache's folder."""
    is_path = is_local(safe_word(repository)) and not repository.startswith("file://")
    return str(Path(repository).expanduser().resolve()) if is_path else repository


def bare_repository(folder: Path) -> Path:
    """Creates the minimum that git accepts as a repository."""
    for name in ("objects", "refs/heads"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "HEAD").write_bytes(b"ref: refs/heads/none\n")
    return folder


def run_remote_git(
    objects: Objects, words: Sequence[str], repository: str, git_dir: Path, env: Mapping[str, str] | None = None
) -> bytes:
    """One exchange with `repository`, with the user's proxies, certificates, credentials and URL rewrites."""
    shown = without_credentials(repository)
    with objects.scratch() as folder:
        trace = folder / "packets"
        fixed = {"GIT_DIR": str(git_dir), "GIT_TRACE_PACKET": str(trace)}
        stall = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": str(STALL_SECONDS)}
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        with git.start([*settings, *words], git_dir, isolated=False, env={**fixed, **stall, **(env or {})}) as process:
            try:
                out, err = _await(objects, process, trace, shown)
            except BaseException:
                _kill(process)
                raise
        answered = _server_answered(trace)
    if not process.returncode:
        return out
    done = git.Done(list(words), process.returncode, out, err)
    said, cause = git.text(done.stderr), git.error_text(done)
    if re.search(r"(loose|packed) object .* is corrupt|object file .* is empty|failed to read delta base", said):
        objects.check_health(done)
    if _OLD_SERVER.search(said):
        raise OldServer(f"cannot fetch from {shown}: {cause}")
    if _UNKNOWN.search(said):
        raise UnknownCommit(f"{shown} has no such commit or ref: {cause}")
    if _NO_REPOSITORY.search(said):
        raise BadInput(f"{shown} is not a repository that git can fetch from: {cause}")
    if _REFUSED.search(said) or is_local(repository):
        raise MachineError(f"cannot fetch from {shown}: {cause}")
    raise (Transient if answered else Unreachable)(f"cannot reach {shown}: {cause}")


def _server_answered(trace: Path) -> bool:
    return trace.exists() and b"< " in trace.read_bytes()


def _await(objects: Objects, process: subprocess.Popen[bytes], trace: Path, shown: str) -> tuple[bytes, bytes]:
    """git has no timeout for a server's first answer, so this watches its packet trace."""
    deadline, answered = time.monotonic() + CONTACT_SECONDS, is_local(shown)
    while True:
        with suppress(subprocess.TimeoutExpired):
            return process.communicate(timeout=0.25)
        objects.store.while_waiting()
        answered = answered or _server_answered(trace)
        if not answered and time.monotonic() > deadline:
            raise Unreachable(f"cannot reach {shown}: no answer in {CONTACT_SECONDS} s; check the network and proxy")


def _kill(process: subprocess.Popen[bytes]) -> None:
    import psutil

    with suppress(psutil.Error):
        for helper in psutil.Process(process.pid).children(recursive=True):
            helper.kill()
    process.kill()


def has_commit(objects: Objects, commit: str) -> bool:
    """Whether the cache has it, with its tree."""
    if not FULL_COMMIT.fullmatch(commit):
        raise BadInput(f"'{commit}' is not a full commit id of 40 hex digits")
    return objects.has(f"{commit}^{{commit}}")


def ensure_commit(objects: Objects, repository: str, commit: str, notify: Notify) -> None:
    """Fetches the commit unless the cache has it. Of several threads that want it, one downloads it."""
    with objects.store.lock(f"commit-{digest(commit)[:24]}"):
        if not has_commit(objects, commit):
            fetch_commit(objects, repository, commit, notify)


def fetch_commit(objects: Objects, repository: str, commit: str, notify: Notify, *, depth: int = 1) -> None:
    """Brings the commit's tree into the cache, and with a `depth` of 2 its parent's."""
    repository = abspath(repository)
    shown = without_credentials(repository)
    notify(f"fetching {shown} at {commit[:12]}")
    # Forks share their name and most of their files, so one fork's commit shrinks the download of another's.
    key = ("latest", Address.of(repository).name)
    latest = objects.recall(key, str)
    base = latest if latest and latest != commit and objects.has(latest) else None

    def attempt(*what: str, base: str | None = None) -> None:
        with objects.scratch() as folder:
            git_dir = bare_repository(folder)
            if base:
                for name in ("shallow", "refs/heads/base"):
                    (git_dir / name).write_bytes(f"{base}\n".encode())
            env = {"GIT_OBJECT_DIRECTORY": str(objects.repository / "objects")}
            run_remote_git(objects, [*FETCH, *what], repository, git_dir, env)

    unknown = UnknownCommit(f"{shown} has no commit {commit}; it may be in another fork, or never pushed")
    try:
        retried(lambda: attempt(f"--depth={depth}", "--", repository, commit, base=base), notify)
    except OldServer:
        retried(lambda: _fetch_everything(objects, repository), notify)
    except UnknownCommit as error:
        raise unknown from error
    if not has_commit(objects, commit):
        raise unknown
    objects.remember(key, commit)


def _fetch_everything(objects: Objects, repository: str) -> None:
    """For servers that serve neither by id nor shallowly. The cache's shallow commits would confuse them."""
    with objects.scratch() as folder:
        git_dir = bare_repository(folder)
        run_remote_git(objects, [*FETCH, "--", repository, "+refs/*:refs/all/*"], repository, git_dir)
        pack = str(objects.repository / "objects" / "pack" / "pack")
        git.output(git.attempt("pack-objects", "--quiet", "--all", pack, cwd=git_dir, env={"GIT_DIR": str(git_dir)}))


def remote_refs(objects: Objects, repository: str, patterns: Sequence[str], notify: Notify) -> dict[str, str]:
    """The commit of each ref whose name ends in one of the patterns. Tags are peeled."""
    words = ["ls-remote", "--", abspath(repository), *patterns, *(f"{pattern}^{{}}" for pattern in patterns)]
    listing = retried(lambda: run_remote_git(objects, words, repository, objects.repository), notify)
    rows = (line.split("\t") for line in git.text(listing).splitlines())
    return {name.removesuffix("^{}"): commit for commit, name in rows}
