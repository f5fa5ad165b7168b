"""Compiles, links and packages a configured project, and writes the inventory that preflight reads."""

from pipeline.executors.base import Step
from pipeline.recipes.compiler_cache import take_statistics
from pipeline.record.folder import INVENTORY
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.stages.host_files import host_files
from pipeline.stages.host_objects import run_after_host_objects


class Compile(Stage):
    name, phase = "compile", "build"

    def plan(self, task: Task) -> list[Step]:
        return task.recipe.build(task.job)

    def inputs(self, task: Task) -> object:
        return ()  # its steps decide whether a build tree is kept, so `Configure` lists them

    def run(self, task: Task) -> StageResult:
        from pipeline.inventory.collect import keep_inventory  # imported late: it loads the readers of binaries
        from pipeline.inventory.edited_first import edited_first

        earlier = task.work.earlier and task.work.earlier.component(task.work.cell.id, task.name) / INVENTORY
        first = edited_first(task.executor, task.job, task.graph, earlier) if earlier else []
        result = run_after_host_objects(task, first, self.plan(task))
        result.compiler_cache = take_statistics(task.job)
        if "storage_errors" in result.compiler_cache:
            task.work.notes.append(f"The compiler cache's remote storage failed while {task.name} was built.")
        if result.ok or any(stage.name == "build" and stage.status == "passed" for stage in result.stages):
            result.host_files = host_files(task)
            keep_inventory(task.executor, task.job, task.key, task.folder / INVENTORY, task.graph, result.host_files)
        return result
