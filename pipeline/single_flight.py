"""Memoises work across threads, so that it is done once however many cells ask for it."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, TypeVar

Value = TypeVar("Value")


class SingleFlight:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._results: dict[Hashable, Future[Any]] = {}

    def __call__(self, key: Hashable, work: Callable[[], Value]) -> Value:
        """The first caller with a key does the work. The others wait, and get the same result or exception."""
        mine: Future[Value] = Future()
        with self._lock:
            result: Future[Value] = self._results.setdefault(key, mine)
        if result is mine:
            try:
                mine.set_result(work())
            except BaseException as error:
                mine.set_exception(error)
        return result.result()
