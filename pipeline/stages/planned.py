"""A cell's record before anything has run. Results only replace its parts, so nothing planned can go missing."""

from pipeline.config.matrix import Matrix
from pipeline.plan.cells import Cell
from pipeline.record.run import CellRecord, ComponentRecord
from pipeline.record.suites import SuiteRecord
from pipeline.redaction import without_credentials
from pipeline.suites.policy import required


def planned_cell(matrix: Matrix, cell: Cell, reason: str, reason_code: str = "") -> CellRecord:
    components = [
        ComponentRecord(
            name=name,
            recipe=part.recipe,
            status="not-run",
            reason=reason,
            reason_code=reason_code,
            options={option: without_credentials(value) for option, value in part.options.items()},
        )
        for name, part in cell.components.items()
    ]
    suites = [
        SuiteRecord(
            name=name,
            component=suite.component,
            status="not-run",
            shard=shard,
            shards=suite.shards,
            required=cell.required and required(matrix, cell, name),
            reason=reason,
            reason_code=reason_code,
        )
        for name, suite in cell.suites.items()
        for shard in range(1, suite.shards + 1)
    ]
    return CellRecord(
        id=cell.id,
        axes=dict(cell.axes),
        targets=list(cell.targets),
        label=cell.label,
        required=cell.required,
        components=components,
        suites=suites,
    )
