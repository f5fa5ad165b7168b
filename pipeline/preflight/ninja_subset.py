"""Runs chosen edges of a build, through a Ninja file that holds only those."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pipeline.executors.base import Executor, Step
from pipeline.inventory.ninja import Edge, NinjaGraph, escaped
from pipeline.recipes import recipe_of
from pipeline.recipes.compiler_cache import with_compiler_cache
from pipeline.recipes.job import Job
from pipeline.runtime.context import Context
from pipeline.runtime.steps import CellOutput, StepResults, run_steps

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
    def __init__(self, context: Context, executor: Executor, job: Job, output: CellOutput) -> None:
        self.store, self.executor, self.job = context.store, executor, job
        self._output = output
        self.folder = output.folder / job.name  # in the preflight's own folder

    def log(self, name: str) -> Path:
        return self.folder / "logs" / f"{name}.log"

    def steps(self, steps: Sequence[Step]) -> StepResults:
        """Each log holds only the last attempt, so that no finding comes from an earlier one."""
        for step in steps:
            self.log(step.name).unlink(missing_ok=True)
        cached = [with_compiler_cache(step, self.job, self.store.root, self.executor.identity) for step in steps]
        return run_steps(self.executor, cached, self._output, self.job.name)

    def ninja(self, name: str, graph: NinjaGraph, seconds: float, *words: str) -> StepResults:
        argv = ("ninja", "-C", graph.seen, "-j", "${jobs}", *words)
        step = recipe_of(self.job.component).command(self.job, name, *argv)
        return self.steps([replace(step, timeout=min(step.timeout, max(seconds, 0.01)))])

    def edges(self, name: str, graph: NinjaGraph, edges: Sequence[Edge], seconds: float, *words: str) -> StepResults:
        """Ninja starts them in this order, as far as they do not wait for each other."""
        if not edges:
            return StepResults()
        chosen = set(edges)
        lines = [_RULES, *(line for edge in edges for line in _statement(graph, edge, chosen))]
        (graph.folder / STATE).mkdir(exist_ok=True)
        (graph.folder / STATE / "part.ninja").write_text("\n".join(lines) + "\n", "utf-8")
        return self.ninja(name, graph, seconds, "-f", f"{STATE}/part.ninja", *words)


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
