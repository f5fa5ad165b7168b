"""Timing a command, and a row of results."""

import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

PRODUCT = (sys.executable, "-m", "pipeline")
# A process starts with its parent's peak memory, so the parent must be small.
_STOPWATCH = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(status, time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    megabytes: float  # peak resident memory


@dataclass(frozen=True)
class Row:
    work: str
    product: Cost
    target: str
    met: bool
    baseline: Cost | None = None


def growth(usual: Row, larger: Row, factor: float) -> Row:
    """Whether time and memory grew no faster than the work, within the tenth by which single runs vary."""
    time_grew = larger.product.seconds / usual.product.seconds
    memory_grew = larger.product.megabytes / usual.product.megabytes
    work = f"{larger.work}: {time_grew:.1f} times the time, {memory_grew:.1f} times the memory"
    met = larger.met and max(time_grew, memory_grew) <= 1.1 * factor
    return Row(work, larger.product, f"{factor:g} times the usual size's; {larger.target}", met, larger.baseline)


def timed(
    argv: Sequence[str | Path], *, status: int = 0, cwd: Path | None = None, env: Mapping[str, str] | None = None
) -> Cost:
    """Runs the command once. A time counts only if the command ended with the expected status."""
    command = [sys.executable, "-S", "-c", _STOPWATCH, *argv]
    ended, seconds, kilobytes = subprocess.check_output(command, cwd=cwd, env={**os.environ, **(env or {})}).split()
    if int(ended) != status:
        raise RuntimeError(f"{argv} ended with {int(ended)}, not {status}")
    return Cost(float(seconds), int(kilobytes) / 1024)


def best(argv: Sequence[str | Path], *, times: int = 3, status: int = 0, env: Mapping[str, str] | None = None) -> Cost:
    return min(timed(argv, status=status, env=env) for _ in range(times))
