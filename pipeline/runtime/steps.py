"""Runs a component's steps in order, and says what went wrong with the one that fails."""

import shutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pipeline.executors.base import Executor, Folder, Outcome, Step, expand, placeholders
from pipeline.record.findings import Finding, finding_id
from pipeline.record.run import StageRecord
from pipeline.redaction import without_credentials
from pipeline.runtime.offline import blame_missing_network

_DISK_FULL_BELOW = 4 * 2**20  # free bytes; above zero, since tools delete their unfinished output


@dataclass(frozen=True)
class CellOutput:
    """Where one cell's logs and progress go."""

    folder: Path  # the cell's, in the run
    announce: Callable[[str], None] = lambda text: None
    rule_files: Sequence[Path] = ()


@dataclass
class StepResults:
    stages: list[StageRecord] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return all(stage.status == "passed" for stage in self.stages)


def command_of(executor: Executor, step: Step) -> list[str]:
    values = placeholders(executor, step)
    return [without_credentials(expand(word, values)) for word in step.argv]


def run_steps(executor: Executor, steps: Sequence[Step], output: CellOutput, component: str) -> StepResults:
    """Consecutive steps of one name are one stage, with one log."""
    done = StepResults()
    for step in steps:
        if not done.stages or done.stages[-1].name != step.name:
            done.stages.append(StageRecord(name=step.name, log=f"{component}/logs/{step.name}.log"))
            output.announce(f"{step.name} {component}")
        stage = done.stages[-1]
        log = output.folder / str(stage.log)
        log.parent.mkdir(parents=True, exist_ok=True)
        stage.commands.append(command_of(executor, step))
        outcome = executor.run(step, log)
        stage.seconds = round(stage.seconds + outcome.seconds, 3)
        if not outcome.ok:
            stage.status = "failed"
            done.findings = _why(step, outcome, output, str(stage.log))
            break
    return done


def full_disk(folders: Iterable[Folder]) -> str | None:
    for folder in folders:
        if folder.writable and folder.path.exists() and shutil.disk_usage(folder.path).free < _DISK_FULL_BELOW:
            return f"No space left on the disk of {folder.path}; make room, or run 'rocm-pipeline clean'"
    return None


def _why(step: Step, outcome: Outcome, output: CellOutput, log: str) -> list[Finding]:
    from pipeline.diagnose.logs import diagnose_log

    if outcome.timed_out:
        rule, message = "time-limit", f"'{step.name}' was stopped at its time limit of {step.timeout:g} s"
    elif outcome.out_of_memory:
        rule, message = "out-of-memory", f"'{step.name}' ran out of memory; raise the component's 'memory_per_job'"
        message += " so that fewer jobs run at once, or the toolchain's 'limits'"
    elif outcome.out_of_processes:
        rule, message = "process-limit", f"'{step.name}' started too many processes; see the toolchain's 'limits'"
    elif full := full_disk(step.folders.values()):  # otherwise CMake, for example, would blame the compiler
        rule, message = "disk-full", f"'{step.name}' failed. {full}"
    elif (output.folder / log).stat().st_size:
        found = diagnose_log(output.folder / log, name=log, failed=True, rule_files=output.rule_files)
        blame_missing_network(step, found, output.folder / log)
        return found
    else:
        message = f"'{step.name}' ended with status {outcome.exit_code} and printed nothing"
        return [Finding(id=finding_id("unclassified", message), kind="unclassified", message=message, input=log)]
    identity = finding_id("infrastructure", rule, step.name)
    return [Finding(id=identity, kind="infrastructure", rule=rule, message=message, input=log)]
