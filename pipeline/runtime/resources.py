"""How many cells run side by side, and with how many compile jobs each."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from pipeline.config.matrix import Component
from pipeline.plan.cells import Cell

_CGROUP_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


@dataclass(frozen=True)
class Resources:
    cores: int
    memory: int  # bytes

    @classmethod
    def of_this_machine(cls, cores: int | None = None) -> "Resources":
        """A runner that is itself a container has less memory than its host reports."""
        limits = [text for file in _CGROUP_LIMITS if file.exists() and (text := file.read_text().strip()).isdigit()]
        usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        return cls(cores or usable, min([psutil.virtual_memory().total, *map(int, limits)]))

    def side_by_side(self, cells: Sequence[Cell]) -> int:
        hungriest = max((c.memory_per_job for cell in cells for c in cell.components.values()), default=1)
        return max(1, min(len(cells), self.cores, self.memory // hungriest))

    def jobs(self, component: Component, side_by_side: int) -> int:
        """One job more than the cell's share keeps the cores busy while a neighbour configures or links."""
        by_cores = min(self.cores, math.ceil(self.cores / side_by_side) + 1)
        return max(1, min(by_cores, self.memory // side_by_side // component.memory_per_job))
