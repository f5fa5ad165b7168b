"""Puts the files of each suite into the run, from the very tree that is compiled, so another machine can test it."""

from functools import partial

from pipeline.stages.base import Stage, StageResult, Task
from pipeline.suites.skips import skips_of_tree


class SuiteSources(Stage):
    name, phase, uses_toolchain = "suite-sources", "prepare", False

    def run(self, task: Task) -> StageResult:
        context, work, result = task.context, task.work, StageResult()
        for name, suite in work.cell.suites.items():
            if work.testing and suite.component == task.name:
                tree = result.test_sources[name] = context.subset(task.tree, suite.files)
                skips_of_tree(work.cell, name, suite, partial(context.trees.read, tree))  # validates the skip lists
                context.export_tree(tree, work.testing.run.source_archive(tree))
        return result
