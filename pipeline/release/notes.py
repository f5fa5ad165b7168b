"""The notes of a release, in Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from textwrap import indent

from pipeline.report.markdown import escape
from pipeline.report.shared import Shared
from pipeline.report.view import View
from pipeline.report.wording import excuse_text, source_text, subject

MOST_ENTRIES = 500


@dataclass(frozen=True)
class Shipped:
    path: str  # relative to the release's folder
    cell: str
    component: str
    sha256: str
    size: int
    sbom: str | None = None  # the path of a wheel's bill of materials


@dataclass(frozen=True)
class InstallCommands:
    cells: list[str]
    path: str  # of their index, relative to the release's folder
    install: str
    install_with_uv: str


def release_notes(
    view: View,
    files: Sequence[Shipped],
    left_out: Mapping[str, str],
    indexes: Sequence[InstallCommands] = (),
    notes: Sequence[str] = (),
) -> str:
    run = view.run
    compared = f"Compared with the baseline {view.baseline}." if view.baseline else "It had no baseline."
    unknown = "None." if view.baseline else "Not known, since the run had no baseline."
    sources = (Shared(f"{s.item[0]}: {source_text(s.item[1])}", s.cells) for s in view.sources)
    sections = [
        ("Files", [file.path for file in files], ""),
        ("Cells left out", [f"{cell}: {why}" for cell, why in left_out.items()], ""),
        ("Sources", _in_cells(view, sources), ""),
        ("Pins moved", _in_cells(view, _pins_moved(view)), unknown),
        ("Patches carried", _in_cells(view, _patches(view)), "None."),
        ("Tests enabled", _in_cells(view, _tests_enabled(view)), unknown),
        ("Waivers", _in_cells(view, _waivers(view)), "None."),
        ("Not run", _in_cells(view, (Shared(f"{s.item.what}: {s.item.reason}", s.cells) for s in view.not_run)), ""),
        ("Notes", [*view.notes, *notes], ""),
    ]
    parts = [f"# Release of {escape(run.matrix)}", escape(f"Built {run.started} from inputs {run.inputs}. {compared}")]
    parts += ["## Install"] if indexes else []
    for index in indexes:
        parts += [escape(f"For {', '.join(index.cells)}:"), indent(f"{index.install}\n{index.install_with_uv}", "    ")]
    for title, entries, if_empty in sections:
        if entries or if_empty:
            parts += [f"## {title}", _bullets(entries) or if_empty]
    return "\n\n".join(parts) + "\n"


def _bullets(entries: Sequence[str]) -> str:
    rest = [f"And {len(entries) - MOST_ENTRIES:,} more in run.json"] if len(entries) > MOST_ENTRIES else []
    return "\n".join(f"- {escape(entry)}" for entry in (*entries[:MOST_ENTRIES], *rest))


def _in_cells(view: View, entries: Iterable[Shared[str]]) -> list[str]:
    return [f"{entry.item}; in {view.where(entry.cells)}" for entry in entries]


def _pins_moved(view: View) -> Iterable[Shared[str]]:
    for change in view.comparison.inputs:
        if not change.what.startswith("patch "):
            move = f"from {change.before or 'none'} to {change.after or 'none'}"
            yield Shared(f"{change.component}, {change.what}: {move}", change.cells)


def _patches(view: View) -> Iterable[Shared[str]]:
    for shared in view.patches:
        component, patch = shared.item
        state = "already in the source" if patch.state == "already-there" else None
        facts = ", ".join(filter(None, (patch.name, patch.commit or patch.sha256, patch.upstream, state)))
        yield Shared(f"{component}: {facts}", shared.cells)


def _tests_enabled(view: View) -> Iterable[Shared[str]]:
    for shared in view.enabled:
        patch = shared.item.promised_by
        yield Shared(subject(shared.item) + (f", by {patch}" if patch else ""), shared.cells)


def _waivers(view: View) -> Iterable[Shared[str]]:
    return (Shared(f"{shared.item.test}: {excuse_text(shared.item)}", shared.cells) for shared in view.excused)
