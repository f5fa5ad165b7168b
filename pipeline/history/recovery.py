"""The workflow runs that a branch's history lost. When two gates overlap, each uploads a history without the other."""

import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.history.database import reading
from pipeline.history.entries import workflow_run_name
from pipeline.sources.github import branch_runs, download_artifact, upload_time

RUNS_CHECKED = 50  # far fewer than build.yml keeps, so that a pruned run never comes back


def lost_runs(path: Path, repository: str, workflow: str, branch: str, name: str) -> Iterator[int]:
    """The ids of recent runs that uploaded a history of their own, and are missing from this one."""
    with reading(path) as db:
        stored = {run for (run,) in db.execute("SELECT name FROM runs")}
    for run in islice(branch_runs(repository, workflow, branch), RUNS_CHECKED):
        if workflow_run_name(run.id) not in stored and upload_time(repository, run.id, f"{name}.history"):
            yield run.id


def download_record(repository: str, run_id: int, name: str, folder: Path) -> Path:
    """Returns the packed run."""
    download = download_artifact(repository, run_id, f"{name}.record", folder / "artifact.zip")
    try:
        with zipfile.ZipFile(download) as zipped:
            return Path(zipped.extract("record.tar", folder))
    except (zipfile.BadZipFile, KeyError) as error:
        raise BadInput(f"the artifact '{name}.record' of run {run_id} lacks record.tar") from error
