"""One cell compiles the host objects that several have in common. The others wait, and then hit the compiler cache."""

import re
from dataclasses import replace
from functools import partial

from pipeline.executors.base import Step
from pipeline.stages.base import StageResult, Task
from pipeline.stages.workspace import run_in_workspace

_FILE, _TARGET = "host-objects.ninja", "rocm-pipeline-host-objects"


def run_after_host_objects(task: Task, edited: list[Step], steps: list[Step]) -> StageResult:
    """Runs `steps`, once this or another cell has compiled the host objects. `edited` go before either."""
    build = partial(run_in_workspace, task, edited + steps)
    if task.name in task.work.cell.shared or task.work.peers.get(task.name, 1) == 1:
        return build()
    mine: list[StageResult] = []

    def lead() -> None:
        # torch's extension builder cannot be asked for single objects, so the first cell builds all.
        mine.append(_host_objects(task, edited) if task.recipe.incremental else build())

    task.context.once(("host objects", task.work.equal_work(task.name)), lead)
    if mine and not (mine[0].ok and task.recipe.incremental):
        return mine[0]
    result = build()
    if first := mine and mine[0].stages:
        same = next(stage for stage in result.stages if stage.name == first[0].name)
        same.commands[:0] = first[0].commands
        same.seconds = round(same.seconds + first[0].seconds, 3)
    return result


def _host_objects(task: Task, edited: list[Step]) -> StageResult:
    from pipeline.inventory.device_commands import makes_device_code

    graph = task.graph
    outputs = [output for output, edge in graph.objects.items() if not makes_device_code(edge)] if graph else []
    if not (graph and outputs):
        return StageResult()
    names = " ".join(re.sub(r"[$ :]", r"$\g<0>", output) for output in outputs)
    (graph.folder / _FILE).write_text(f"include build.ninja\nbuild {_TARGET}: phony {names}\n", "utf-8")
    step = task.recipe.command(task.job, "build", "ninja", "-C", graph.seen, "-f", _FILE, "-j", "${jobs}", _TARGET)
    try:
        return run_in_workspace(task, [*edited, replace(step, jobs=task.work.jobs(task.name, for_peers=True))])
    finally:
        (graph.folder / _FILE).unlink(missing_ok=True)
