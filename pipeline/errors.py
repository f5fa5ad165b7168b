"""Exit statuses, and the errors that end a command early."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from os import PathLike, fspath
from typing import Self


class Exit(IntEnum):
    PASSED = 0
    FAILED = 1
    BAD_INPUT = 2
    MACHINE = 3
    INCOMPLETE = 4


VERDICTS = {Exit.PASSED: "passed", Exit.FAILED: "failed", Exit.INCOMPLETE: "incomplete"}


def worst(statuses: Iterable[Exit]) -> Exit:
    """Returns the status to exit with when several apply."""
    order = (Exit.BAD_INPUT, Exit.FAILED, Exit.MACHINE, Exit.INCOMPLETE, Exit.PASSED)
    return min(statuses, key=order.index, default=Exit.PASSED)


@dataclass(frozen=True)
class Problem:
    message: str
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part is not None)
        return f"{place}: {self.message}" if place else self.message


class PipelineError(Exception):
    """Word the message as outcome, likely cause, next step."""

    status: Exit

    def __init__(self, message: str, file: str | PathLike[str] | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.problems = [Problem(message, None if file is None else fspath(file), line)]

    @classmethod
    def of(cls, problems: Iterable[Problem]) -> Self:
        """Every problem at once, so that one edit can fix them all."""
        listed = list(problems)
        error = cls(listed[0].message)
        error.problems = listed
        return error

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class BadInput(PipelineError):
    """The user's files or arguments are wrong."""

    status = Exit.BAD_INPUT


class MachineError(PipelineError):
    """This machine cannot do it: no engine, no network, no disk."""

    status = Exit.MACHINE

    @property
    def reason(self) -> str:
        """The text that a run records as the reason why something did not run."""
        return str(self)


class DamagedCache(MachineError):
    """The damaged files have been removed, so the command succeeds if it is run again."""
