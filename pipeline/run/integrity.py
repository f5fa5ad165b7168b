"""Checks that a run's folder still holds the artifacts, inputs and test sources that its record names."""

from collections.abc import Iterable, Iterator, Sequence

from pipeline.errors import BadInput, Problem
from pipeline.record.folder import ARTIFACTS, RunFolder, read_json
from pipeline.record.run import CellRecord, ComponentRecord, Run
from pipeline.store.digests import differs_from_checksum, digest, file_digest
from pipeline.store.manifest import differences

SELECTED_TESTS = " (selected tests)"  # ends the `inputs` of the record that `test --test` writes
_MOST_PROBLEMS = 20
_ADVICE = "copy the run again, with 'transfer' or tar, which keep modes and links"


def altered_artifacts(folder: RunFolder, cell_id: str, part: ComponentRecord, *, additions: bool) -> Iterator[Problem]:
    made = "the run built" if additions else "was built and tested"  # additions count only before tests
    altered = f"this artifact is missing, or is not the one that {made}"
    if part.manifest is None:  # release 204d1ca recorded only the contents of regular files
        for artifact in part.artifacts:
            file = folder.file(cell_id, artifact.path)
            if not file.is_file() or file_digest(file) != artifact.sha256:
                yield Problem(f"{altered}; {_ADVICE}", str(file))
        return
    for path, how in differences(part.manifest, folder.component(cell_id, part.name) / ARTIFACTS, additions=additions):
        yield Problem(f"{altered}: it {how}; {_ADVICE}", str(path))


def altered_inputs(folder: RunFolder, run: Run) -> Iterator[Problem]:
    if not folder.matrix.is_file():
        yield Problem(f"the run's matrix is missing; {_ADVICE}", str(folder.matrix))
    elif digest(read_json(folder.matrix, object)) != run.inputs:
        yield Problem("the run's matrix is not the one that it was built from; copy the run again", str(folder.matrix))
    elif folder.input_manifest.is_file():
        for path, how in differences(read_json(folder.input_manifest, dict[str, str]), folder.matrix.parent):
            yield Problem(f"this input has changed since the run kept it: it {how}; {_ADVICE}", str(path))
    elif any(part.manifest is not None for cell in run.cells for part in cell.components):
        yield Problem(f"the list of the run's inputs is missing; {_ADVICE}", str(folder.input_manifest))


def altered_sources(folder: RunFolder, parts: Iterable[ComponentRecord]) -> Iterator[Problem]:
    """Release 204d1ca kept no checksums of these. `test` still checks each archive's tree as it reads it."""
    trees = {tree for part in parts if part.manifest is not None for tree in part.test_sources.values()}
    for archive in sorted({*map(folder.source_archive, trees), *folder.path.glob("sources/*.tar.gz")}):
        if not archive.is_file() or differs_from_checksum(archive):
            yield Problem(
                f"these test sources are missing, or are not the ones that were kept; {_ADVICE}", str(archive)
            )


def verify(folder: RunFolder, run: Run, cells: Sequence[CellRecord], *, additions: bool = False) -> None:
    """With `additions`, a file that the build did not make counts too."""
    problems = [*altered_inputs(folder, run), *altered_sources(folder, (p for cell in cells for p in cell.components))]
    for cell in cells:
        problems += [
            p for part in cell.components for p in altered_artifacts(folder, cell.id, part, additions=additions)
        ]
    if problems:
        raise BadInput.of(problems[:_MOST_PROBLEMS])
