"""Shows the progress of a command's cells, and prints the context's notes between the rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pipeline.report.progress import Progress
from pipeline.runtime.context import Context


@contextmanager
def watching(context: Context, cell_ids: Sequence[str]) -> Iterator[Progress]:
    with Progress(cell_ids) as progress:
        context.on_note = progress.note
        yield progress
