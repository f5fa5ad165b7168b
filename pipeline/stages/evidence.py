"""Records the facts that explain missing symbols, since a merge has no source tree and no build tree."""

import posixpath

from pipeline.record.folder import EVIDENCE, write_json
from pipeline.stages.base import Stage, StageResult, Task


class GatherEvidence(Stage):
    name, phase, runs_after_failure = "evidence", "build", True

    def inputs(self, task: Task) -> object:
        return ()

    def run(self, task: Task) -> StageResult:
        from pipeline.diagnose.why.evidence import add_symbols, gather_build

        job, findings, (name, inside) = task.job, task.done.findings, task.recipe.build_folder
        source, build = job.folders["src"].path, task.recipe.build_path(job)
        seen_source = task.executor.locate("src", job.folders["src"])
        seen_build = posixpath.join(task.executor.locate(name, job.folders[name]), inside).rstrip("/")
        evidence = gather_build(source, build, seen_source, seen_build, job.cell.targets)
        if any(finding.kind == "link" for finding in findings):
            add_symbols(evidence, findings, source, build, task.work.diffs[task.name])
        write_json(task.folder / EVIDENCE, evidence)
        return StageResult()
