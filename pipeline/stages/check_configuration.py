"""Compares a configured project with what its cell asks for, before anything is compiled."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from pipeline.executors.base import expand, placeholders
from pipeline.recipes.final_options import FinalOption, read_final_options, stated_options
from pipeline.record.findings import Finding, finding_id
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.text import listed

if TYPE_CHECKING:
    from pipeline.inventory.tree import BuildTree

_TRUE = {"1", "on", "true", "yes", "y"}
_FALSE = {"0", "off", "false", "no", "n", "", "ignore", "notfound"}
_BUILD_FILE = re.compile(r"(?:^|/)(?:CMakeLists\.txt|Makefile|[^/]*\.(?:cmake|in|py|toml|cfg|sh))$")
# A wheel's options are environment variables, and compilers and torch's extension builder read these.
_READ_BY_TOOLS = re.compile(r"(?:PY)?TORCH_|ROCM_|HIP|CUDA|S?CCACHE_|(?:MAX_JOBS|CC|CXX|\w*FLAGS|\w*PATH)$")
_FILLED_IN_LATER = re.compile(r"<[\w:.-]+>|\$\{")
_ROCM_MISSING = r"(?i)(?:not|without).*\b(?:rocm|hip)\b|\b(?:rocm|hip)\b.*(?:not found|disabled)"
_CUT_SHORT = b"the build graph is incomplete"  # from scripts/extension_graph.py


class CheckConfiguration(Stage):
    """A mismatch fails the record of `configure`, whose log shows the cause."""

    name, phase = "check-configuration", "build"

    def applies(self, task: Task) -> bool:
        return super().applies(task) and not task.recipe.source_is_artifact

    def inputs(self, task: Task) -> object:
        return needs_device_code(task), task.work.cell.backend

    def run(self, task: Task) -> StageResult:
        result = check_configuration(task)
        if result.findings:
            task.done.stages[-1].status = "failed"
        return result


def check_configuration(task: Task) -> StageResult:
    """The findings and notes of the task's configured workspace. It runs no step."""
    final, is_rocm = read_final_options(task.recipe.build_path(task.job)), task.work.cell.backend == "rocm"
    result, changed = StageResult(notes=list(_unread_options(task, final))), list(_changed_options(task, final))
    if not is_rocm:
        result.notes += [finding.message for finding in changed]
        return result
    if needs_device_code(task):
        _check_device_code(task, final, result)
    if any(finding.rule == "rocm-off" for finding in result.findings):  # the options that depend on ROCm follow from it
        result.findings[0].follow_on = [finding.message for finding in changed]
    else:
        result.findings += changed
    return result


def needs_device_code(task: Task) -> bool:
    return bool(task.component.expect.targets and task.recipe.audited_targets(task.bare_job))


def configured_tree(task: Task) -> "BuildTree | None":
    """None if the workspace has no whole Ninja graph that can be read."""
    from pipeline.inventory.tree import BuildTree

    is_whole = _CUT_SHORT not in _configure_log(task) and task.graph
    return BuildTree(task.executor, task.job, task.graph) if is_whole else None


def lost_targets(task: Task, built: Sequence[str]) -> list[Finding]:
    from pipeline.binaries import gfx

    have = list(dict.fromkeys(map(gfx.plain, built)))
    wanted = task.job.cell.targets
    lost = [target for target in wanted if not any(gfx.serves(each, target) for each in have)]
    if task.name in task.work.cell.shared and len(lost) < len(wanted):
        return []  # the other cells need this build, and `AuditTargets` will fail those that it lacks
    return [
        _finding(
            task, "target-lost", target, f"as configured, {task.name} lacks the target {target}; it has {listed(have)}"
        )
        for target in lost
    ]


def _check_device_code(task: Task, final: dict[str, FinalOption], result: StageResult) -> None:
    from pipeline.inventory.device_commands import makes_device_code, may_hide_device_code, named_targets

    tree = configured_tree(task)
    graph = tree.graph if tree else None
    if graph and not graph.objects and task.component.recipe != "pytorch":
        return
    targets = [named_targets(edge) for edge in graph.edges if makes_device_code(edge)] if graph else []
    switched_off = "USE_ROCM" in final and _is_false(final["USE_ROCM"].value)
    if switched_off and (task.component.recipe == "pytorch" or not targets):
        cause = "USE_ROCM is off after configure"
    elif targets:
        if all(targets):  # else the compiler chooses, and the first device object will show its choice
            result.findings += lost_targets(task, [target for named in targets for target in named])
        return
    elif graph and not may_hide_device_code(graph):
        cause = f"configure left no GPU source, so no file has device code for {listed(task.work.cell.targets)}"
    else:
        result.notes.append(f"The build graph of {task.name} shows no GPU compile, so only the audit checks targets.")
        return
    finding = _finding(
        task, "rocm-off", "", f"{cause}: {task.name} is CPU-only, but the cell is for rocm", _ROCM_MISSING
    )
    finding.explanation = ["If it is meant to have no GPU code here, give the component 'expect: {targets: false}'."]
    result.findings.append(finding)


def _changed_options(task: Task, final: dict[str, FinalOption]) -> Iterator[Finding]:
    places = placeholders(task.executor, task.job.step("configure"))
    for name, stated in stated_options(task.job).items():
        wanted = expand(stated, places)
        if name in final and not _FILLED_IN_LATER.search(wanted) and not _satisfies(final[name].value, wanted):
            message = f"configure set {name} to '{final[name].value}' in {task.name}, but the matrix says '{stated}'"
            yield _finding(task, "option-changed", name, message, rf"^(?!\+|cmake ).*\b{re.escape(name)}\b")


def _satisfies(value: str, wanted: str) -> bool:
    """Allows a project to respell a switch, make a path absolute, add to a list, or replace an empty value or AUTO."""
    value, wanted = (text.strip().lower().replace("\\", "/") for text in (value, wanted))
    if wanted in ("", "auto"):
        return True
    if wanted in _TRUE | _FALSE:
        return value in _TRUE if wanted in _TRUE else _is_false(value)
    have, asked = ([posixpath.normpath(word) for word in re.findall(r"[^\s;,]+", text)] for text in (value, wanted))
    tails = ("/" + re.sub(r"^(\.\./)+", "", word).lstrip("/") for word in asked)
    return all(any(f"/{word}".endswith((tail, f"{tail}.exe")) for word in have) for tail in tails)


def _is_false(value: str) -> bool:
    return value.lower() in _FALSE or value.upper().endswith("-NOTFOUND")


def _unread_options(task: Task, final: dict[str, FinalOption]) -> Iterator[str]:
    """An option counts as read if CMake was seen to read it, or if any build file names it."""
    unread = {name for name in stated_options(task.job) if not (name in final and final[name].read)}
    unread = {name for name in unread if not name.startswith("CMAKE_")}
    if task.component.recipe != "cmake":
        unread = {name for name in unread if not _READ_BY_TOOLS.match(name)}
    for path in filter(_BUILD_FILE.search, task.source_files) if unread else ():
        if unread and (file := task.job.folders["src"].path / path).is_file():
            text = file.read_text("utf-8", "replace")
            unread = {name for name in unread if not (name in text and re.search(rf"\b{re.escape(name)}\b", text))}
    return (f"{task.name} never reads the option {name}." for name in sorted(unread))


def _finding(task: Task, rule: str, subject: str, message: str, clue: str | None = None) -> Finding:
    """`clue` matches the line of the configure log that is likely to give the reason."""
    finding = Finding(
        id=finding_id("configure", rule, task.name, subject),
        kind="configure",
        rule=rule,
        message=message,
        input=f"{task.name}/logs/configure.log",
    )
    for number, line in enumerate(_configure_log(task).decode(errors="replace").split("\n") if clue else (), 1):
        if clue and re.search(clue, line[:500]):
            finding.line, finding.excerpt = number, [line.strip()[:500]]
            break
    return finding


def _configure_log(task: Task) -> bytes:
    log = task.folder / "logs" / "configure.log"
    return log.read_bytes() if log.is_file() else b""
