"""What is wrong with a set of pins."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from pathlib import Path

from pipeline.config.values import matches_any
from pipeline.errors import BadInput, MachineError, PipelineError
from pipeline.pins.hosts import Hosts
from pipeline.pins.model import Pin, counterparts
from pipeline.pins.upstream import commit_pins
from pipeline.record.findings import Finding, Location, finding_id, merge_findings
from pipeline.sources.addresses import Address
from pipeline.sources.pinned_by import NotPinned
from pipeline.sources.torch_pins import PIN_FOLDERS, RELATED_COMMITS, NamedPin, named_pins, project

_EXACT_VERSION = re.compile(r"\d+(\.\d+)+[\w.+]*")
_VERSIONED_IMAGE = re.compile(r".*(@sha256:[0-9a-f]{64}|:[^/]*\d[^/]*)")


@dataclass(frozen=True)
class NotChecked:
    pin: str
    what: str
    reason: str


@dataclass
class PinFindings:
    findings: list[Finding] = field(default_factory=list)
    allowed: list[Finding] = field(default_factory=list)  # findings that a current allowance excuses
    not_checked: list[NotChecked] = field(default_factory=list)


def check_pins(pins: Sequence[Pin], trusted: list[str], hosts: Hosts | None, today: date) -> PinFindings:
    """Without `hosts`, only what needs no network is checked."""
    checker = _Checker(pins, hosts, today)
    for pin in pins:
        if pin.unresolved:
            checker.report_unresolved(pin)
        else:
            checker.result.findings += _floating(pin)
    for pin in checker.commits:
        checker.check_owner(pin, trusted)
        checker.check_agreement(pin)
    for pin in checker.commits:
        checker.check_branch(pin)
        checker.check_against_torch(pin)
    result = checker.result
    return PinFindings(merge_findings(result.findings), merge_findings(result.allowed), result.not_checked)


def _finding(pin: Pin, kind: str, message: str, *identity: str) -> Finding:
    return Finding(
        id=finding_id(kind, pin.kind, pin.name, pin.scope, pin.value, *identity),
        kind=kind,
        message=f"{pin.label} {message}",
        input=str(pin.file),
        line=pin.line,
        cells=list(pin.cells),
        component=pin.name,
        location=Location(str(pin.file), pin.line),
    )


def _floating(pin: Pin) -> Iterator[Finding]:
    if pin.kind in ("git", "patch") and pin.abbreviated:
        yield _finding(pin, "abbreviated", f"is pinned to the abbreviated id {pin.value}; write all 40 digits")
    elif pin.kind in ("git", "patch") and not pin.exact:
        ref = pin.value or pin.branch or "HEAD"
        yield _finding(pin, "floating", f"floats on '{ref}', which can move; pin a full commit id")
    elif pin.kind == "archive" and not pin.value:
        yield _finding(pin, "floating", "has no 'sha256', so its content can change")
    elif pin.kind == "rocm" and not _EXACT_VERSION.fullmatch(pin.value):
        yield _finding(pin, "floating", f"floats on ROCm '{pin.value}'; pin one version")
    elif pin.kind == "image" and (not _VERSIONED_IMAGE.fullmatch(pin.value) or pin.value.endswith("latest")):
        yield _finding(pin, "floating", f"floats on the image '{pin.value}'; pin a digest or a version")


def _is_trusted(url: str, owners: list[str]) -> bool:
    """A bare owner is GitHub's: anyone can take the same name on another host. A folder has no owner."""
    address = Address.of(url)
    if not address.host:  # `github.com/owner/name` is no folder, though git would take it for one
        return not url or url.startswith(("file:", ".", "~")) or Path(url).is_absolute() or Path(url).is_dir()
    names = [f"{address.host}/{address.owner}", *([address.owner] if address.on_github else [])]
    return any(matches_any(name, owners) for name in names)


class _Checker:
    def __init__(self, pins: Sequence[Pin], hosts: Hosts | None, today: date) -> None:
        self.result = PinFindings()
        self.commits = [pin for pin in pins if pin.kind == "git"]
        self._hosts = hosts
        self._today = today

    def report_unresolved(self, pin: Pin) -> None:
        if isinstance(pin.fault, NotPinned):
            self._report(pin, "not-named-by-torch", f"has no commit: {pin.fault}")
        else:
            what = f"that {pin.pinned_by} names it"
            self.result.not_checked.append(NotChecked(pin.label, what, str(pin.fault or "offline")))

    def check_owner(self, pin: Pin, trusted: list[str]) -> None:
        if not _is_trusted(pin.address, trusted):
            message = f"comes from {pin.shown_address}, outside the trusted owners ({', '.join(trusted)})"
            self._unless_allowed(pin, _finding(pin, "untrusted", message))

    def check_agreement(self, pin: Pin) -> None:
        """Rows of one project must agree. In a matrix, a pin differs by system on purpose."""
        first = next(other for other in self.commits if project(other.name) == project(pin.name))
        if not pin.recipe and first.target != pin.target:
            earlier = f"line {first.line} has {first.value} of {first.shown_address}"
            self._report(pin, "disagreement", f"is {pin.value} of {pin.shown_address}, but {earlier}")

    def check_branch(self, pin: Pin) -> None:
        if not (pin.exact and pin.address and pin.branch):
            return
        with self._or_not_checked(pin, f"that it is on '{pin.branch}'"):
            found, address = self._online().on_branch(pin.address, pin.value, pin.branch), pin.shown_address
            if found is None:
                self._report(pin, "not-on-branch", f"follows '{pin.branch}', which is not in {address}")
            elif not found:
                self._report(pin, "not-on-branch", f"is {pin.value}, which is not on '{pin.branch}' of {address}")

    def check_against_torch(self, pin: Pin) -> None:
        if pin.recipe is None and pin.file.name == RELATED_COMMITS:
            own = counterparts(pin, commit_pins(pin.file.parent / PIN_FOLDERS[0]))
            self._compare(pin, [NamedPin(other.value, None, other.file.name) for other in own], "torch")
        elif pin.recipe and pin.recipe != "pytorch" and not pin.pinned_by:
            for torch in self.commits:
                if torch.recipe == "pytorch" and set(torch.cells) & set(pin.cells):
                    self._check_against(pin, torch)

    def _check_against(self, pin: Pin, torch: Pin) -> None:
        with self._or_not_checked(pin, f"that it is the one that {torch.label} pins"):
            if not torch.exact:
                raise BadInput(f"{torch.label} has no full commit id")
            own = named_pins(partial(self._online().file_at, torch.address, torch.value), pin.name, pin.address)
            self._compare(pin, own, torch.label)

    def _compare(self, pin: Pin, own: list[NamedPin], torch: str) -> None:
        if own and pin.exact and all(other.commit != pin.value for other in own):
            message = f"is {pin.value}, but {torch} pins {own[0].commit} in {Path(own[0].file).name}"
            self._unless_allowed(pin, _finding(pin, "differs-from-torch", message, torch))

    def _online(self) -> Hosts:
        if self._hosts is None:
            raise MachineError("offline")
        return self._hosts

    @contextmanager
    def _or_not_checked(self, pin: Pin, what: str) -> Iterator[None]:
        """Lists the check as not made, with the reason, if an error stops it."""
        try:
            yield
        except PipelineError as error:
            self.result.not_checked.append(NotChecked(pin.label, what, str(error)))

    def _report(self, pin: Pin, kind: str, message: str) -> None:
        self.result.findings.append(_finding(pin, kind, message))

    def _unless_allowed(self, pin: Pin, finding: Finding) -> None:
        in_force = pin.allow is not None and self._today <= pin.allow.until
        if pin.allow:
            finding.message += f"; {'allowed until' if in_force else 'its allowance ended on'} {pin.allow.until}"
            finding.message += f": {pin.allow.reason}"
        (self.result.allowed if in_force else self.result.findings).append(finding)
