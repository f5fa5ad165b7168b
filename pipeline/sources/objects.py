"""The one bare repository that holds the content of every source."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec

from pipeline.errors import DamagedCache
from pipeline.files import write_atomically
from pipeline.sources import git
from pipeline.store.digests import digest
from pipeline.store.entries import Store, remove_folder

LINK, SUBMODULE, FOLDER = "120000", "160000", "040000"
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
# These attributes override every .gitattributes in a source.
_EXACT_BYTES = "* -text -eol -filter -ident -working-tree-encoding -export-ignore -export-subst !diff !merge\n"
_CONFIG = "[core]\nautocrlf = false\ncompression = 1\n[user]\nname = rocm-pipeline\nemail = rocm-pipeline@invalid\n"
_DAMAGE = re.compile(
    r"corrupt(?! patch| binary patch)|inflate|unable to (read|unpack)|failed to (read|unpack)|is empty|hash mismatch"
    r"|(bad|invalid|missing|cannot read) (\w+ )?object|not a (tree|valid) object"
    r"|packfile|packed object|index file \S+\.idx",
    re.IGNORECASE,
)
_MIN_FREE = 2**16  # bytes
Value = TypeVar("Value")


class Entry(NamedTuple):
    mode: str
    id: str


class Objects:
    """It has no refs and no shared index, so writers need no lock, and a killed one leaves no stale lock."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.root = store.root / "sources"
        self._repository = self.root / "objects.git"

    @property
    def repository(self) -> Path:
        if not self._is_intact():
            with self.store.lock("sources"):
                if not self._is_intact():
                    self._create()
        return self._repository

    def _is_intact(self) -> bool:
        """With its settings damaged, git would refuse to work, or worse, convert line ends."""
        texts = {"info/attributes": _EXACT_BYTES, "config": _CONFIG, "HEAD": "ref: refs/heads/"}
        try:
            intact = all(text in (self._repository / name).read_text("latin-1") for name, text in texts.items())
        except FileNotFoundError:
            return False
        return intact and all((self._repository / name).is_dir() for name in ("objects", "refs"))

    def _create(self) -> None:
        with self.scratch() as folder:
            made = folder / "made"
            git.output(self._explained(git.attempt("init", "--quiet", "--bare", "--template=", made, cwd=folder)))
            with (made / "config").open("a", encoding="utf-8") as config:
                config.write(_CONFIG)
            (made / "info").mkdir(exist_ok=True)
            (made / "info" / "attributes").write_text(_EXACT_BYTES, encoding="utf-8")
            remove_folder(self._repository)
            made.rename(self._repository)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        (self.root / "tmp").mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.root / "tmp", ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def start(self, *words: str) -> subprocess.Popen[bytes]:
        return git.start(words, self.repository, env={"GIT_DIR": str(self._repository)})

    def attempt(self, *words: str, data: bytes = b"", index: Path | None = None, work: Path | None = None) -> git.Done:
        env = {"GIT_DIR": str(self.repository)}
        env |= {"GIT_INDEX_FILE": str(index)} if index else {}
        env |= {"GIT_WORK_TREE": str(work)} if work else {}
        return self._explained(git.attempt(*words, cwd=work or self._repository, data=data, env=env))

    def _explained(self, done: git.Done) -> git.Done:
        """Names a full disk as the cause, since git often says only that it could not write."""
        if done.returncode and b"No space left" not in done.stderr and shutil.disk_usage(self.root).free < _MIN_FREE:
            done.stderr = b"No space left on the cache's disk\n" + done.stderr
        return done

    def run(self, *words: str, data: bytes = b"", index: Path | None = None, work: Path | None = None) -> bytes:
        done = self.attempt(*words, data=data, index=index, work=work)
        self.check_health(done)
        return git.output(done)

    def id(self, *words: str, data: bytes = b"", index: Path | None = None) -> str:
        return self.run(*words, data=data, index=index).decode().strip()

    def check_health(self, done: git.Done) -> None:
        said = git.text(done.stderr)
        if done.returncode and _DAMAGE.search(said) and not re.search("No space left|quota|Permission denied", said):
            self._drop_damaged()
            raise DamagedCache(
                f"the source cache in {self.root} was damaged ({git.error_text(done)}). "
                "The damaged part is removed; run the command again"
            )

    def has(self, *ids: str) -> bool:
        """Whether these trees are there with every file in them."""
        done = self.attempt("rev-list", "--objects", "--quiet", *(f"{name}^{{tree}}" for name in ids), "--")
        if done.returncode and re.search(rb"corrupt|inflate|unpack|is empty|packfile", done.stderr):
            self._drop_damaged()
        return done.returncode == 0

    def _drop_damaged(self) -> None:
        """git never rewrites an object that has a file. Intact objects stay, since other commands may use them."""
        objects = self.repository / "objects"
        with self.store.lock("sources-repair"):
            for pack in objects.glob("pack/pack-*.idx"):
                if self.attempt("verify-pack", str(pack)).returncode:
                    _unlink(pack, *pack.parent.glob(f"{pack.stem}.*"))
            report = git.text(self.attempt("fsck", "--no-dangling", "--no-full").stderr)
            for line in re.findall(r".*(?:corrupt|hash.*mismatch).*", report):
                _unlink(*(objects / name for name in re.findall(r"[0-9a-f]{2}/[0-9a-f]{38}", line)))

    def entries(self, tree: str, *, recursive: bool = True) -> dict[str, Entry]:
        rows = (row.split("\t", 1) for row in git.names(self.run("ls-tree", "-z", *["-r"] * recursive, tree)))
        return {path: Entry(about[:6], about[-40:]) for about, path in rows}

    def blobs(self, tree: str, paths: Sequence[str]) -> dict[str, bytes]:
        """The content of those of `paths` that are files."""
        asked = [path for path in paths if "\n" not in path and not path.startswith(("./", "../"))]
        done = self.attempt("cat-file", "--batch", data=git.joined(f"{tree}:{p}" for p in asked).replace(b"\0", b"\n"))
        done.returncode = done.returncode or int(bool(done.stderr))  # an unreadable object counts as missing
        self.check_health(done)
        answer, found, at = git.output(done), {}, 0
        for path in asked:
            end = answer.index(b"\n", at)
            header, at = answer[at:end].split(), end + 1
            if header[-1].isdigit():
                if header[1] == b"blob":
                    found[path] = answer[at : at + int(header[-1])]
                at += int(header[-1]) + 1
        return found

    def tree_of(self, entries: Mapping[str, Entry]) -> str:
        rows = git.joined(f"{entry.mode} {entry.id}\t{path}" for path, entry in sorted(entries.items()))
        with self.scratch() as folder:
            self.run("update-index", "-z", "--index-info", data=rows, index=folder / "index")
            return self.id("write-tree", index=folder / "index")

    def grafted(self, tree: str, changes: Mapping[str, Entry | None]) -> str:
        """`tree` with entries replaced or removed. Only the folders on their paths are read and written."""
        entries: dict[str, Entry | None] = dict(self.entries(tree, recursive=False))
        below: dict[str, dict[str, Entry | None]] = {}
        for path, entry in changes.items():
            name, _, rest = path.partition("/")
            (below.setdefault(name, {}) if rest else entries)[rest or name] = entry
        for name, inner in below.items():
            folder = entries.get(name)
            entries[name] = Entry(FOLDER, self.grafted(folder.id if folder else EMPTY_TREE, inner))
        kinds = {FOLDER: "tree", SUBMODULE: "commit"}
        rows = (
            f"{entry.mode} {kinds.get(entry.mode, 'blob')} {entry.id}\t{name}"
            for name, entry in entries.items()
            if entry and entry.id != EMPTY_TREE
        )
        return self.id("mktree", "-z", data=git.joined(rows))

    def recall(self, key: object, kind: type[Value]) -> Value | None:
        try:
            checksum, _, content = self._memo_file(key).read_bytes().partition(b"\n")
        except FileNotFoundError:
            return None
        return msgspec.json.decode(content, type=kind) if checksum == digest(content).encode() else None

    def remember(self, key: object, value: object) -> None:
        content = msgspec.json.encode(value)
        write_atomically(self._memo_file(key), digest(content).encode() + b"\n" + content)

    def once(
        self, key: object, kind: type[Value], make: Callable[[], Value], valid: Callable[[Value], bool] = lambda _: True
    ) -> Value:
        """The value cached on disk, if it is still `valid`. Otherwise one process computes it while others wait."""
        with self.store.lock(f"source-{digest(key)[:24]}"):
            value = self.recall(key, kind)
            if value is None or not valid(value):
                value = make()
                self.remember(key, value)
            return value

    def _memo_file(self, key: object) -> Path:
        return self.root / "notes-1" / digest(key)[:32]


def _unlink(*files: Path) -> None:
    for file in filter(Path.exists, files):
        file.chmod(0o600)  # Windows cannot delete a read-only file
        file.unlink()
