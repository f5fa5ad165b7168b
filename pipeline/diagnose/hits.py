"""What one pass over a log finds."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

from msgspec import structs

from pipeline.diagnose.markers import UnitMark
from pipeline.diagnose.rule import Captures, Rule
from pipeline.diagnose.tracebacks import Traceback

NEAR = 60  # lines: how far apart two messages of one failure may be


class Line(NamedTuple):
    number: int
    text: str


@dataclass(eq=False)
class Hit:
    """A line that a rule recognised."""

    rule: Rule
    line: int
    text: str
    captures: Captures
    objects: list[str] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)  # the earlier line that belongs to it
    after: list[str] = field(default_factory=list)  # the lines that continue it
    preceding: list[Line] = field(default_factory=list)  # what was printed just before a wrapper or a crash
    streams: list[str] = field(default_factory=list)
    raised: bool = False  # it is the text of an exception
    annotated: bool = False  # the CI marked it as an error
    traceback: Traceback | None = None
    probable: bool = False
    repeats: int = 1
    last_read: bool = False  # later lines like it were skipped

    def take(self, captures: Captures) -> None:
        if "object" in captures:
            self.objects.append(captures["object"])
        if "detail" in captures:
            self.details.append(captures["detail"])
        self.captures = captures | self.captures

    @property
    def from_pytest(self) -> bool:
        return self.raised and self.text.lstrip().startswith("E  ")

    @property
    def raised_in(self) -> str | None:
        """`test` or `configure`, if the frames of its traceback show that."""
        return self.traceback.kind if self.traceback else None

    def with_rule(self, **changes: Any) -> Self:
        return replace(self, rule=structs.replace(self.rule, **changes))

    def agrees(self, other: Self, group: str) -> bool:
        """False only if both name a file, and not the same one."""
        return len({hit.captures[group] for hit in (self, other) if group in hit.captures}) < 2

    def explains(self, effect: Self) -> bool:
        named = effect.rule.name in self.rule.explains or effect.rule.kind in self.rule.explains
        near = abs(self.line - effect.line) <= NEAR
        return named and near and self.agrees(effect, "output") and self.agrees(effect, "object")


@dataclass
class Scan:
    hits: list[Hit]
    marks: list[UnitMark]
    ending: list[Line]  # the last lines that have text
    last_line: int  # the number of the last of them
    failed_units: list[Hit]  # lines that mark a unit as failed, in words that no rule knows
