"""What `compare` takes: a run, one cell of a run, or bare reports from any CI."""

from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.record.comparison import Comparison
from pipeline.record.folder import RunFolder
from pipeline.record.run import CellRecord, Run
from pipeline.suites.comparing import ComparisonBuilder, Side, cell_side, compare_runs
from pipeline.suites.reports import read_reports, report_sides
from pipeline.suites.results import merged
from pipeline.text import suggestion


@dataclass
class _OpenRun:
    folder: RunFolder
    run: Run
    cell: CellRecord | None

    def one_cell(self) -> CellRecord:
        if not self.cell and len(self.run.cells) != 1:
            cells = ", ".join(cell.id for cell in self.run.cells)
            raise BadInput(f"the other side is one cell, so name one here too, as RUN#CELL: {cells}", self.folder.path)
        return self.cell or self.run.cells[0]


def compare(before: str, after: str) -> Comparison:
    old, new = _open(before), _open(after)
    if isinstance(old, _OpenRun) and isinstance(new, _OpenRun) and not (old.cell or new.cell):
        return compare_runs(old.folder, old.run, new.folder, new.run)
    transitions = ComparisonBuilder()
    if isinstance(old, Path) and isinstance(new, Path):
        was, now, unchanged = report_sides(old, new)
        transitions.add_unchanged(unchanged)
    else:
        flat = isinstance(old, Path) or isinstance(new, Path)
        was, now = _side(old, flat), _side(new, flat)
    transitions.add_sides(was, now, new.one_cell().id if isinstance(new, _OpenRun) else None)
    return transitions.comparison()


def _open(text: str) -> _OpenRun | Path:
    path, cell_id = Path(text), None
    if not path.exists() and "#" in text:
        place, _, cell_id = text.rpartition("#")
        path = Path(place)
    if not path.exists():
        raise BadInput("no such run, report or folder", path)
    if cell_id is None and path.name != "run.json" and not (path / "run.json").is_file():
        return path
    folder = RunFolder.at(path)
    run = folder.read()
    cell = next((cell for cell in run.cells if cell_id and cell.id.lower() == cell_id.strip().lower()), None)
    if cell_id is not None and not cell:
        raise BadInput(f"the run has no cell '{cell_id}'{suggestion(cell_id, (c.id for c in run.cells))}", path)
    return _OpenRun(folder, run, cell)


def _side(opened: _OpenRun | Path, flat: bool) -> Side:
    """Beside bare reports, which know no suites, a cell's suites become one."""
    if isinstance(opened, Path):
        return Side({None: read_reports(opened)})
    side = cell_side(opened.folder, opened.run, opened.one_cell())
    if not flat:
        return side
    why = next(iter(side.unfinished.values()), side.otherwise)
    return Side({None: merged(side.suites.values())}, {None: why} if why else {})


def read_tests(path: Path) -> list[str]:
    """The ids in a run, a report or a folder of reports."""
    opened = _open(str(path))
    if isinstance(opened, Path):
        return list(read_reports(opened).tests)
    sides = (
        cell_side(opened.folder, opened.run, cell) for cell in ([opened.cell] if opened.cell else opened.run.cells)
    )
    return list({test: None for side in sides for results in side.suites.values() for test in results.tests})
