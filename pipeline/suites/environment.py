"""Where a suite runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from pipeline.executors.base import Executor, Folder


@dataclass(frozen=True)
class SuiteEnvironment:
    """The build and the suite's requirements, installed. Steps run in the folder `src`, a private writable copy."""

    __test__ = False

    executor: Executor
    folders: Mapping[str, Folder]
    env: Mapping[str, str] = field(default_factory=dict)
    path: tuple[str, ...] = ()
    python: str = "python3"
    launcher: tuple[str, ...] = ()  # goes before every command
