"""Reads commit messages to tell whether a change has landed and was not reverted since, on any git host."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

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
_REVERTS = "(?:reverts commit|Original commit changeset:)"
_REVERT = re.compile(r'^(?:\[[^\]]*\] *)*(?:revert(?:ed|s)?|back out)\b:? *"?', re.IGNORECASE)


@dataclass(frozen=True)
class Identity:
    """The commit ids and the pull request by which a history may name a change."""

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


def proves(commit: Logged, identity: Identity) -> bool:
    """Whether the commit is the change beyond doubt: by its id, or by a link to the same repository's pull request.

    A number alone is never enough, because a fork's history also holds its upstream's pull request of that number.
    """
    ours, commits = Address.of(identity.repository or ""), list(identity.commits)
    links = (link for link, number in _pull_requests(commit.message) if link and number == identity.pull_request)
    return commit.id in commits or _mentioned(_PICKED, commit.message, commits) or ours in map(Address.of, links)


def has_title_of(commit: Logged, messages: Iterable[str]) -> bool:
    """Ignores tags such as `[release/2.9]`, and `(#N)`. It reads the body too, where a merge has the title."""

    def bare(line: str) -> str:
        return re.sub(r"^(?:\[[^\]]*\] *)*| *\([\w./-]*#\d+\)", "", line.strip()).lower()

    titles = {bare(message.partition("\n")[0]) for message in messages} - {""}
    return not titles.isdisjoint(map(bare, commit.message.splitlines()))


def _reverts(message: str) -> int:
    """How many reverts deep the subject is. The revert of a revert is a landing."""
    depth, subject = 0, message.partition("\n")[0]
    while match := _REVERT.match(subject):
        depth, subject = depth + 1, subject[match.end() :]
    return depth


def _mentioned(pattern: str, message: str, commits: list[str]) -> bool:
    named = re.findall(rf"{pattern} ([0-9a-f]{{7,40}})", message, re.IGNORECASE)
    return any(commit.startswith(prefix) for prefix in named for commit in commits)


@dataclass
class Landings:
    standing: list[Logged] = field(default_factory=list)  # not reverted since; each list is oldest first
    landed: list[str] = field(default_factory=list)
    reverts: list[str] = field(default_factory=list)


def follow(
    commits: Iterable[Logged],
    identity: Identity,
    known: Sequence[Logged] = (),
    *,
    by_number: bool = True,
    counts: Callable[[Logged], bool] = lambda _: True,
) -> Landings:
    """Lists a change's landings and reverts in `commits`. With `by_number`, a pull request's number is enough."""
    found = Landings(list(known), [commit.id for commit in known])
    for commit in commits:
        message = commit.message
        if commit.id in found.landed:
            continue
        targets = [landing for landing in found.standing if _mentioned(_REVERTS, message, [landing.id])]
        relands = _mentioned(_REVERTS, message, found.reverts)
        undoes = not relands and (
            targets
            or _mentioned(_REVERTS, message, list(identity.commits))
            or (by_number and _reverts_pull_request(message, identity.pull_request))
        )
        lands = relands or proves(commit, identity) or (by_number and _names_pull_request(message, identity))
        if undoes and counts(commit):
            found.standing = [landing for landing in found.standing if targets and landing not in targets]
            found.reverts.append(commit.id)
        elif lands and not undoes and counts(commit):
            found.standing.append(commit)
            found.landed.append(commit.id)
    return found


def standing(history: History, tip: str, identity: Identity) -> list[Logged]:
    """The commits in the history of `tip` that may be this change and were not reverted since, oldest first."""
    words = [commit[:7] for commit in identity.commits]
    words += [f"{mark}{identity.pull_request}" for mark in ("#", "/pull/") if identity.pull_request]
    own = [found for commit in identity.commits if history.contains(commit, tip) for found in history.log("-1", commit)]
    return follow(_mentioning(history, tip, words), identity, own).standing


def _mentioning(history: History, tip: str, words: list[str]) -> list[Logged]:
    """The commits that mention one of `words`, and those that mention them: a revert may name only a commit id."""
    while words:
        found = history.log("--fixed-strings", *(f"--grep={word}" for word in words), tip)
        if not (more := {commit.id[:7] for commit in found}.difference(words)) or len(words) > 500:
            return found
        words = [*words, *sorted(more)]
    return []
