"""Patch files: their checksums, and their text as git wrote it."""

import codecs
import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pipeline.config.pins import Patch
from pipeline.errors import BadInput, Problem

MAX_BYTES = 256 * 2**20
MAIL_START = re.compile(rb"^(?=From [0-9a-f]{40} Mon Sep 17 )", re.MULTILINE)
_DIFF_START = re.compile(rb"^(diff --git |--- .*\n\+\+\+ )", re.MULTILINE)
_NO_COMMIT = "0" * 40
_HUNK = re.compile(rb"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


def _saved(file: Path) -> bytes:
    if not file.is_file():
        raise BadInput("expected a patch file here", file)
    if file.stat().st_size > MAX_BYTES:
        raise BadInput(f"the patch is larger than the limit of {MAX_BYTES // 2**20} MiB", file)
    return file.read_bytes()


def _all_crlf(content: bytes) -> bool:
    return content.count(b"\r\n") == content.count(b"\n") > 0


def _clean(saved: bytes) -> bytes:
    """git ends its own lines with LF, so a patch with CRLF on every line was converted."""
    content = saved.removeprefix(codecs.BOM_UTF8)
    content = content.replace(b"\r\n", b"\n") if _all_crlf(content) else content
    return content if content.endswith(b"\n") else content + b"\n"


def checksum(file: Path) -> str:
    """The same on every system: a byte-order mark and a conversion to CRLF do not count."""
    return hashlib.sha256(_clean(_saved(file))).hexdigest()


def checksum_fault(patch: Patch) -> Problem | None:
    if not patch.file:
        return None
    saved = _saved(patch.file)
    clean = _clean(saved)
    if patch.sha256 in [hashlib.sha256(form).hexdigest() for form in (saved, clean, clean.replace(b"\n", b"\r\n"))]:
        return None
    cause = "If the edit was meant, 'rocm-pipeline patches refresh' writes the new checksum"
    if saved.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        cause = "The file was saved as UTF-16; restore it"
    elif _all_crlf(saved):
        cause = f"The file has CRLF line ends: if a checkout made them, mark it '-text' in .gitattributes. {cause}"
    found = f"its checksum is {checksum(patch.file)}, but its queue says {patch.sha256 or 'none'}"
    return Problem(f"patch '{patch.name}' has changed: {found}. {cause}", str(patch.file))


def verify_checksums(patches: Iterable[Patch]) -> None:
    if faults := dict.fromkeys(filter(None, map(checksum_fault, patches))):
        raise BadInput.of(faults)


@dataclass(frozen=True)
class Mail:
    """One commit of a patch file. A plain diff is one mail, with whatever text stands before it."""

    header: bytes
    diff: bytes

    @classmethod
    def of(cls, commit: str | None, author: str, message: str, diff: bytes) -> "Mail":
        """As `git format-patch` writes it. `author` is the line of a commit: name, address, time and zone."""
        subject, _, body = message.strip().partition("\n")
        lines = [f"From {commit or _NO_COMMIT} Mon Sep 17 00:00:00 2001"]
        if stamp := re.fullmatch(r"(.*) (\d+) ([+-]\d{4})", author):
            date = datetime.fromtimestamp(int(stamp[2]), datetime.strptime(stamp[3], "%z").tzinfo)
            lines += [f"From: {stamp[1]}", f"Date: {date:%a, %d %b %Y %H:%M:%S %z}"]
        lines += [f"Subject: [PATCH] {subject}", "", *filter(None, [body.strip()]), "---", ""]
        return cls("\n".join(lines).encode(), diff)

    @property
    def commit(self) -> str | None:
        named = self.header[5:45].decode() if MAIL_START.match(self.header) else _NO_COMMIT
        return None if named == _NO_COMMIT else named

    def field(self, name: str) -> str:
        from email.header import decode_header, make_header

        fields = self.header.decode(errors="replace").partition("\n\n")[0]
        found = re.search(rf"^{name}: (.*(?:\n[ \t].*)*)", fields, re.MULTILINE)
        value = " ".join(found[1].split()) if found else ""
        return str(make_header(decode_header(value))) if "=?utf-8?" in value.lower() else value

    @property
    def message(self) -> str:
        text = re.split(r"(?m)^(?:---$|diff |Index: )", self.header.decode(errors="replace"))[0]
        if not (subject := re.sub(r"^\[PATCH[^\]]*\] *", "", self.field("Subject"))):
            return text.strip()
        return "\n\n".join([subject, text.partition("\n\n")[2]]).strip()


def read_mails(file: Path) -> list[Mail]:
    content = _clean(_saved(file))
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise BadInput("the patch is UTF-16, as PowerShell's '>' writes; make it with git's --output instead", file)
    if re.search(rb"^--- [^\t\n]* \n\+\+\+ [^\t\n]* $", content, re.MULTILINE):
        raise BadInput("spaces were added to the ends of the patch's lines, as by copying from a terminal", file)
    starts = [(part, _DIFF_START.search(part)) for part in MAIL_START.split(content)]
    if mails := [Mail(part[: start.start()], part[start.start() :]) for part, start in starts if start]:
        return mails
    raise BadInput("the file holds no diff; make it with 'git format-patch', 'git diff' or 'diff -u'", file)


@dataclass(frozen=True)
class Hunk:
    file: str  # as the diff spells it, with any prefix
    number: int  # in its file, from 1
    start: int
    header: str
    lines: list[bytes]


def hunks(diff: bytes) -> list[Hunk]:
    found: list[Hunk] = []
    lines, file, number = iter(diff.split(b"\n")), "", 0
    for line in lines:
        if line.startswith((b"--- ", b"+++ ")) and (name := line[4:].split(b"\t")[0].strip(b'"\r ')) != b"/dev/null":
            file, number = name.decode(errors="replace"), 0
        elif match := _HUNK.match(line):
            old, new, body, number = int(match[2] or 1), int(match[4] or 1), [], number + 1
            while (old > 0 or new > 0) and (row := next(lines, None)) is not None:
                if not row.startswith(b"\\"):
                    body.append(row.removesuffix(b"\r") or b" ")
                    old, new = old - (not row.startswith(b"+")), new - (not row.startswith(b"-"))
            found.append(Hunk(file, number, int(match[1]), match[0].decode(), body))
    return found
