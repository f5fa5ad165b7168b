"""Finds GPUs on Windows, where ROCm's pip packages put hipInfo only inside the test environment."""

from pathlib import Path

from pipeline.errors import MachineError
from pipeline.executors.base import Executor
from pipeline.executors.gpus import Gpu, parse_hipinfo
from pipeline.recipes.base import TestSetup
from pipeline.runtime.steps import CellOutput, run_steps
from pipeline.store.entries import empty_folder


def gpus_in_environment(executor: Executor, setup: TestSetup, logs: Path) -> list[Gpu]:
    """Makes the environment, which the suites then reuse. hipInfo fails on a machine with no GPU."""
    assert setup.gpu_query, "the environment has no hipInfo"
    done = run_steps(executor, setup.steps, CellOutput(empty_folder(logs)), ".")
    if not done.ok:
        cause = done.findings[0].message
        raise MachineError(f"The test environment, whose hipInfo finds the GPUs, could not be made: {cause}")
    log = logs / "hipinfo.log"
    outcome = executor.run(setup.gpu_query, log)
    if outcome.timed_out:
        raise MachineError("hipInfo gave no answer. The GPU's driver may be stuck.")
    return parse_hipinfo(log.read_text("utf-8", "replace")) if outcome.ok else []
