"""A wheel that exists already, for others to build against. It is checked like one that was built here."""

from pipeline.config.matrix import wheel_project
from pipeline.plan.expand import needed_by
from pipeline.recipes.job import Job
from pipeline.recipes.python_project import PythonProject


class Wheel(PythonProject):
    builds_in_source = False
    makes_device_code = False  # AMD's own wheels keep theirs in other packages
    source_is_artifact = True

    def uses_torch(self, job: Job) -> bool:
        """Whether the wheel is torch or depends on it."""
        needs = (job.cell.components[name] for name in needed_by(job.cell, [job.name]))
        return any(need.recipe == "pytorch" or wheel_project(need.source) == "torch" for need in needs)
