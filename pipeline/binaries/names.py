"""Symbol names, so that the Itanium and MSVC spellings of one function compare equal."""

import re
from collections.abc import Iterable

import pycxxfilt

IMPORT_PREFIX = "__imp_"
MAX_MANGLED = 8_000  # characters; the demangler recurses, and a longer name can overflow its stack

_VERSION = re.compile(r"(?<!__real)(?<!__[xyz]mm)(?<=[^@])@@?[A-Za-z_][\w.]*$")
_WITH_RAW_NAME = re.compile(r" \((?:__imp_)?(\?\S+)\)$")  # link.exe prints both forms
_DECORATION = re.compile(
    r"__declspec\(\w+\)|\[thunk\]:|\[abi:\w+\]| \[clone [^\]]*\]| \(\.[\w.]+\)$|`(?:adjustor|vtordisp)\w*\{[^}]*\}'"
    r'|\b(?:public|protected|private):(?!:)|\bextern "C"|(?<=std::)(?:__cxx11|__1)::'
    r"|\b(?:class|struct|union|enum|static|virtual|__(?:cdecl|stdcall|fastcall|thiscall|vectorcall|ptr64|restrict))\b"
)
_STANDS_FOR = re.compile(
    r"^(?:(?:non-virtual|virtual|covariant return) thunk to"
    r"|thread-local (?:wrapper|initialization) routine for|TLS (?:wrapper|init) function for) "
)
_TABLE = re.compile(r"(?:construction vtable|vtable|VTT|typeinfo|typeinfo name|guard variable) for ")
_MSVC_TABLES = (
    (re.compile(r"^(?:const )?(.+)::`vftable'.*"), r"vtable for \1"),
    (re.compile(r"^(.+?) ?`RTTI Type Descriptor'"), r"typeinfo for \1"),
    (re.compile(r"(\w+)(<.*>)?::`(?:(?:scalar|vector) deleting|vbase) (?:dtor|destructor)'.*"), r"\1\2::~\1()"),
)
_STANDARD_TYPES = {
    "std::basic_string<char, std::char_traits<char>, std::allocator<char>>": "std::string",
    "std::basic_ostream<char, std::char_traits<char>>": "std::ostream",
    "std::basic_istream<char, std::char_traits<char>>": "std::istream",
    "decltype(nullptr)": "std::nullptr_t",
    "`anonymous namespace'": "(anonymous namespace)",
    "__int64": "long long",
}
# Text whose brackets and spaces belong to a name. `operator<<int>` is `operator<` with a template argument.
_ATOM = re.compile(
    r"\(anonymous namespace\)|`[^`']*'"
    r"|\boperator(?:\(\)|\[\]|<=>|<<=?(?=[<(]|$)|>>=?|->\*?|[<>]=?|[-+*/%^&|~!=,]+|\"\" ?| (?:new|delete)\b(?:\[\])?)"
)
_CONVERSION = re.compile(r"\boperator [^(]+")
_BRACKET = re.compile(r"[<>(){}\[\]]")
_OPENERS = {")": "(", "}": "{", "]": "[", ">": "<"}
_PARAMETERS = re.compile(r"(?<!decltype)(?<!decltype )\(#*\)(?!(?: const)?::)")
_DECLARATOR = re.compile(r" ?(?:[\w:]+::)?[*&]")
_LITERAL = re.compile(r"(?<=[< ])(?:\([\w: ]+\))?(-?\d+)[ul]*(?=[,>])")


def demangle(raw: str) -> str:
    """The readable form of a symbol, without `__imp_` or a symbol version. Other text comes back unchanged."""
    name = raw.removeprefix(IMPORT_PREFIX)
    if not name.startswith("?") and "@" in name:
        name = _VERSION.sub("", name)
    if not name.startswith(("_Z", "?")):  # the library would read a C function `f` as the type float
        return name
    try:
        return (len(name) <= MAX_MANGLED and pycxxfilt.demangle(name)) or name
    except ValueError:
        return name


def qualified_name(text: str) -> str:
    """`ns::Class::name<int>`, from a raw symbol or from what any linker prints for it."""
    name, _, _ = _split(text)
    if "<" not in name:
        return name
    name = re.sub(r"(::~?)(\w+)<.*>$", lambda m: m[1] + m[2] if _is_structor(name) else m[0], name)
    # MSVC writes `true` as 1 and drops casts and suffixes, and its int64_t is `long long` where Linux has `long`.
    name = re.sub(r"\btrue\b", "1", re.sub(r"\bfalse\b", "0", name))
    return _LITERAL.sub(r"\1", name).replace("long long", "long")


def parameters(text: str) -> tuple[str, ...] | None:
    """The parameter types in one spelling; None for data and for C names, which record none."""
    _, inside, _ = _split(text)
    if inside is None:
        return None
    return () if inside in ("", "void") else tuple(_pieces(inside, ", "))


def signature(text: str) -> str:
    """What tells overloads apart, such as `(int, char const*) const`; empty for data and C names."""
    types = parameters(text)
    return "" if types is None else f"({', '.join(types)}){_split(text)[2]}"


def is_among(text: str, others: Iterable[str]) -> bool:
    """Whether one of `others` is the same overload, however it is spelled."""
    identity = qualified_name(text), signature(text)
    return any((qualified_name(other), signature(other)) == identity for other in others)


def scopes(text: str) -> list[str]:
    """The parts of a name without template arguments: `ns`, `Class`, `name`. A vtable has those of its class."""
    name = _split(text)[0]
    if _TABLE.match(name):  # a local type of a template function starts with that function's return type
        name = _TABLE.sub("", name)
        name = _last_word(name, _outline(name))
    parts = _pieces(name, "::")
    return [part[: cut if (cut := _outline(part).find("<")) > 0 else None] for part in parts]


def _is_structor(name: str) -> bool:
    """MSVC repeats a class's template arguments on its constructor and destructor."""
    parts = scopes(name)
    return len(parts) > 1 and parts[-1].lstrip("~") == parts[-2]


def _pieces(text: str, separator: str) -> list[str]:
    pieces, start = [], 0
    for piece in _outline(text).split(separator):
        pieces.append(text[start : start + len(piece)])
        start += len(piece) + len(separator)
    return pieces


def _split(text: str) -> tuple[str, str | None, str]:
    """The name, the text of its parameters, and its `const`."""
    text = _one_spelling(text)
    if _TABLE.match(text):
        return text, None, ""
    outline = _outline(text)
    while group := _PARAMETERS.search(outline):
        inside = text[group.start() + 1 : group.end() - 1]
        if not _DECLARATOR.match(inside):
            const = " const" if text[group.end() :].startswith(" const") else ""
            return _last_word(text, outline[: group.start()]), inside, const
        text = inside  # `int (*name(char))(int)` returns a function pointer
        outline = _outline(text)
    return _last_word(text, re.sub(r"(?: ?\[#*\])+$", "", outline)), None, ""


def _last_word(text: str, outline: str) -> str:
    outline = outline.rstrip().replace(") const::", ")#const::")
    return text[max(map(outline.rfind, " *&")) + 1 : len(outline)]


def _one_spelling(text: str) -> str:
    text = text.strip()
    if both := _WITH_RAW_NAME.search(text):
        text = both[1]
    text = _DECORATION.sub("", demangle(text.strip('"')))
    text = re.sub(r"(?<!operator),", ", ", text)
    text = re.sub(r"(?<=[<(]) | (?=[<>),*&\[(])(?!\(anon)", "", " ".join(text.split()))
    text = re.sub(r"(?<=[)*])const\b", " const", text).replace("(void)", "()")
    if "`" in text:
        for pattern, replacement in _MSVC_TABLES:
            text = pattern.sub(replacement, text)
    for long, short in _STANDARD_TYPES.items():
        text = text.replace(long, short)
    return _STANDS_FOR.sub("", text)


def _outline(text: str) -> str:
    """`text` with `#` for everything inside brackets and operators, so that only its top level can match."""
    text = _ATOM.sub(lambda atom: "#" * len(atom[0]), text)
    parts: list[str] = []
    open_brackets: list[str] = []
    done = 0
    for bracket in _BRACKET.finditer(text):
        opener = _OPENERS.get(bracket[0])
        if opener is None:
            if not open_brackets:
                parts.append(text[done : bracket.end()])
                done = bracket.end()
            open_brackets.append(bracket[0])
        elif opener in (open_brackets[-1:] if opener == "<" else open_brackets):  # a lone `>` is a comparison
            while open_brackets.pop() != opener:
                pass
            if not open_brackets:
                parts.append("#" * (bracket.start() - done))
                done = bracket.start()
    return _CONVERSION.sub(lambda conversion: "#" * len(conversion[0]), "".join(parts) + text[done:])
