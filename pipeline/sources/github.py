"""Queries to GitHub's API. A repository is given by its URL, or as `owner/name`.

Each function raises NotFound (bad input) for what is not there, and MachineError when GitHub is out of reach.
"""

import re
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, Literal
from urllib.parse import quote

from pipeline.errors import BadInput
from pipeline.sources.addresses import Address
from pipeline.sources.github_api import Api, NotFound
from pipeline.sources.history import Logged
from pipeline.sources.upstream_status import Identity, Landings, follow

RECENT_RUNS = 200  # how many of a workflow's latest runs are looked through
_OVERLAPPING_RUNS = 10
_SLUG = re.compile(r"[\w-]+/[\w.-]+", re.ASCII)
_RUN_URL = re.compile(
    r"(https?://[^/]+/[^/]+/[^/]+)/actions/runs/(\d+)(?:/attempts/(\d+))?(?:/jobs?/(\d+))?(?:[/?#].*)?"
)


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str


@dataclass(frozen=True)
class CommitRange:
    status: str  # ahead, behind, identical or diverged
    commits: tuple[Commit, ...]  # in head and not in base, oldest first


@dataclass(frozen=True)
class PullRequest:
    number: int
    title: str
    url: str
    state: Literal["open", "closed", "landed", "reverted"]
    landed_as: str | None  # the latest landing, unless it was reverted
    landings: tuple[str, ...]  # oldest first, reverted ones included
    reverts: tuple[str, ...]
    commits: tuple[str, ...]  # its own, oldest first, without merges
    head: str
    base: str


@dataclass(frozen=True)
class WorkflowRun:
    id: int
    url: str
    commit: str


def resolve_ref(repository: str, ref: str) -> str:
    """The full id of a branch, tag or abbreviated commit."""
    with Api() as api:
        return str(_commit(api, repository_slug(repository), ref)["sha"])


def file_contents(repository: str, path: str, ref: str) -> bytes:
    slug = repository_slug(repository)
    with Api() as api:
        what = f"{path} at {ref} of {slug}"
        return api.raw(f"/repos/{slug}/contents/{quote(path)}", what, "application/vnd.github.raw+json", ref=ref)


def contains(repository: str, commit: str, ref: str) -> bool:
    """Whether `commit` is `ref` or one of its ancestors."""
    with Api() as api:
        return _contains(api, repository_slug(repository), commit, ref)


def compare(repository: str, base: str, head: str) -> CommitRange:
    with Api() as api:
        pages = list(api.pages(*_comparison(repository_slug(repository), base, head)))
    commits = [Commit(c["sha"], c["commit"]["message"].partition("\n")[0]) for page in pages for c in page["commits"]]
    return CommitRange(pages[0]["status"], tuple(commits))


def pull_request(repository_url: str, number: int) -> PullRequest:
    slug = repository_slug(repository_url)
    what = f"pull request {number} of {slug}"
    with Api() as api:
        pull = api.json(f"/repos/{slug}/pulls/{number}", what)
        own = [c["sha"] for c in api.items(f"/repos/{slug}/pulls/{number}/commits", what) if len(c["parents"]) < 2]
        found = _landings(api, slug, pull, what)
    standing = found.standing[0].id if found.standing else None
    unlanded: Literal["open", "closed"] = "open" if pull["state"] == "open" else "closed"
    return PullRequest(
        number=number,
        title=pull["title"],
        url=pull["html_url"],
        state="landed" if standing else "reverted" if found.landed else unlanded,
        landed_as=standing,
        landings=tuple(found.landed),
        reverts=tuple(found.reverts),
        commits=tuple(own),
        head=pull["head"]["sha"],
        base=pull["base"]["sha"],
    )


def _landings(api: Api, slug: str, pull: Any, what: str) -> Landings:
    """PyTorch's bot pushes a new commit and leaves the pull request closed and unmerged, so its events are read.

    A commit counts only on the branch that it landed on, because picks onto release branches carry the same trailer.
    """
    merged = [Logged(pull["merge_commit_sha"], "")] if pull["merged"] else []
    branch = pull["base"]["ref"] if merged else pull["base"]["repo"]["default_branch"]
    here = f"/repos/{pull['base']['repo']['full_name']}/".lower()
    events = api.items(f"/repos/{slug}/issues/{pull['number']}/events", what)
    ids = dict.fromkeys(event["commit_id"] for event in events if here in (event.get("commit_url") or "").lower())
    commits = []
    for commit in ids:
        with suppress(NotFound):  # it was force-pushed away since
            commits.append(Logged(commit, _commit(api, slug, commit)["commit"]["message"]))
    identity = Identity((), pull["number"], pull["html_url"].rpartition("/pull/")[0])
    return follow(commits, identity, merged, by_number=False, counts=lambda one: _contains(api, slug, one.id, branch))


def download_run_logs(url: str, destination: Path) -> Path:
    """The logs of an Actions run or job, as a zip. `destination` is the file to write, or a folder to put it in."""
    if not (match := _RUN_URL.fullmatch(url.strip())):
        raise BadInput("not the address of an Actions run; expected https://github.com/OWNER/NAME/actions/runs/ID")
    repository, run, attempt, job = match.groups()
    slug = repository_slug(repository)
    if destination.is_dir():
        destination /= f"job-{job}.zip" if job else f"run-{run}.zip"
    with Api() as api:
        if not job:
            path = f"/repos/{slug}/actions/runs/{run}" + (f"/attempts/{attempt}" if attempt else "")
            return api.download(f"{path}/logs", f"the log of run {run} of {slug}", destination)
        with tempfile.TemporaryDirectory() as folder:
            what = f"the log of job {job} of {slug}"
            log = api.download(f"/repos/{slug}/actions/jobs/{job}/logs", what, Path(folder) / f"job-{job}.txt")
            destination.parent.mkdir(parents=True, exist_ok=True)
            with zipfile.ZipFile(destination, "w") as archive:
                archive.write(log, log.name)
    return destination


def successful_runs(repository: str, workflow: str, branch: str) -> Iterator[WorkflowRun]:
    return branch_runs(repository, workflow, branch, status="success")


def branch_runs(repository: str, workflow: str, branch: str, **only: str) -> Iterator[WorkflowRun]:
    """Newest first. `workflow` is its file's name. A pull request from a fork's branch of that name does not count.

    GitHub's filtered list can be stale, so it is read only for runs that are older than the recent ones.
    """
    slug, seen = repository_slug(repository), set()
    listing = f"/repos/{slug}/actions/workflows/{quote(workflow, safe='')}/runs", f"workflow {workflow} of {slug}"
    for query in ({}, {"branch": branch, **only}):
        with Api() as api:
            for run in islice(api.items(*listing, "workflow_runs", **query), RECENT_RUNS):
                good = run["head_branch"] == branch and only.get("status") in (None, run["conclusion"])
                if good and run["id"] not in seen and not run["event"].startswith("pull_request"):
                    yield WorkflowRun(run["id"], run["html_url"], run["head_sha"])
                seen.add(run["id"])
        if len(seen) < RECENT_RUNS:
            return


def last_successful_run(repository: str, workflow: str, branch: str) -> WorkflowRun | None:
    return next(successful_runs(repository, workflow, branch), None)


def run_with_newest_artifact(repository: str, workflow: str, branch: str, name: str) -> WorkflowRun | None:
    """Failed runs count too. Runs overlap, so of the last few that have the artifact, the latest upload wins."""
    runs = branch_runs(repository, workflow, branch)
    uploads = ((time, run) for run in runs if (time := upload_time(repository, run.id, name)))
    newest = max(islice(uploads, _OVERLAPPING_RUNS), key=lambda upload: upload[0], default=None)
    return newest[1] if newest else None


def upload_time(repository: str, run_id: int, name: str) -> str | None:
    """None if the run has no such artifact, or it has expired."""
    with Api() as api:
        artifacts = _artifacts(api, repository_slug(repository), run_id, name)
        return max((artifact["created_at"] for artifact in artifacts if not artifact["expired"]), default=None)


def download_artifact(repository: str, run_id: int, name: str, destination: Path) -> Path:
    """Writes the artifact's zip to `destination`."""
    slug = repository_slug(repository)
    with Api() as api:
        for artifact in _artifacts(api, slug, run_id, name):
            what = f"artifact '{name}' of run {run_id} of {slug}"
            return api.download(f"/repos/{slug}/actions/artifacts/{artifact['id']}/zip", what, destination)
    raise NotFound(f"run {run_id} of {slug} has no artifact '{name}'")


def _artifacts(api: Api, slug: str, run_id: int, name: str) -> Iterator[Any]:
    path = f"/repos/{slug}/actions/runs/{run_id}/artifacts"
    return api.items(path, f"run {run_id} of {slug}", "artifacts", name=name)


def repository_slug(repository: str) -> str:
    if _SLUG.fullmatch(repository):
        return repository
    address = Address.of(repository)
    if not address.on_github or not _SLUG.fullmatch(slug := f"{address.owner}/{address.name}"):
        shown = "/".join(filter(None, (address.host, address.owner, address.name)))
        raise BadInput(
            f"{shown} is not a GitHub repository; for another server set GITHUB_SERVER_URL and GITHUB_API_URL"
        )
    return slug


def _commit(api: Api, slug: str, ref: str) -> Any:
    return api.json(f"/repos/{slug}/commits/{quote(ref, safe='')}", f"'{ref}' of {slug}", per_page=1)


def _comparison(slug: str, base: str, head: str) -> tuple[str, str]:
    return f"/repos/{slug}/compare/{quote(base, safe='')}...{quote(head, safe='')}", f"{base}...{head} of {slug}"


def _contains(api: Api, slug: str, commit: str, ref: str) -> bool:
    """`ref...commit` is empty when the answer is yes. The other way round, GitHub diffs all that came since."""
    with suppress(NotFound):
        return api.json(*_comparison(slug, ref, commit), per_page=1)["status"] in ("behind", "identical")
    return api.json(*_comparison(slug, commit, ref), per_page=1)["status"] in ("ahead", "identical")
