"""Cells as the jobs of GitHub Actions: a stage of builds, and then rounds of tests."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import TypeVar

from pipeline.errors import BadInput
from pipeline.plan.cells import Cell, suites_in_order
from pipeline.plan.shared_builds import building_together

MAX_JOBS = 256  # GitHub's limit for one matrix
MAX_OUTPUT_BYTES = 10**6  # GitHub's limit for the outputs of one job, which it counts in UTF-16
ROUNDS = 3  # as many as .github/workflows/build.yml has
_HOSTED = {"linux": "ubuntu-latest", "windows": "windows-latest"}
Key = TypeVar("Key", bound=Hashable)
Item = TypeVar("Item")


@dataclass(frozen=True)
class ActionsJob:
    name: str
    runner: tuple[str, ...]
    commands: list[str]  # the arguments of each `build` or `test`, separated by spaces
    gives: str  # the end of its artifact's name
    takes: str = ""  # a glob on the `gives` of the earlier jobs of the same cells


@dataclass(frozen=True)
class _Task:
    name: str
    arguments: str


def plan_jobs(cells: Sequence[Cell], components: Sequence[str] = ()) -> dict[str, list[ActionsJob]]:
    """By stage: `build`, `test-1`, ... Every stage is there, and may be empty."""
    units = [((_runner(unit[0]), *map(_test_runner, unit)), unit) for unit in building_together(cells)]
    groups = [[cell for unit in batch for cell in unit] for _, batch in _batches(units)]
    stages = {"build": [_build_job(number, group, components) for number, group in enumerate(groups)]}
    tasks = [
        (turn, (number, _test_runner(cell)), task)
        for number, group in enumerate(groups)
        for cell in group
        if _test_runner(cell)
        for turn, task in _tasks(cell)
    ]
    for turn in range(1, ROUNDS + 1):
        batches = _batches((place, task) for its_turn, place, task in tasks if its_turn == turn)
        stages[f"test-{turn}"] = [
            ActionsJob(
                name=_title([task.name for task in batch]),
                runner=runner,
                commands=[task.arguments for task in batch],
                gives=f"{number}.{turn}.{index}",
                takes=f"{number}.[0-{turn - 1}].*",
            )
            for index, ((number, runner), batch) in enumerate(batches)
        ]
    return stages


def job_outputs(stages: Mapping[str, Sequence[ActionsJob]]) -> dict[str, str]:
    outputs = {stage: json.dumps([asdict(job) for job in jobs]) for stage, jobs in stages.items()}
    if 2 * sum(map(len, outputs.values())) > MAX_OUTPUT_BYTES:
        raise BadInput("the list of jobs is past GitHub's limit of 1 MB; use fewer shards, or split the matrix in two")
    return outputs


def _runner(cell: Cell) -> tuple[str, ...]:
    return cell.runner or (_HOSTED[cell.toolchain.builds_on],)


def _test_runner(cell: Cell) -> tuple[str, ...]:
    """Returns the test jobs' runner labels, or nothing if the tests can run in the build job."""
    apart = any(cell.test_runner or cell.shared or suite.shards > 1 for suite in cell.suites.values())
    return (cell.test_runner or _runner(cell)) if apart else ()


def _build_job(number: int, group: Sequence[Cell], components: Sequence[str]) -> ActionsJob:
    words = [f"--cell {cell.id}" for cell in group]
    words += [f"--component {name}" for name in components if any(name in cell.components for cell in group)]
    words += ["--no-test"] if any(map(_test_runner, group)) else []
    return ActionsJob(_title([cell.id for cell in group]), _runner(group[0]), [" ".join(words)], f"{number}.0.0")


def _tasks(cell: Cell) -> Iterable[tuple[int, _Task]]:
    """Each shard is a task. The other suites of a round are one, since they can share a download and an image."""
    whole: dict[int, list[str]] = defaultdict(list)
    for name, turn in _rounds(cell).items():
        if (shards := cell.suites[name].shards) == 1:
            whole[turn].append(name)
            continue
        for shard in (f"{number}/{shards}" for number in range(1, shards + 1)):
            yield turn, _Task(f"{cell.id} {name} {shard}", f"--cell {cell.id} --suite {name} --shard {shard}")
    for turn, names in whole.items():
        yield turn, _Task(f"{cell.id} {_title(names)}", " --suite ".join([f"--cell {cell.id}", *names]))


def _rounds(cell: Cell) -> dict[str, int]:
    """A suite that waits for another comes a round later, unless one job runs them both."""
    suites = cell.suites
    rounds: dict[str, int] = {}
    for name, suite in suites_in_order(suites).items():
        after = (other for other in suite.gate.after if other in suites)
        waits = (rounds[other] + (max(suite.shards, suites[other].shards) > 1) for other in after)
        rounds[name] = max(waits, default=1)
        if rounds[name] > ROUNDS:
            raise BadInput(
                f"suite {name} of {cell.id} would need more than the workflow's {ROUNDS} rounds of tests; "
                "shorten its chain of 'after', or take the shards off a suite in it"
            )
    return rounds


def _batches(keyed: Iterable[tuple[Key, Item]]) -> list[tuple[Key, list[Item]]]:
    """Batches the items just enough to fit one Actions matrix. Only items with the same key share a batch."""
    kinds: dict[Key, list[Item]] = defaultdict(list)
    for key, item in keyed:
        kinds[key].append(item)
    if len(kinds) > MAX_JOBS:
        raise BadInput(f"the cells have {len(kinds)} different sets of runners, and GitHub allows {MAX_JOBS} jobs")
    size = 1
    while sum(-(-len(items) // size) for items in kinds.values()) > MAX_JOBS:
        size += 1
    return [(key, items[at : at + size]) for key, items in kinds.items() for at in range(0, len(items), size)]


def _title(names: Sequence[str]) -> str:
    return f"{names[0]} and {len(names) - 1} more" if names[1:] else names[0]
