"""What a release needs of its builds and suites."""

from collections.abc import Iterator, Sequence
from datetime import date

from pipeline.config.matrix import Matrix
from pipeline.config.suites import Requirement
from pipeline.plan.cells import Cell
from pipeline.record.run import Run
from pipeline.record.suites import SuiteRecord
from pipeline.suites.results import by_suite, missing_part
from pipeline.suites.verdicts import judge_shards
from pipeline.text import counted


def required(matrix: Matrix, cell: Cell, name: str) -> bool:
    """Whether the suite's `required`, or the release policy, says that it must run on this cell."""
    return (cell.required and cell.suites[name].required) or bool(_requirements(matrix, cell, name))


def release_gaps(matrix: Matrix, cells: Sequence[Cell], run: Run, today: date) -> list[str]:
    """What the run still lacks, a sentence each. `cells` are all of the matrix's, whichever of them the run has."""
    recorded = {cell.id: cell.suites for cell in run.cells}
    gaps = []
    for cell in cells:
        suites = by_suite(judge_shards(recorded.get(cell.id, [])))
        for name in cell.suites:
            if required(matrix, cell, name):
                gpus = max((rule.gpus for rule in _requirements(matrix, cell, name)), default=0)
                gaps += [f"{cell.id}: suite {name} {gap}" for gap in _gaps(suites.get(name, []), gpus, today)]
    return gaps + [
        f"the release policy requires suite {name}, but none of the cells that it selects has that suite"
        for rule in matrix.release.require
        for name in rule.suites
        if not any(name in cell.suites and cell.matches(rule.when) for cell in cells)
    ]


def unbuilt(run: Run, cells: Sequence[Cell]) -> Iterator[str]:
    """What the run lacks of the required cells, which may have no suite to show it."""
    records = {(cell.id, part.name): part for cell in run.cells for part in cell.components}
    for cell in (cell for cell in cells if cell.required):
        for name in cell.components:
            if (part := records.get((cell.id, name))) is None:
                yield f"{cell.id}: {name} is not in this run; merge the runs of all cells with `report`"
            elif part.status != "passed":
                yield f"{cell.id}: {name} was not built: {part.reason}"


def _requirements(matrix: Matrix, cell: Cell, name: str) -> list[Requirement]:
    return [rule for rule in matrix.release.require if name in rule.suites and cell.matches(rule.when)]


def _gaps(shards: Sequence[SuiteRecord], gpus: int, today: date) -> Iterator[str]:
    if failed := next((shard for shard in shards if shard.status == "failed"), None):
        yield f"failed: {failed.reason}"
    elif why := missing_part(shards):
        yield f"has not run in full: {why}" if shards else "has not run"
    elif (had := min(len(shard.gpus) for shard in shards)) < gpus:
        yield f"ran with {counted(had, 'GPU')}, and a release needs {gpus}"
    for excused in (excused for shard in shards for excused in shard.excused):
        if excused.until and excused.until < today:
            yield f"has a failure whose waiver ended on {excused.until}: {excused.test}"


def unchecked_promises(cells: Sequence[Cell], run: Run) -> Iterator[str]:
    """Lists the promises that no cell could check. They may be misspelt, so they do not count as kept."""
    answers = [((check.component, check.patch, check.promise), check) for check in run.promises]
    checked = {promise for promise, check in answers if check.state != "not-checkable"}
    details = {promise: check.detail for promise, check in reversed(answers)}
    promised = dict.fromkeys(
        (name, patch.name, promise)
        for cell in cells
        for name, component in cell.components.items()
        for patch in component.patches
        if patch.promises
        for promise in (*patch.promises.tests, *patch.promises.symbols)
    )
    for promise in (promise for promise in promised if promise not in checked):
        why = details.get(promise, "no cell of the run is one that it is promised for")
        yield f"patch {promise[1]} promises {promise[2]}, which no cell could check: {why}"
