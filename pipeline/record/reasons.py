"""Why something did not run: a sentence for people, and a code for programs."""

from typing import NamedTuple


class Reason(NamedTuple):
    text: str
    code: str


NONE = Reason("", "")
INTERRUPTED = Reason("the run was interrupted", "interrupted")
NO_TEST = Reason("--no-test", "no-test")
UNTIL_CONFIGURE = Reason("--until configure", "until")
OTHER_SHARD = Reason("--shard named another", "other-shard")
NOT_REPORTED = Reason("no run reported it: its job died or never started", "not-reported")
PATCHED_CELL_STOPPED = Reason("the patched cell did not get as far as its build", "earlier-failure")

# These codes mean that the user or the workflow left the work to another job.
DEFERRED = {NO_TEST.code, OTHER_SHARD.code}

_SENTENCES = dict((INTERRUPTED, NO_TEST, OTHER_SHARD, NOT_REPORTED, PATCHED_CELL_STOPPED))
_PHRASES = {
    "no test matches ": "no-match",
    ", which did not build": "dependency-failed",
    " did not build": "not-built",
    " failed at its stage ": "earlier-failure",
    "builds on ": "other-system",
}


def code_for_old_record(text: str) -> str:
    """Runs of release 204d1ca have only the sentence."""
    known = _SENTENCES.get(text) or next((code for phrase, code in _PHRASES.items() if phrase in text), None)
    return known or ("gate" if text.startswith("needs ") else "machine-fault" if text else "unknown")
