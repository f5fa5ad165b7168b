"""`report`: the verdict on the whole matrix, from whichever of its runs are at hand."""

import os
from collections.abc import Sequence
from pathlib import Path

from pipeline.config.load import load_matrix
from pipeline.record.folder import RunFolder
from pipeline.run.conclude import Finished, conclude
from pipeline.run.folders import new_run_folder
from pipeline.run.merge import merge, open_runs


def find_runs(paths: Sequence[Path]) -> list[RunFolder]:
    """Finds the runs. A folder that is not a run stands for those directly inside it, such as downloaded artifacts."""
    records = [
        record
        for path in paths
        for record in ([] if (path / "run.json").exists() else sorted(path.glob("*/run.json"))) or [path]
    ]
    return list(dict.fromkeys(map(RunFolder.at, records)))


def report(folders: Sequence[RunFolder], out: Path | None, *, gate: bool, history: Path | None = None) -> Finished:
    runs = open_runs(folders)
    folder, run = runs[0]
    matrix = load_matrix(folder.matrix, check_paths=False)
    elsewhere = out.resolve() != folder.path if out else not os.access(folder.path, os.W_OK)
    if len(folders) > 1 or run.unselected or elsewhere:
        folder = new_run_folder(out, matrix.name, folders)
        run = merge(runs, matrix, folder)
    return conclude(folder, run, matrix, gate=gate, history=history)
