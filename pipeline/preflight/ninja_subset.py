"""Runs chosen edges of a build, through a Ninja file that holds only those."""

import time
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from pipeline.executors.base import Step
from pipeline.inventory.ninja import Edge, NinjaGraph, escaped
from pipeline.runtime.steps import StepResults, run_steps
from pipeline.stages.base import Task
from pipeline.stages.workspace import as_run

STATE = ".preflight"
_OF_SETUPTOOLS = ("compile", "link")  # rules of scripts/extension_graph.py, whose commands run in the source folder
_RULES = f"""builddir = {STATE}
rule plain
  command = $line
rule with_file
  command = $line
  rspfile = $file
  rspfile_content = $content
"""


class StepRunner:
    def __init__(self, task: Task, graph: NinjaGraph) -> None:
        self.task, self.job, self._graph = task, task.job, graph

    def steps(self, steps: Sequence[Step]) -> StepResults:
        """Each log holds only the last attempt, so that no finding comes from an earlier one."""
        for step in steps:
            (self.task.folder / "logs" / f"{step.name}.log").unlink(missing_ok=True)
        # Unlike `Task.run_steps`, this keeps the parsed graph, since none of these steps configures.
        return run_steps(
            self.task.executor, [as_run(self.task, s) for s in steps], self.task.work.output, self.job.name
        )

    def edges(self, name: str, edges: Sequence[Edge], seconds: float, *words: str) -> StepResults:
        """Ninja starts them in this order, as far as they do not wait for each other."""
        if not edges:
            return StepResults()
        graph, chosen = self._graph, set(edges)
        lines = [_RULES, *(line for edge in edges for line in _statement(graph, edge, chosen))]
        (graph.folder / STATE).mkdir(exist_ok=True)
        (graph.folder / STATE / "part.ninja").write_text("\n".join(lines) + "\n", "utf-8")
        return self._ninja(name, seconds, "-f", f"{STATE}/part.ninja", *words)

    def generate(self, edges: Sequence[Edge], deadline: float) -> StepResults:
        done = self.edges("generate", edges, deadline - time.monotonic())
        if not done.ok and not ran_out(done):  # a command may need more than it names, so let the real build decide
            outputs = [edge.output for edge in edges if edge.generates]
            done = self._ninja("generate", deadline - time.monotonic(), *outputs)
        return done

    def _ninja(self, name: str, seconds: float, *words: str) -> StepResults:
        step = self.task.recipe.command(self.job, name, "ninja", "-C", self._graph.seen, "-j", "${jobs}", *words)
        return self.steps([replace(step, timeout=min(step.timeout, max(seconds, 0.01)))])


def ran_out(done: StepResults) -> bool:
    return any(finding.rule == "time-limit" for finding in done.findings)


def made(graph: NinjaGraph) -> set[Edge]:
    return set(graph.makers([*graph.finished(), *graph.finished(STATE)]))


def _statement(graph: NinjaGraph, edge: Edge, chosen: Collection[Edge]) -> Iterator[str]:
    # A file that no chosen edge makes is there already, or else it is missing for the real build too.
    inputs = [path for path in edge.inputs if (maker := graph.producer(path)) is None or maker.is_object]
    inputs += [maker.output for maker in graph.makers(edge.inputs) if maker in chosen]
    after = [maker.output for maker in graph.makers(edge.after, ordering=True) if maker in chosen]
    rule = "with_file" if edge.value("rspfile") else "plain"
    yield f"build {escaped(edge.outputs)}: {rule} {escaped(inputs)} || {escaped(after)}"
    names = {"line": "command", "file": "rspfile", "content": "rspfile_content", "description": "description"}
    if edge.value("deps") == "msvc":  # Ninja then keeps the list of headers out of the log
        names |= {"deps": "deps", "msvc_deps_prefix": "msvc_deps_prefix"}
    for name, original in names.items():
        if text := edge.value(original):
            if name == "line" and edge.rule in _OF_SETUPTOOLS:
                text = f"{'cmd /c ' * graph.windows}cd .. && {text}"
            yield f"  {name} = " + text.replace("$", "$$").replace("\n", " ")
