"""Finding hundreds of fixed phrases at once, with Hyperscan."""

import functools
import os
import re
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import hyperscan

Phrase = tuple[bytes, bool]  # the text, and whether it matches in any case

_WORKERS = min(4, os.cpu_count() or 1)
_BLOCKS_AHEAD = 8


@dataclass(frozen=True)
class Block:
    data: bytes
    newlines: int = 0
    clear: int = 0  # no phrase starts before this offset


class Finder:
    def __init__(self, phrases: Iterable[Phrase], *, whole_words: bool = False) -> None:
        self.phrases = tuple(phrases)
        self._database = _database(self.phrases, whole_words)
        self._thread = threading.local()

    def all_in(self, data: bytes) -> set[Phrase]:
        found: set[Phrase] = set()
        self._database.scan(data, lambda index, *_: found.add(self.phrases[index]), scratch=self._scratch())
        return found

    def first_in(self, data: bytes, position: int = 0, limit: int | None = None) -> int | None:
        """Where the first phrase between `position` and `limit` starts."""
        starts: list[int] = []

        def stop(index: int, _start: int, end: int, _flags: int, _context: object) -> bool:
            starts.append(position + end - len(self.phrases[index][0]))
            return True

        try:
            self._database.scan(memoryview(data)[position:limit], stop, scratch=self._scratch())  # type: ignore[type-var]
        except hyperscan.ScanTerminated:
            return starts[0]
        return None

    def survey(self, blocks: Iterable[bytes]) -> Iterator[Block]:
        """Most blocks of a large log hold no phrase. Threads find that out, as Hyperscan releases the GIL."""
        with ThreadPoolExecutor(_WORKERS) as pool:
            ahead: deque[Future[Block]] = deque()
            for data in blocks:
                ahead.append(pool.submit(self._surveyed, data))
                if len(ahead) > _BLOCKS_AHEAD:
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)

    def _surveyed(self, data: bytes) -> Block:
        first = self.first_in(data)
        newlines = len(data) - len(data.replace(b"\n", b""))  # twice as fast as `count`
        return Block(data, newlines, len(data) if first is None else first)

    def _scratch(self) -> hyperscan.Scratch:
        if not hasattr(self._thread, "scratch"):
            self._thread.scratch = hyperscan.Scratch(self._database)
        scratch: hyperscan.Scratch = self._thread.scratch
        return scratch


@functools.lru_cache(maxsize=8)
def _database(phrases: tuple[Phrase, ...], whole_words: bool) -> hyperscan.Database:
    database = hyperscan.Database()
    once = hyperscan.HS_FLAG_SINGLEMATCH * whole_words  # a common word is in a file many times
    database.compile(
        expressions=[rb"\b%b\b" % re.escape(text) if whole_words else text for text, _ in phrases],
        ids=list(range(len(phrases))),
        flags=[once | hyperscan.HS_FLAG_CASELESS * any_case for _, any_case in phrases],
        literal=not whole_words,
    )
    return database
