"""What a user must be told about sources and patches, in a build's report and in a preflight's alike."""

from collections.abc import Iterable, Iterator

from pipeline.record.run import CellRecord, ComponentRecord
from pipeline.text import listed


def source_notes(cells: Iterable[CellRecord]) -> list[str]:
    return list(dict.fromkeys(note for cell in cells for component in cell.components for note in _notes(component)))


def _notes(component: ComponentRecord) -> Iterator[str]:
    for patch in component.patches:
        if patch.requested and patch.state == "already-there":
            flag = "--revert" if patch.name.startswith("revert-") else "--pick"
            yield f"{flag} {patch.name} of {component.name} was skipped, as it is already there: {patch.detail}."
    if component.source and (empty := component.source.empty_submodules):
        yield (
            f"The source of {component.name} lacks submodules that are not checked out: {listed(empty)}. "
            "Run 'git submodule update --init --recursive' there, or set 'submodules: false'."
        )
