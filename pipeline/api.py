"""The Python API. docs/api.md describes it; every other module is internal."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from os import PathLike, fspath
from pathlib import Path
from typing import Literal, NamedTuple

from pipeline.config import load
from pipeline.config.matrix import Matrix
from pipeline.errors import BadInput, Exit, MachineError, PipelineError
from pipeline.plan.cells import Cell
from pipeline.plan.expand import plan_cells, select
from pipeline.record.audit import FileAudit
from pipeline.record.comparison import Comparison
from pipeline.record.findings import Finding
from pipeline.record.folder import RunFolder
from pipeline.record.run import Run

__all__ = [
    "Audit",
    "BadInput",
    "Build",
    "Cell",
    "Comparison",
    "Exit",
    "FileAudit",
    "Finding",
    "MachineError",
    "Matrix",
    "PipelineError",
    "Run",
    "audit",
    "build",
    "compare",
    "diagnose",
    "load_matrix",
    "plan",
    "read_run",
]

StrPath = str | PathLike[str]


class Build(NamedTuple):
    run: Run
    folder: Path
    status: Exit


class Audit(NamedTuple):
    files: list[FileAudit]
    findings: list[Finding]


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
        raise BadInput(str(error.strerror), error.filename) from error


def load_matrix(matrix: StrPath = "default") -> Matrix:
    """Reads and validates a matrix file, or a shipped matrix by its name."""
    return load.load_matrix(load.find_matrix(fspath(matrix)))


def plan(matrix: Matrix, *, cells: Sequence[str] = (), components: Sequence[str] = ()) -> list[Cell]:
    """Lists the cells that `build` would take. It uses neither the network nor the engine."""
    return select(plan_cells(matrix), _words(cells), _words(components))


def build(
    matrix: Matrix,
    *,
    out: StrPath | None = None,
    cells: Sequence[str] = (),
    components: Sequence[str] = (),
    baseline: StrPath | None = None,
    test: bool = True,
    executor: Literal["docker", "host"] | None = None,
    jobs: int | None = None,
) -> Build:
    """Builds and tests, with progress on standard error. A build that fails is a result, not an exception."""
    from pipeline.run import build as command
    from pipeline.run.watching import watching
    from pipeline.runtime.context import Context

    if executor not in (None, "docker", "host"):
        raise BadInput(f"the executor is 'docker' or 'host', not {executor!r}")
    if jobs is not None and jobs < 1:
        raise BadInput(f"jobs must be 1 or more, not {jobs}")
    request = command.BuildRequest(
        matrix=matrix,
        cells=_words(cells),
        components=_words(components),
        baseline=command.named_baseline(None if baseline is None else fspath(baseline), matrix),
        out=None if out is None else Path(out),
        test=test,
    )
    context = Context(executor=executor, cores=jobs)
    with watching(context, [cell.id for cell in request.selected()]) as progress:
        finished = command.build(context, request, progress)
    return Build(finished.run, finished.folder.path, finished.status)


def read_run(run: StrPath) -> Run:
    """Reads the record of a run, named by its folder or its `run.json`."""
    return RunFolder.at(Path(run)).read()


@_reading()
def compare(before: StrPath, after: StrPath) -> Comparison:
    """Lists the test transitions between two runs, JUnit files, or folders of them."""
    from pipeline.suites import sides

    return sides.compare(fspath(before), fspath(after))


@_reading()
def diagnose(
    *logs: StrPath,
    source: StrPath | None = None,
    build: StrPath | None = None,
    rules: StrPath | Sequence[StrPath] = (),
    failed: bool = False,
) -> list[Finding]:
    """Finds the root causes in log files, folders or archives. With `source`, missing symbols are explained."""
    from pipeline.diagnose.inputs import open_logs
    from pipeline.diagnose.logs import diagnose_logs, in_order
    from pipeline.diagnose.rulebook import load_rules
    from pipeline.diagnose.source_tree import check_trees, with_sources

    if not logs:
        raise BadInput("no log was given")
    trees = [None if tree is None else Path(tree) for tree in (source, build)]
    check_trees(*trees)
    in_force = load_rules(_paths(rules))
    names = dict.fromkeys(fspath(log) for log in logs)
    found = (diagnose_logs(open_logs(Path(log), log), log, in_force, failed=failed) for log in names)
    return with_sources(in_order(finding for findings in found for finding in findings), *trees)


@_reading()
def audit(
    *files: StrPath,
    provided_by: StrPath | Sequence[StrPath] = (),
    targets: Sequence[str] = (),
    kernels: Sequence[str] = (),
    expect: Sequence[str] = (),
    preloads: Sequence[str] = (),
) -> Audit:
    """Lists the targets, kernels and unresolved symbols of wheels, libraries and objects, and what is wrong."""
    from pipeline.binaries.request import audit_files

    if not files:
        raise BadInput("no file was given")
    audits, findings = audit_files(
        _paths(files),
        provided_by=_paths(provided_by),
        targets=_words(targets),
        kernels=_words(kernels),
        expect=_words(expect),
        preloads=_words(preloads),
    )
    return Audit(audits, findings)


def _paths(given: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(given)] if isinstance(given, str | PathLike) else list(map(Path, given))


def _words(given: Sequence[str]) -> Sequence[str]:
    """A lone string is one word, not a sequence of letters."""
    return [given] if isinstance(given, str) else given
