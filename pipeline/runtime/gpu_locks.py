"""Reserves GPUs for a suite, against other threads and other commands that use the same cache."""

import itertools
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from pipeline.executors.gpus import Gpu
from pipeline.store.entries import Store


@contextmanager
def reserve_gpus(store: Store, gpus: Sequence[Gpu], usable: Sequence[int], count: int) -> Iterator[list[int]]:
    """Waits until `count` of the GPUs at the indices `usable` are free, and yields their indices."""
    taken: list[int] = []
    with ExitStack() as held:
        with store.lock("gpus"):  # one suite acquires GPUs at a time, which rules out a deadlock
            for attempt in itertools.count():
                for index in (index for index in usable if index not in taken and len(taken) < count):
                    name = re.sub(r"\W", "-", f"gpu-{gpus[index].vendor}-{gpus[index].device or index}")
                    with suppress(Timeout):
                        held.enter_context(FileLock(store.root / "locks" / name, timeout=0))
                        taken.append(index)
                if len(taken) == count:
                    break
                if attempt == 100:
                    store.notify("waiting for a GPU that another suite uses")
                store.while_waiting()
                time.sleep(0.1)
        yield sorted(taken)
