"""Whether two runs with different `inputs` digests built the same thing.

A Windows checkout can have CRLF line ends, and has no executable bits or links. Those differences are set aside.
"""

import hashlib
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pipeline.errors import BadInput
from pipeline.record.folder import Opened, RunFolder, read_json
from pipeline.store.digests import digest
from pipeline.text import listed

CHECKOUTS = "checkouts.json"  # beside a run's matrix: by tree id, the commit of each clean checkout that was not copied
_SHOWN = 5


def require_same_inputs(one: Opened, other: Opened) -> None:
    """Raises an error that names what differs."""
    if any(digest(read_json(folder.matrix, object)) != run.inputs for folder, run in (one, other)):
        differing = []  # a run of selected tests, or one whose matrix was edited
    else:
        first, second = (dict(_Inputs(folder).values()) for folder, _ in (one, other))
        if not (differing := [key for key in first | second if first.get(key) != second.get(key)]):
            return
    more = [f"{len(differing) - _SHOWN:,} more"] if len(differing) > _SHOWN else []
    where = f", in {listed([*differing[:_SHOWN], *more])}" if differing else ""
    raise BadInput(f"cannot be merged with {one[0].path}: the matrix, pins or patches differ{where}", other[0].path)


def with_plainest_inputs(runs: Sequence[Opened]) -> Opened:
    """Chooses whose inputs a merge keeps: a run of Linux cells if there is one, as it has the modes and links."""
    return min(runs, key=lambda opened: any(cell.axes.get("system") == "windows" for cell in opened[1].cells))


class _Inputs:
    def __init__(self, folder: RunFolder) -> None:
        self._root, self._document = folder.matrix.parent, read_json(folder.matrix, object)
        checkouts = self._root / CHECKOUTS
        self._checkouts = read_json(checkouts, dict[str, str]) if checkouts.exists() else {}
        # Each copied file lies in a folder that is named by its content.
        self._copies = {f"{path.parent.name}/{path.name}" for path in self._root.glob("*/*") if path.is_file()}

    def values(self) -> Iterator[tuple[str, object]]:
        """Each value of the matrix by its keys, and the content of each file that it names."""
        return self._walk(self._document, "")

    def _walk(self, value: Any, place: str) -> Iterator[tuple[str, object]]:
        if isinstance(value, dict) and {"path", "tree"} <= value.keys():
            yield from self._local_source(value["path"], value["tree"], place)
            value = {key: item for key, item in value.items() if key not in ("path", "tree")}
        elif isinstance(value, list) and (names := [isinstance(item, dict) and item.get("name") for item in value]):
            yield place, names  # their order
            value = {name or str(at): item for at, (name, item) in enumerate(zip(names, value, strict=True))}
        if isinstance(value, dict):
            for key, item in value.items():
                yield from self._walk(item, f"{place}.{key}" if place else key)
        elif isinstance(value, str) and value in self._copies:
            home = (self._root / value).parent
            for file in sorted(filter(Path.is_file, home.rglob("*"))):
                yield f"{place} ({file.relative_to(home).as_posix()})", _content(file.read_bytes())
        else:
            yield place, value

    def _local_source(self, path: str, tree: str, place: str) -> Iterator[tuple[str, object]]:
        if path not in self._copies or not path.endswith("/source.tar.gz"):
            yield place, self._checkouts.get(tree, tree)
            return
        try:
            with tarfile.open(self._root / path) as tar:
                for member in tar:
                    file = tar.extractfile(member) if member.isreg() else None
                    content = file.read() if file else member.linkname.encode(errors="surrogateescape")
                    yield f"{place} ({member.name.partition('/')[2]})", _content(content)
        except (tarfile.TarError, EOFError, OSError, zlib.error) as error:
            raise BadInput("this copy of a source is damaged", self._root / path) from error


def _content(data: bytes) -> str:
    return hashlib.sha256(data if b"\0" in data else data.replace(b"\r\n", b"\n")).hexdigest()
