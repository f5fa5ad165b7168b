"""Makes a hipified tree again when its objects turn out to be damaged."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from pipeline.executors.base import Executor
from pipeline.recipes import recipe_of
from pipeline.recipes.job import Job
from pipeline.runtime.context import Context
from pipeline.runtime.steps import CellOutput, run_steps


@dataclass(frozen=True)
class Rehipify:
    """It works in folders of its own, since whoever met the damage may hold the lock of any other."""

    context: Context
    executor: Executor
    job: Job
    source: str
    needs: Mapping[str, str]  # their trees
    result: str
    _busy: set[int] = field(default_factory=set)  # threads; damage that cannot be mended would lead back here

    def __call__(self) -> None:
        if (thread := threading.get_ident()) in self._busy or self.context.trees.has(self.result):
            return
        self._busy.add(thread)
        try:
            self._translate()
        finally:
            self._busy.remove(thread)

    def _translate(self) -> None:
        trees = self.context.trees
        self.context.notify(f"the hipified tree of {self.job.name} was damaged; making it again")
        with trees.objects.scratch() as root:
            job = replace(self.job, root=root / "work", needs={need: root / "needs" / need for need in self.needs})
            job.make_folders()
            for need, tree in self.needs.items():
                trees.checkout(tree, job.needs[need])
            trees.checkout(self.source, job.folders["src"].path)
            with self.executor.session():
                done = run_steps(self.executor, recipe_of(job.component).hipify(job), CellOutput(root), job.name)
            if done.ok:
                trees.snapshot(job.folders["src"].path)
