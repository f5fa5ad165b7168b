"""What commit messages say: which change a commit is, and whether it was reverted since."""

import re
from dataclasses import dataclass

from pipeline.sources.addresses import Address
from pipeline.sources.history import History, Logged

_PULL_LINK = re.compile(r"(https?://[^\s()]+?)/pull/(\d+)\b")
# A line that says what the commit is. "Fixes", "See" and "Follow-up to" speak of another change.
_CLAIM = re.compile(
    r"^[^\w\n]*(?:pull[ -]request(?: resolved)?|(?:cherry[ -]?pick|back[ -]?port|re-?land|port)(?:ed|s)?(?: of| from)?"
    r"|upstream(?: pr| pull request)?)[: ]+(?:pr )?(\S+)",
    re.IGNORECASE | re.MULTILINE,
)
_PICKED = "cherry[ -]picked from commit"
_REVERT = re.compile(r'^(?:\[[^\]]*\] *)*(?:revert(?:ed|s)?|back out)\b:? *"?', re.IGNORECASE)


@dataclass(frozen=True)
class Identity:
    """The names under which a change may stand in a history."""

    commits: tuple[str, ...] = ()
    pull_request: int | None = None
    repository: str | None = None  # the pull request's


def pull_request_of(message: str) -> tuple[str | None, int] | None:
    """The repository, if the message names it, and the number of the pull request that a commit is."""
    return next(iter(_pull_requests(message)), None)


def linked_pull_request(link: str) -> tuple[str, int] | None:
    match = _PULL_LINK.search(link)
    return (match[1], int(match[2])) if match else None


def _pull_requests(message: str) -> list[tuple[str | None, int]]:
    subject, claims = message.partition("\n")[0], _CLAIM.findall(message)
    if _reverts(message) % 2:  # it may be a pull request itself, but is not the one that it quotes
        subject, claims = _own_number(subject), []
    linked: list[tuple[str | None, int]] = [pull for claim in claims if (pull := linked_pull_request(claim))]
    numbers = re.findall(r"\((?:[\w./-]*)#(\d+)\)", subject) + re.findall(r"^Merge pull request #(\d+)", subject)
    numbers += [match[1] for claim in claims if (match := re.match(r"[\w./-]*#(\d+)\W*$", claim))]
    return linked + [(None, int(number)) for number in numbers if all(int(number) != pull[1] for pull in linked)]


def _own_number(revert: str) -> str:
    match = re.search(r'["#].*( \(#\d+\))$', revert)
    return match[1] if match else ""


def _reverts_pull_request(message: str, number: int | None) -> bool:
    subject = message.partition("\n")[0]
    named = re.findall(r"#(\d+)", subject.removesuffix(_own_number(subject)))
    named += re.findall(r"(?im)^Revert(?:s|ed) \S*(?:#|/pull/)(\d+)", message)
    return bool(_reverts(message) % 2) and str(number) in named


def _names_pull_request(message: str, identity: Identity) -> bool:
    """Forks number their pull requests anew, so a number counts only if it is not another repository's."""
    ours = Address.of(identity.repository or "")
    return any(
        number == identity.pull_request and not (link and ours.host and Address.of(link) != ours)
        for link, number in _pull_requests(message)
    )


def links_to(message: str, identity: Identity) -> bool:
    """Whether the message names the pull request beyond doubt, and not by a number alone."""
    return any(link and number == identity.pull_request for link, number in _pull_requests(message))


def _reverts(message: str) -> int:
    """How many times over: the revert of a revert is a landing."""
    depth, subject = 0, message.partition("\n")[0]
    while match := _REVERT.match(subject):
        depth, subject = depth + 1, subject[match.end() :]
    return depth


def _mentioned(pattern: str, message: str, commits: list[str]) -> bool:
    named = re.findall(rf"{pattern} ([0-9a-f]{{7,40}})", message, re.IGNORECASE)
    return any(commit.startswith(prefix) for prefix in named for commit in commits)


def standing(history: History, tip: str, identity: Identity) -> list[Logged]:
    """The commits in the history of `tip` that are this change and were not reverted since, oldest first."""
    words = [commit[:7] for commit in identity.commits]
    words += [f"{mark}{identity.pull_request}" for mark in ("#", "/pull/") if identity.pull_request]
    own = [commit for commit in identity.commits if history.contains(commit, tip)]
    landings = [found for commit in own for found in history.log("-1", commit)]
    undone: list[str] = []
    for commit in _mentioning(history, tip, words):
        message = commit.message
        if commit.id in own:
            continue
        targets = [landing for landing in landings if _mentioned("reverts commit", message, [landing.id])]
        if _mentioned("reverts commit", message, undone):
            landings.append(commit)
        elif (
            targets
            or _reverts_pull_request(message, identity.pull_request)
            or _mentioned("reverts commit", message, list(identity.commits))
        ):
            landings = [landing for landing in landings if targets and landing not in targets]
            undone.append(commit.id)
        elif _names_pull_request(message, identity) or _mentioned(_PICKED, message, list(identity.commits)):
            landings.append(commit)
    return landings


def _mentioning(history: History, tip: str, words: list[str]) -> list[Logged]:
    """With the commits that mention those in turn, as a revert may name nothing but an id."""
    while words:
        found = history.log("--fixed-strings", *(f"--grep={word}" for word in words), tip)
        if not (more := {commit.id[:7] for commit in found}.difference(words)) or len(words) > 500:
            return found
        words = [*words, *sorted(more)]
    return []
