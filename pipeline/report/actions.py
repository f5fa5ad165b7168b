"""The report inside GitHub Actions: job summary, annotations, log groups and step outputs."""

import os
import sys
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from pipeline.console import inert, one_line, write_line
from pipeline.errors import BadInput
from pipeline.record.findings import Finding
from pipeline.record.folder import RunFolder
from pipeline.record.reasons import DEFERRED
from pipeline.record.run import CellRecord, Run
from pipeline.report.markdown import markdown_of
from pipeline.report.view import HTML_REPORT, View
from pipeline.report.wording import command, timing_verdict

SUMMARY_BYTES = 1024 * 1024
MOST_ANNOTATIONS = 10  # GitHub drops a step's further errors, and likewise its warnings
LONGEST_MESSAGE = 4000
LONGEST_TITLE = 200
MOST_GROUPS = 50
TAIL_BYTES = 32 * 1024
TAIL_LINES = {"failed": 200, "passed": 20}


def publish(run: Run, folder: RunFolder, *, file: TextIO | None = None) -> None:
    """Does nothing outside Actions. Commands go to standard error, which the runner reads too, or to `file`."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    view = View(run)
    sys.stdout.flush()
    for line in (*_log_groups(run, folder), *_annotations(view)):
        write_line(file or sys.stderr, line)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary).open("ab") as stream:
            stream.write(markdown_of(view, max(SUMMARY_BYTES - stream.tell(), 0)).encode())
    set_outputs({"verdict": run.verdict, "run": str(folder.path), "report": str(folder.path / HTML_REPORT)})


def publish_findings(run: Run, *, warnings: list[str], summary: str, outputs: dict[str, str]) -> None:
    """For a command that builds nothing, and so has a summary of its own."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    view = View(run)
    errors = [_finding(view, finding) for finding in run.findings[:MOST_ANNOTATIONS]]
    for line in (*errors, *(_annotation("warning", "Incomplete", text) for text in warnings[:MOST_ANNOTATIONS])):
        write_line(sys.stderr, line)
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(path).open("ab") as stream:
            stream.write(summary.encode()[: max(SUMMARY_BYTES - stream.tell(), 0)])
    set_outputs(outputs)


def set_outputs(outputs: dict[str, str]) -> None:
    if path := os.environ.get("GITHUB_OUTPUT"):
        with Path(path).open("a", encoding="utf-8", newline="\n") as stream:
            for name, value in outputs.items():
                end = uuid.uuid4().hex
                stream.write(f"{name}={value}\n" if value.isprintable() else f"{name}<<{end}\n{value}\n{end}\n")


def _data(text: str) -> str:
    return inert(text).replace("%", "%25").replace("\n", "%0A")


def _annotation(level: str, title: str, message: str, **place: object) -> str:
    properties = {**place, "title": one_line(title)[:LONGEST_TITLE]}
    escaped = {name: _data(str(value)).replace(":", "%3A").replace(",", "%2C") for name, value in properties.items()}
    return f"::{level} {','.join(map('='.join, escaped.items()))}::{_data(message[:LONGEST_MESSAGE])}"


def _annotations(view: View) -> Iterator[str]:
    errors = [_finding(view, finding) for finding in view.run.findings]
    failures = [(s.item.what, s.item.reason, s.cells) for s in view.failed_steps]
    broken = [shared for shared in view.promises if shared.item.state == "broken"]
    failures += [(f"{s.item.patch} broke its promise", f"{s.item.promise}\n{s.item.detail}", s.cells) for s in broken]
    failures += [
        (f"{s.item.before} -> {s.item.after}", f"{s.item.test}\n{s.item.reason}", s.cells) for s in view.regressions
    ]
    over = [shared for shared in view.kernels if shared.item.over_limit]
    failures += [("Kernel over a limit", "\n".join([s.item.name, *s.item.over_limit]), s.cells) for s in over]
    failures += [
        ("Benchmark too slow", f"{t.name}: {timing_verdict(t)}", [t.cell or ""]) for t in view.timings if t.blocking
    ]
    errors += [_annotation("error", title, f"{text}\nIn {view.where(cells)}") for title, text, cells in failures]
    warnings = [
        _annotation("warning", f"Required, and not run: {s.item.what}", f"{s.item.reason}\nIn {view.where(s.cells)}")
        for s in view.not_run
        if s.item.required and s.item.reason_code not in DEFERRED
    ]
    warnings += [_annotation("warning", "Secret in an artifact", text) for text in view.run.warnings]
    for level, lines in (("error", errors), ("warning", warnings)):
        if len(lines) > MOST_ANNOTATIONS:
            rest = f"{len(lines) - MOST_ANNOTATIONS + 1:,} more are in the report"
            lines[MOST_ANNOTATIONS - 1 :] = [_annotation(level, "More", rest)]
        yield from lines


def _finding(view: View, finding: Finding) -> str:
    lines = [finding.message, *finding.explanation]
    lines += [f"Reproduce: {command(finding.reproduce)}"] if finding.reproduce else []
    place: dict[str, object] = {}
    if location := finding.origin or finding.location:
        place["file"] = _in_workspace(view, finding.component, location.file)
        place |= {"line": location.line} if location.line else {}
    title = f"{finding.kind} failure{f' in {view.where(finding.cells, 3)}' if finding.cells else ''}"
    return _annotation("error", title, "\n".join(lines), **place)


def _in_workspace(view: View, component: str | None, file: str) -> str:
    """GitHub finds a file by its path in the checkout, where a component may be a folder further down."""
    workspace = Path(os.environ.get("GITHUB_WORKSPACE", ".")).resolve()
    sources = (shared.item for shared in view.sources)
    roots = [source.location for name, source in sources if name == component and source.kind == "folder"]
    for root in (*roots, "."):
        path = workspace / root / file
        if os.path.isfile(path) and path.resolve().is_relative_to(workspace):  # noqa: PTH113
            return path.resolve().relative_to(workspace).as_posix()
    return file


def _logs(cell: CellRecord) -> Iterator[tuple[str, str, str]]:
    steps = [(f"{part.name} {s.name}", s.status, s.log, s.reused) for part in cell.components for s in part.stages]
    steps += [(f"suite {suite.name}", suite.status, suite.log, suite.reused) for suite in cell.suites]
    return ((name, status, log) for name, status, log, reused in steps if log and status in TAIL_LINES and not reused)


def _log_groups(run: Run, folder: RunFolder) -> Iterator[str]:
    """The end of each log, failed steps first."""
    logs = [(cell.id, *log) for cell in run.cells for log in _logs(cell)]
    for cell_id, name, status, log in sorted(logs, key=lambda log: log[2] != "failed")[:MOST_GROUPS]:
        try:
            lines = _tail(folder.file(cell_id, log))[-TAIL_LINES[status] :]
        except (OSError, ValueError, BadInput) as error:
            lines = [f"The log cannot be read: {error}"]
        yield f"::group::{_data(one_line(f'{cell_id}: {name} {status} (end of {log})'))}"
        yield from map(inert, lines)
        yield "::endgroup::"


def _tail(path: Path) -> list[str]:
    with path.open("rb") as stream:
        stream.seek(max(path.stat().st_size - TAIL_BYTES, 0))
        return stream.read().decode(errors="replace").splitlines()
