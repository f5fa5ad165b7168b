"""Asks the compiler for the headers of a torch extension's objects. torch's builder lists none for a HIP source."""

import re
import shlex
import tempfile
from pathlib import Path

from pipeline.executors.base import Executor
from pipeline.inventory.ninja import Edge, NinjaGraph
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job

_FOLDER = ".headers"
_OUTPUT = re.compile(r"""(?<!\S)(?:-(?:o|MF|MT|MQ) +(?:'[^']*'|"[^"]*"|\\.|\S)+|-MM?D|-MP|-c)(?!\S)""")
_PATH = re.compile(r"(?:\\[ #]|\S)+")


def setuptools_headers(executor: Executor, job: Job, graph: NinjaGraph) -> dict[str, list[str]]:
    """The headers by object. An object is left out if its compiler cannot list them, as MSVC cannot."""
    edges = [edge for edge in graph.objects.values() if edge.rule == "compile"]
    if not edges or graph.windows:
        return {}
    folder = graph.folder / _FOLDER
    folder.mkdir(exist_ok=True)
    lists = {edge: f"{graph.seen}/{_FOLDER}/{number}.d" for number, edge in enumerate(edges)}
    lines = ["rule list\n  command = $line", *(_statement(edge, file) for edge, file in lists.items())]
    (folder / "build.ninja").write_text("\n".join(lines) + "\n", "utf-8")
    argv = ("ninja", "-C", f"{graph.seen}/{_FOLDER}", "-j", "${jobs}", "-k", "0")
    with tempfile.TemporaryDirectory() as scratch:
        executor.run(recipe_of(job.component).command(job, "inventory", *argv), Path(scratch, "log"))
    files = {edge: folder / Path(file).name for edge, file in lists.items()}
    return {edge.output: _paths(graph, file) for edge, file in files.items() if file.is_file()}


def _statement(edge: Edge, file: str) -> str:
    """The command runs in the source folder, as setuptools does. The list appears only if it is whole."""
    draft, whole = shlex.quote(f"{file}.part"), shlex.quote(file)
    line = f"rm -f {whole} && cd ../.. && {_OUTPUT.sub('', edge.command)} -M -o {draft} && mv {draft} {whole}"
    return f"build always-{Path(file).name}: list\n  line = {line.replace('$', '$$')}"


def _paths(graph: NinjaGraph, file: Path) -> list[str]:
    words = _PATH.findall(file.read_text("utf-8", "replace").replace("\\\n", " "))
    paths = (re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words if not word.endswith(":"))
    return [graph.path(path if path.startswith("/") else f"{graph.seen}/../{path}") for path in paths]
