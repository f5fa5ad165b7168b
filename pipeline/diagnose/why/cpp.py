"""Finds where C, C++, CUDA and HIP text uses, declares or defines a name. It expands no macro."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from pipeline.diagnose.why.templates import arguments_in
from pipeline.record.evidence import Site
from pipeline.record.findings import Location

Role = Literal["reference", "declaration", "definition"]
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".inc", ".ipp", ".tpp")

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<!\w)'(?:\\.|[^'\\\n])+'""", re.DOTALL
)
_DIRECTIVE = r"^[ \t]*\#[ \t]*(?P<directive>\w+)(?P<rest>(?:\\\n|[^\n])*)"
_NAMESPACE = re.compile(r"\bnamespace\b\s*([\w:\s]*?)(?:\s+\w+\s*\(.*\))?\s*$", re.DOTALL)
_CLASS = re.compile(r"\b(?:class|struct|union)\b[^()=]*?(\w+)(?:<[^{]*>)?(?:\s+final)?\s*(?::(?!:)[^()]*)?$")
_ATTRIBUTE = re.compile(r"\b(?:__declspec|__attribute__|alignas)\s*\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_QUALIFIERS = re.compile(r"(?:\w+\s*(?:<[^;{}]*?>)?\s*::\s*)+$")
_ARGUMENTS = re.compile(r"<[^<>]*>")
_OPENS_CALL = re.compile(r"\s*(?:<<<|(?:<[^;{}()]*>)?\s*\()")
_WRITTEN_ARGUMENTS = re.compile(r"\s*(?!<<)(<[^;{}()]*?>)?\s*(?:<<<|\()")
_INSTANTIATION = re.compile(r"\s*template\b(?!\s*<)")
_GENERIC = re.compile(r"\btemplate\s*<\s*\w")
_NEAR = 400  # characters that a declaration may have before its name
_TEXT_LENGTH = 200


@dataclass
class _Conditional:
    scopes: list[str | None]  # as they were at the #if
    tested: list[str]
    is_else: bool = False
    is_guard: bool = False

    def conditions(self) -> list[str]:
        if self.is_guard:
            return []
        failed = self.tested if self.is_else else self.tested[:-1]
        return [*map(_negated, failed), *self.tested[len(failed) :]]


@dataclass
class _Walk:
    code: str
    scopes: list[str | None] = field(default_factory=list)  # None for a body or an initialiser
    branches: list[_Conditional] = field(default_factory=list)
    statement: int = 0

    def directive(self, word: str, rest: str, end: int) -> None:
        rest = " ".join(rest.replace("\\\n", " ").split())
        tested = f"!defined({rest})" if word.endswith("ndef") else f"defined({rest})" if word.endswith("def") else rest
        if word.startswith("if"):
            guard = word == "ifndef" and re.match(rf"\s*#\s*define\s+{re.escape(rest)}\b", self.code[end : end + _NEAR])
            self.branches.append(_Conditional(list(self.scopes), [tested], is_guard=bool(guard)))
        elif word.startswith("el") and self.branches:
            branch = self.branches[-1]
            self.scopes = list(branch.scopes)  # each branch may open the same brace
            branch.is_else = word == "else"
            branch.tested += [] if branch.is_else else [tested]
        elif word == "endif" and self.branches:
            self.branches.pop()
        if not self.code[self.statement : end].lstrip()[:1].isidentifier():
            self.statement = end

    def punctuation(self, mark: str, at: int) -> None:
        if mark == "{":
            self.scopes.append(None if None in self.scopes else _scope_opened_by(self.before(at)))
        elif mark == "}" and self.scopes:
            self.scopes.pop()
        self.statement = at + 1

    def before(self, at: int) -> str:
        text = self.code[max(self.statement, at - _NEAR) : at]
        return _ATTRIBUTE.sub("", re.sub(r"(?m)^[ \t]*#.*", "", text))


def sites(file: str, text: str, word: str) -> Iterator[tuple[Role, Site]]:
    walk = _Walk(_NOT_CODE.sub(lambda found: re.sub(r"[^\n]", " ", found[0]), text))
    name = r"(?<![\w~])" + re.escape(word).replace("operator", r"operator\s*") + r"(?!\w)"
    lines = text.split("\n")
    for token in re.finditer(rf"{_DIRECTIVE}|(?P<mark>[{{}};])|{name}", walk.code, re.MULTILINE):
        if token["mark"]:
            walk.punctuation(token["mark"], token.start())
        elif not token["directive"]:
            yield _site(walk, token.span(), word, file, lines, in_macro=False)
        else:
            if token["directive"] == "define" and (used := re.compile(name).search(walk.code, *token.span("rest"))):
                yield _site(walk, used.span(), word, file, lines, in_macro=True)
            walk.directive(token["directive"], token["rest"], token.end())


def _site(
    walk: _Walk, span: tuple[int, int], word: str, file: str, lines: list[str], *, in_macro: bool
) -> tuple[Role, Site]:
    start, end = span
    before = walk.before(start)
    qualifiers = _QUALIFIERS.search(before)
    written = re.findall(r"\w+", _without_arguments(qualifiers[0])) if qualifiers else []
    role = "reference" if in_macro or None in walk.scopes else _role(before, walk.code, end)
    around = [] if role == "reference" else [part for scope in walk.scopes if scope for part in scope.split("::")]
    if written and written[0] in around:  # `void a::f()` inside namespace a
        around = around[: around.index(written[0])]
    own = _WRITTEN_ARGUMENTS.match(walk.code, end)
    arguments = arguments_in((qualifiers[0] if qualifiers else "") + ((own and own[1]) or ""))
    line = walk.code.count("\n", 0, start) + 1
    return role, Site(
        location=Location(file, line),
        name="::".join(part for part in (*around, *written, word) if part != "?"),
        arguments="" if role != "reference" and _GENERIC.search(before) else arguments[:_TEXT_LENGTH],
        text=lines[line - 1].strip()[:_TEXT_LENGTH],
        conditions=[condition for branch in walk.branches for condition in branch.conditions()],
        is_call=role == "reference" and _OPENS_CALL.match(walk.code, end) is not None,
        is_local=role == "definition" and ("?" in around or re.search(r"\b(static|inline)\b", before) is not None),
    )


def _role(before: str, code: str, end: int) -> Role:
    """Classifies a name that stands outside any function body."""
    if before.count("(") > before.count(")") or re.search(r"=|\busing\b", _without_arguments(before)):
        return "reference"
    if re.search(r"\b(?:class|struct)\s+(?:[A-Z_]+\s+)?$", before):
        return "declaration"
    ending = re.compile(r"[;{]|$").search(code, end)
    rest = code[end : ending.end() if ending else end]
    if _OPENS_CALL.match(rest):
        is_defined = rest.endswith("{") or re.search(r"=\s*default", rest) or _INSTANTIATION.match(before)
        return "definition" if is_defined else "declaration"
    if not re.match(r"\s*[\[=;{,]", rest):
        return "reference"
    is_member = re.search(r"\bstatic\b", before) and re.match(r"[^={]*;", rest)
    return "declaration" if is_member or (re.search(r"\bextern\b", before) and "=" not in rest) else "definition"


def _scope_opened_by(head: str) -> str | None:
    """`?` for an unnamed namespace, and empty for what adds nothing to a name."""
    if namespace := _NAMESPACE.search(head):
        return "" if re.search(r"\binline\s+namespace", head) else "".join(namespace[1].split()) or "?"
    if re.search(r"\bextern\s*$", head):
        return ""
    named = _CLASS.search(_without_arguments(head))
    return named[1] if named else None


def _without_arguments(text: str) -> str:
    count = 1
    while count:
        text, count = _ARGUMENTS.subn("", text)
    return text


def _negated(condition: str) -> str:
    if re.fullmatch(r"!?(defined\(\w+\)|\w+)", condition):
        return condition[1:] if condition.startswith("!") else f"!{condition}"
    return f"!({condition})"
