"""Source trees by their git id, and the folders that they are checked out in."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pipeline.errors import DamagedCache
from pipeline.sources import git
from pipeline.sources.objects import SUBMODULE, Objects
from pipeline.store.digests import digest
from pipeline.store.entries import Store, remove_folder

Value = TypeVar("Value")


def selector(globs: Sequence[str]) -> Callable[[str], bool]:
    """Whether the globs, read as the lines of a .gitignore, name a path. No globs name every path."""
    if not globs:
        return lambda path: True
    from pathspec import GitIgnoreSpec

    spec = GitIgnoreSpec.from_lines(glob.replace("\\", "/") for glob in globs)
    return lambda path: spec.match_file(path.encode(errors="replace").decode())  # a name need not be UTF-8


def walk(folder: Path, prefix: str = "") -> Iterator[str]:
    """Every file and link under `folder`, except those in .git."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.lower() == ".git":
                continue
            if entry.is_dir(follow_symlinks=False):
                yield from walk(Path(entry.path), f"{prefix}{entry.name}/")
            elif entry.is_symlink() or entry.is_file():
                yield prefix + entry.name


class Trees:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.objects = Objects(store)
        self._makers: dict[str, Callable[[], object]] = {}

    def has(self, tree: str) -> bool:
        return self.objects.has(tree)

    def register_fetch(self, tree: str, make: Callable[[], object]) -> None:
        """Registers how to fetch `tree` again if its objects turn out to be damaged."""
        self._makers.setdefault(tree, make)

    def with_repair(self, work: Callable[[], Value], again: Callable[[], Value] | None = None) -> Value:
        """If `work` meets a damaged object, fetches every registered tree again and tries once more."""
        try:
            return work()
        except DamagedCache:
            for make in list(self._makers.values()):
                make()
            return (again or work)()

    def checkout(self, tree: str, folder: Path, *, keep_untracked: bool = False) -> None:
        """Makes `folder` equal the tree. A file that is already right keeps its time."""
        self.with_repair(lambda: self._checkout(tree, folder.absolute(), keep_untracked))

    def _checkout(self, tree: str, folder: Path, keep_untracked: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        with self._index(_beside(folder)) as index:
            refresh = ("update-index", "-q", "--refresh")
            known = index.exists() and not self.objects.attempt(*refresh, index=index, work=folder).returncode
            if not known:
                index.unlink(missing_ok=True)
                self.objects.run("read-tree", tree, index=index, work=folder)
                self.objects.run(*refresh, index=index, work=folder)
            # Without an index, files of an earlier tree cannot be told from build outputs.
            if not (keep_untracked and known):
                self._clean(folder, index)
            self.objects.run("read-tree", "--reset", "-u", tree, index=index, work=folder)

    def _clean(self, folder: Path, index: Path) -> None:
        if (folder / ".git").is_dir():
            remove_folder(folder / ".git")
        if self.objects.attempt("clean", "-ffdxq", index=index, work=folder).returncode:  # read-only folders
            for name in git.names(self.objects.run("ls-files", "-zo", "--directory", index=index, work=folder)):
                if name.endswith("/"):
                    remove_folder(folder / name)
            self.objects.run("clean", "-ffdxq", index=index, work=folder)

    def snapshot(self, folder: Path) -> str:
        """The tree of all that a checked-out folder now holds, whatever its .gitignore says."""
        folder = folder.absolute()
        return self.ingest(folder, list(walk(folder)), _beside(folder))

    def whole_folder(self, folder: Path) -> str:
        """Like `snapshot`, but it writes no index beside the folder."""
        with self.objects.scratch() as scratch:
            return self.ingest(folder.absolute(), list(walk(folder)), scratch / "index")

    def ingest(self, folder: Path, paths: Sequence[str], index_file: Path) -> str:
        """The tree of these files of `folder`. With the index, unchanged files are not read again."""
        with self._index(index_file) as index:

            def update(names: Iterable[str], *options: str) -> None:
                data = git.joined(sorted(names))
                self.objects.run("update-index", "-z", *options, "--stdin", data=data, index=index, work=folder)

            listing = self.objects.attempt("ls-files", "-z", index=index, work=folder)
            if not listing.returncode:
                if gone := set(git.names(listing.stdout)).difference(paths):
                    update(gone, "--force-remove")
                update(paths, "--add", "--remove", "--replace")
                tree = self.objects.attempt("write-tree", index=index).stdout.decode().strip()
                if tree and self.has(tree):
                    return tree
            index.unlink(missing_ok=True)  # it is damaged, or names objects that the cache no longer has
            update(paths, "--add", "--remove", "--replace")
            return self.objects.id("write-tree", index=index)

    @contextmanager
    def _index(self, index: Path) -> Iterator[Path]:
        """Locks the index. It is removed first if it is damaged, or if its last user died or failed."""
        index.parent.mkdir(parents=True, exist_ok=True)
        busy, gits_lock = (index.with_name(index.name + end) for end in (".busy", ".lock"))
        with self.store.lock(f"index-{digest(ascii(str(index)))[:24]}"):
            if busy.exists() or gits_lock.exists() or _is_damaged(index):
                index.unlink(missing_ok=True)
                gits_lock.unlink(missing_ok=True)
            busy.touch()
            yield index
            busy.unlink()

    def read(self, tree: str, path: str) -> bytes | None:
        return self.with_repair(lambda: self.objects.blobs(tree, [path]).get(path))

    def files(self, tree: str) -> list[str]:
        return self.with_repair(lambda: list(self.objects.entries(tree)))

    def submodules(self, commit: str) -> tuple[str, ...]:
        """The folder of each submodule of a commit, with a slash at its end."""
        return tuple(f"{path}/" for path, entry in self.objects.entries(commit).items() if entry.mode == SUBMODULE)

    def changed(self, before: str, after: str) -> list[str]:
        words = ("diff-tree", "-r", "-z", "--name-only", before, after)
        return git.names(self.with_repair(lambda: self.objects.run(*words)))

    def edited_in_place(self, before: str, after: str) -> set[str] | None:
        """The regular files with new contents. None if anything else differs: a name, a mode or a link."""
        fields = git.names(self.objects.run("diff-tree", "-r", "-z", "--raw", before, after))
        modes = {tuple(header.lstrip(":").split()[:2]) for header in fields[::2]}
        return set(fields[1::2]) if modes <= {("100644", "100644"), ("100755", "100755")} else None

    def diff(self, before: str, after: str) -> str:
        return git.text(self.with_repair(lambda: self.objects.run("diff-tree", "-p", before, after)))

    def subset(self, tree: str, globs: Sequence[str]) -> str:
        def make() -> str:
            keep = selector(globs)
            return self.objects.tree_of({path: e for path, e in self.objects.entries(tree).items() if keep(path)})

        return self.objects.once(("subset", tree, list(globs)), str, make, self.has) if globs else tree

    def export(self, tree: str, archive: Path) -> None:
        """Writes a .tar.gz that depends on the tree alone, and that `fetch` turns back into it."""
        from pipeline.sources.archives import write_archive

        self.with_repair(lambda: write_archive(self.objects, tree, archive))


def _is_damaged(index: Path) -> bool:
    """An index ends with its checksum, which git does not check."""
    if not index.exists():
        return False
    content = index.read_bytes()
    return hashlib.sha1(content[:-20], usedforsecurity=False).digest() != content[-20:]


def _beside(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.index")
