"""The reports in a run's folder."""

from pipeline.files import write_atomically
from pipeline.record.folder import RunFolder
from pipeline.record.run import Run
from pipeline.report.html import render_html
from pipeline.report.markdown import markdown_of
from pipeline.report.view import HTML_REPORT, MARKDOWN_REPORT, View


def write_reports(folder: RunFolder, run: Run) -> None:
    view = View(run)
    write_atomically(folder.path / HTML_REPORT, render_html(view, folder).encode())
    write_atomically(folder.path / MARKDOWN_REPORT, markdown_of(view).encode())
