"""A user's file of rules, checked so that each fault has its line."""

from pathlib import Path
from typing import Annotated, Any, Self

import msgspec
import re2
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pipeline.config.schema import Model, read_model
from pipeline.diagnose.rule import Role, Rule, compiled


def _valid_pattern(pattern: str) -> str:
    try:
        compiled(pattern)
    except re2.error as error:
        raise ValueError(f"not an RE2 pattern: {error.args[0].decode(errors='replace')}") from error
    return pattern


def _word(text: str) -> str:
    word = text.strip().lower()
    if not (word.isascii() and word.replace("-", "").replace("_", "").isalnum()):
        raise ValueError(f"expected one word of letters, digits and dashes, not '{text}'")
    return word


def _one_line(text: str) -> str:
    if not text.isprintable():
        raise ValueError("a phrase is plain text within one line")
    return text


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


_Word = Annotated[str, AfterValidator(_word)]
_Phrase = Annotated[str, Field(min_length=3, max_length=200), AfterValidator(_one_line)]
_Patterns = Annotated[list[Annotated[str, AfterValidator(_valid_pattern)]], BeforeValidator(_as_list)]


class RuleEntry(Model):
    name: _Word
    text: Annotated[list[_Phrase], BeforeValidator(_as_list), Field(min_length=1)]
    kind: _Word = "unclassified"
    role: Annotated[Role, BeforeValidator(lambda role: str(role).strip().lower())] = "cause"
    summary: str = ""
    any_case: bool = False
    match: _Patterns = Field(default_factory=list)
    unless: _Patterns = Field(default_factory=list)
    earlier: _Patterns = Field(default_factory=list)
    continues: _Patterns = Field(default_factory=list)
    later: _Patterns = Field(default_factory=list)
    explains: Annotated[list[_Word], BeforeValidator(_as_list)] = Field(default_factory=list)
    recoverable: bool = False

    @model_validator(mode="after")
    def _has_kind(self) -> Self:
        if self.role in ("cause", "hint") and self.kind == "unclassified":
            raise ValueError(f"'kind' is missing; a {self.role} needs one, such as link, compile or infrastructure")
        return self


class _RuleFile(Model):
    rules: list[RuleEntry]


def read_rules(path: Path) -> list[Rule]:
    return [msgspec.json.decode(entry.model_dump_json(), type=Rule) for entry in read_model(_RuleFile, path).rules]
