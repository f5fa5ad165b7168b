"""The archive beside an inventory: generated files and tools to reuse, and headers to compare with."""

import io
import tarfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.files import atomic_path
from pipeline.inventory.generated import MOST_BYTES
from pipeline.inventory.tree import BuildTree
from pipeline.store.digests import file_digest
from pipeline.zstd import zstd


def write_kept_files(archive: Path, tree: BuildTree, names: Iterable[str]) -> str:
    """Returns the archive's digest."""
    with (
        atomic_path(archive) as draft,
        zstd.open(draft, "wb") as packed,
        tarfile.open(fileobj=packed, mode="w|") as tar,
    ):
        for name in sorted(names):
            if (file := tree.file(name)) and (content := tree.portable_content(name)) is not None:
                member = tarfile.TarInfo(name)
                member.size, member.mode = len(content), file.stat().st_mode & 0o777
                tar.addfile(member, io.BytesIO(content))
    return file_digest(archive)


class KeptFiles:
    """Empty if the run lacks the archive, as one of an earlier release does."""

    def __init__(self, archive: Path, digest: str | None) -> None:
        self._archive = archive
        self.present = bool(digest) and archive.is_file()
        if self.present and file_digest(archive) != digest:
            raise BadInput("the file is damaged: it is not the one that the inventory beside it describes", archive)

    def read(self, names: Collection[str]) -> Iterator[tuple[str, bytes, int]]:
        """The name, content and mode of those that it holds."""
        if not (self.present and names):
            return
        with zstd.open(self._archive, "rb") as packed, tarfile.open(fileobj=packed, mode="r|") as tar:
            for member in tar:
                if member.name in names and member.size <= MOST_BYTES and (file := tar.extractfile(member)):
                    yield member.name, file.read(), member.mode & 0o777
