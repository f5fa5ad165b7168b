"""The report as one HTML file that needs nothing else."""

import base64
import hashlib
import html
import os
from collections.abc import Hashable
from pathlib import Path, PurePosixPath, PureWindowsPath
from urllib.parse import quote

import msgspec
from minijinja import Environment, safe

from pipeline.record.folder import RunFolder
from pipeline.report.sections import sections
from pipeline.report.view import TONES, View
from pipeline.report.wording import change_remark, code_spans, duration, subject
from pipeline.text import printable

MOST_ROWS = 2000  # of any table but the transitions, which the page draws a screenful at a time
_ASSETS = Path(__file__).parent / "page"


def render_html(view: View, folder: RunFolder) -> str:
    def link(relative: str | None) -> str | None:
        """A run may come from anywhere, so only files that are inside it are linked."""
        if not relative or PureWindowsPath(relative).anchor or ".." in PureWindowsPath(relative).parts:
            return None
        return quote(str(PurePosixPath(relative))) if os.path.isfile(folder.path / relative) else None  # noqa: PTH113

    return fill_page(
        _ASSETS / "report.html.j2",
        _transitions(view),
        view=view,
        run=view.run,
        sections=sections(view),
        tones=TONES,
        took=duration(view.run.seconds),
        link=link,
        quote=quote,
        remarks_of=lambda cells: list(dict.fromkeys(text for cell in cells for text in cell.remarks)),
        code_spans=code_spans,
        most_rows=MOST_ROWS,
    )


def fill_page(template: Path, data: object, **values: object) -> str:
    """Inlines the shared style and script, those named after the template, and `data` as JSON for the script."""
    own = template.with_suffix("")
    style = "".join(map(_read, dict.fromkeys([_ASSETS / "report.css", own.with_suffix(".css")])))
    script = _read(_ASSETS / "shared.js") + _read(own.with_suffix(".js"))
    environment = Environment(
        auto_escape_callback=lambda _: "html",
        undefined_behavior="strict",
        finalizer=_escaped,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    policy = f"default-src 'none'; style-src '{_hash(style)}'; script-src '{_hash(script)}'"
    return environment.render_str(
        _read(template),
        template.name,
        style=safe(style),
        script=safe(script),
        policy=safe(f"{policy}; base-uri 'none'; form-action 'none'"),
        data=safe(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
        **values,
    )


def _escaped(value: object) -> object:
    """Logs come with colour codes. MiniJinja's own escaping hides slashes, and so paths, from a search of the file."""
    return safe(html.escape(printable(value))) if type(value) is str else value


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return "sha256-" + base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _transitions(view: View) -> dict[str, object]:
    """Each row is a test and indexes into `values`, since kinds, reasons and lists of cells repeat."""
    values: dict[Hashable, int] = {}

    def index(value: Hashable) -> int:
        return values.setdefault(value, len(values))

    rows = [
        (
            printable(subject(change)),
            index((change.before, change.after, change.blocking)),
            index(change.suite or ""),
            index(change.reason),
            index(change_remark(change)),
            index(tuple(shared.cells)),
        )
        for shared in view.transitions
        for change in [shared.item]
    ]
    return {"rows": rows, "values": [printable(value) if isinstance(value, str) else value for value in values]}
