"""Gives the wheel in a folder its version, and what its build left out. `release` uses `rewrite` too."""

import argparse
import base64
import csv
import hashlib
import io
import re
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

METADATA = re.compile(r"[^/]+\.dist-info/METADATA")


def record_row(path: str, content: bytes) -> tuple[str, str, int]:
    checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return path, f"sha256={checksum}", len(content)


def with_git_version(module: bytes, commit: str) -> bytes:
    """The build sees no .git, so torch's version.py says 'Unknown'."""
    line = f"git_version = {commit!r}".encode()
    edited, count = re.subn(rb"(?m)^git_version\b[^\r\n]*", line, module)
    return edited if count else module + b"\n" + line + b"\n"


def with_torch_required(metadata: bytes, version: str) -> bytes:
    """The project's own requirements stay, and pip satisfies both."""
    line = f"Requires-Dist: torch=={version}".encode()
    return re.sub(rb"(?m)^Version: \S+(\r?\n)", lambda found: found[0] + line + found[1], metadata, count=1)


def rewrite(wheel: Path, version: str, added: list[str], edit: Callable[[str, bytes], bytes]) -> Path:
    """Replaces the wheel. `edit` gets the path and content of each file in it, and returns the new content."""
    name, old, tags = wheel.name.split("-", 2)
    finished, draft = wheel.with_name(f"{name}-{version}-{tags}"), wheel.with_suffix(".part")
    own_folder = re.compile(rf"^([^/]+)-{re.escape(old)}(\.dist-info/|\.data/)")
    rows: list[tuple[object, ...]] = []
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as target:
        for path in added:
            target.writestr(path, content := Path(path).read_bytes())
            rows.append(record_row(path, content))
        for member in source.infolist():
            content = edit(member.filename, source.read(member))
            member.filename = own_folder.sub(rf"\1-{version}\2", member.filename)
            if re.fullmatch(r"[^/]+\.dist-info/RECORD", member.filename):
                record = member
                continue
            if METADATA.fullmatch(member.filename):
                content = re.sub(rb"(?m)^Version: \S+", f"Version: {version}".encode(), content, count=1)
            target.writestr(member, content)
            rows += [] if member.is_dir() else [record_row(member.filename, content)]
        listing = io.StringIO()
        csv.writer(listing, lineterminator="\n").writerows([*rows, (record.filename, "", "")])
        target.writestr(record, listing.getvalue())
    wheel.unlink()
    return draft.replace(finished)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--version", help="what precedes the +, in place of the project's own")
    parser.add_argument("--local-version", default="")
    parser.add_argument("--include", action="append", default=[], help="a glob on files of the current folder")
    parser.add_argument("--torch-commit", help="for git_version in torch/version.py")
    parser.add_argument("--require-torch", metavar="VERSION")
    args = parser.parse_args()

    def edit(path: str, content: bytes) -> bytes:
        if args.torch_commit and path == "torch/version.py":
            return with_git_version(content, args.torch_commit)
        if args.require_torch and METADATA.fullmatch(path):
            return with_torch_required(content, args.require_torch)
        return content

    wheels = list(args.folder.glob("*.whl"))
    if len(wheels) != 1:
        sys.exit(f"rocm-pipeline: error: the build left {len(wheels)} wheels, and must leave one")
    wheel, old = wheels[0], wheels[0].name.split("-")[1]
    version = "+".join(filter(None, (args.version or old.partition("+")[0], args.local_version)))
    with zipfile.ZipFile(wheel) as archive:
        wanted = {file.as_posix() for glob in args.include for file in Path().glob(glob)}
        added = sorted(wanted.difference(archive.namelist()))
    if added or version != old or args.torch_commit or args.require_torch:
        wheel = rewrite(wheel, version, added, edit)
    print(wheel.name, *(f"\n  added {path}" for path in added))


if __name__ == "__main__":
    main()
