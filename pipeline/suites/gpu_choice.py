"""Which of a machine's GPUs a suite gets. They are named by index, since GPUs of one model compare equal."""

from collections.abc import Sequence

from pipeline.config.suites import Gate, Suite
from pipeline.executors.gpus import Gpu
from pipeline.plan.cells import Cell
from pipeline.suites.gates import gpus_needed, visible_gpus


def usable_gpus(cell: Cell, suite: Suite, gpus: Sequence[Gpu]) -> list[int]:
    visible = visible_gpus(cell, suite, gpus)
    return [index for index, gpu in enumerate(gpus) if gpu in visible]


def gpus_taken(gate: Gate, usable: int) -> int:
    return min(usable, gpus_needed(gate)) if gate.limit_gpus else usable
