"""Opening a history. All of a command's work is one transaction, so a kill or a second writer loses nothing."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pipeline.errors import BadInput, MachineError

FORMAT = 1
APPLICATION_ID = b"ROCm"
WAIT_SECONDS = 1800  # for another writer
_MAGIC = b"SQLite format 3\0"
_MACHINE_FAULTS = ("BUSY", "FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "NOMEM")


def check_header(path: Path) -> bool:
    """Returns False for an empty file. SQLite may write to a database that it opens, so the bytes are read directly."""
    try:
        with path.open("rb") as file:
            header = file.read(100)
    except FileNotFoundError as error:
        raise BadInput("no such history; `history add` starts one", path) from error
    if header and (header[:16], header[68:72]) != (_MAGIC, APPLICATION_ID):
        raise BadInput("the file is not a history of rocm-pipeline, so it was left as it is; name another", path)
    if (found := int.from_bytes(header[60:64])) > FORMAT:
        raise BadInput(f"the history has the newer format {found}; this release reads up to {FORMAT}, so upgrade", path)
    return bool(header)


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    with _connected(path if check_header(path) else None) as db:
        db.execute("BEGIN")
        yield db


def check_history(path: Path) -> None:
    """Refuses a file that is not a usable history, before a build spends hours."""
    with reading(path) as db:
        if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise sqlite3.DatabaseError(verdict)


@contextmanager
def writing(path: Path, *, create: bool = False) -> Iterator[sqlite3.Connection]:
    if create and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    check_header(path)
    with _connected(path) as db:
        db.execute("BEGIN IMMEDIATE")
        yield db
        db.execute("COMMIT")
        if db.execute("PRAGMA freelist_count").fetchone()[0] * 10 > db.execute("PRAGMA page_count").fetchone()[0]:
            db.execute("VACUUM")


@contextmanager
def _connected(path: Path | None) -> Iterator[sqlite3.Connection]:
    """Even a reader opens the file for writing where it can, in order to roll back what a killed writer left."""
    address = f"{path.resolve().as_uri()}?mode=rw" if path else ":memory:"
    try:
        with closing(sqlite3.connect(address, WAIT_SECONDS, isolation_level=None, uri=True)) as db:
            db.execute("PRAGMA foreign_keys = ON")
            db.execute("PRAGMA cache_size = -65536")
            _create_tables(db)
            yield db
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_").startswith(_MACHINE_FAULTS):
            raise MachineError(f"the history cannot be used, and is unchanged: {error}", path) from error
        raise BadInput(f"the history is damaged: {error}", path) from error


def _create_tables(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA user_version").fetchone()[0]:
        return
    db.execute("BEGIN IMMEDIATE")
    if not db.execute("PRAGMA user_version").fetchone()[0]:  # another writer may have been first
        for statement in Path(__file__).with_name("schema.sql").read_text(encoding="utf-8").split(";"):
            db.execute(statement)
        db.execute(f"PRAGMA application_id = {int.from_bytes(APPLICATION_ID)}")
        db.execute(f"PRAGMA user_version = {FORMAT}")
    db.execute("COMMIT")
