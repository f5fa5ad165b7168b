"""The one loop that tries again after a network fault."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Self, TypeVar

from pipeline.errors import MachineError

PAUSES = (0.5, 1.5, 3.0)
CONTACT_SECONDS = 12  # a host that says nothing for this long is unreachable, and is not tried again
STALL_SECONDS = 180  # a server that has answered gets longer: it may be packing a large repository
MAX_WAIT = 120  # seconds in all that a server may ask one request to wait
Notify = Callable[[str], None]
Value = TypeVar("Value")


class Transient(MachineError):
    """A fault that is worth another try."""

    wait: float | None = None  # seconds, if the server said how long

    def after(self, wait: float | None) -> Self:
        self.wait = wait
        return self


class Unreachable(Transient):
    """The host never answered. It is tried again only while that fits in CONTACT_SECONDS."""


def silent(message: str) -> None:
    """The Notify of callers that show no progress."""


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a Retry-After header asks for. It holds a number or a date."""
    from email.utils import parsedate_to_datetime

    value = headers.get("retry-after", "").strip()
    with suppress(ValueError, OverflowError):
        return max(1, float(value) if value.isdecimal() else parsedate_to_datetime(value).timestamp() - time.time())
    return None


def retried(
    work: Callable[[], Value],
    notify: Notify = silent,
    pauses: Sequence[float] | None = None,
    sleep: Callable[[float], None] = time.sleep,
) -> Value:
    """A wait that the server asks for uses up none of the `pauses`, but counts towards MAX_WAIT."""
    remaining, silence, waited = iter(PAUSES if pauses is None else pauses), 0.0, 0.0
    while True:
        began = time.monotonic()
        try:
            return work()
        except Transient as fault:
            took, waited = time.monotonic() - began, waited + (fault.wait or 0)
            if (pause := fault.wait or next(remaining, None)) is None or waited > MAX_WAIT:
                raise
            silence = silence + took + pause if isinstance(fault, Unreachable) else 0
            if silence and silence + took > CONTACT_SECONDS:
                raise
            notify(f"trying again: {fault}")
            sleep(pause)
