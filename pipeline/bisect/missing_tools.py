"""Tells a good end that this toolchain cannot build from one that has the failure."""

import re
from collections.abc import Iterable

from pipeline.bisect.graph import short
from pipeline.errors import MachineError
from pipeline.record.findings import Finding

_RULES = {"tool-not-found", "tool-not-started"}
_NO_COMMAND = re.compile(r"command not found|sh: (?:\d+: )?\S+: not found|is not recognized as an internal")
# In a configure step, as CMake, autoconf, Meson and setup.py word it. A test's output is not read this freely.
_NO_TOOL = re.compile(
    r"No CMAKE_\w+_COMPILER could be found|is not a full path|unable to find a build program|Could not find compiler"
    r"|Could not find \S+ using the following names|Could NOT find .*\(missing:[^)]*(?:EXECUTABLE|Interpreter|COMPILER)"
    r"|or (?:higher|newer|later) is required|Compatibility with CMake < \S+ has been removed|Program .* not found"
    r"|(?i:(?:cannot|could not|unable to) find|no acceptable) (?:\w+ ){0,2}"
    r"(?i:cmake|ninja|hipcc|nvcc|compiler)\b(?![./-])"
    r"|\b(?i:cmake|ninja|hipcc|nvcc|compiler|program|executable|tool)\b(?! Error).{0,40}(?:not found|is required)"
)


class MissingTool(MachineError):
    """Nothing of the search is kept, since the same commit may build once the tool is there."""


def refuse_if_tool_is_missing(good: str, findings: Iterable[Finding]) -> None:
    for finding in findings:
        text = " ".join(" ".join([finding.message, *finding.excerpt]).split())[:5000]
        if (
            finding.rule in _RULES
            or _NO_COMMAND.search(text)
            or (finding.kind == "configure" and _NO_TOOL.search(text))
        ):
            raise MissingTool(
                f"--good {short(good)} fails for want of a tool, so it cannot be judged: "
                f"{finding.message}. Add the tool, or the version of it that is asked for, to the cell's toolchain"
            )
