"""The progress of a command's cells, with the workshop's notes among it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pipeline.build.workshop import Workshop
from pipeline.report.progress import Progress


@contextmanager
def watching(shop: Workshop, cell_ids: Sequence[str]) -> Iterator[Progress]:
    with Progress(cell_ids) as progress:
        shop.on_note = progress.note
        yield progress
