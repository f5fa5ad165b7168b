"""The headers and the hipify of a torch wheel, for projects that compile against torch without a ROCm build of it."""

from pipeline.executors.base import Step
from pipeline.recipes.base import Recipe
from pipeline.recipes.job import Job


class TorchHeaders(Recipe):
    compiles = False
    translator = ("/torch/utils/hipify/**",)

    def hipify(self, job: Job) -> list[Step]:
        if job.cell.backend != "rocm":
            return []
        return [job.shared_step("hipify", job.cell.toolchain.python, "${scripts}/hipify.py", "headers", "${src}")]
