"""Gives the wheel in a folder its version, and the files that its build left out. Most wheels need neither."""

import argparse
import base64
import csv
import hashlib
import io
import re
import sys
import zipfile
from pathlib import Path


def record_row(path: str, content: bytes) -> tuple[str, str, int]:
    checksum = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
    return path, f"sha256={checksum}", len(content)


def rewrite(wheel: Path, version: str, added: list[str]) -> Path:
    name, old, tags = wheel.name.split("-", 2)
    finished, draft = wheel.with_name(f"{name}-{version}-{tags}"), wheel.with_suffix(".part")
    own_folder = re.compile(rf"^([^/]+)-{re.escape(old)}(\.dist-info/|\.data/)")
    rows: list[tuple[object, ...]] = []
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as target:
        for path in added:
            target.writestr(path, content := Path(path).read_bytes())
            rows.append(record_row(path, content))
        for member in source.infolist():
            content = source.read(member)
            member.filename = own_folder.sub(rf"\1-{version}\2", member.filename)
            if re.fullmatch(r"[^/]+\.dist-info/RECORD", member.filename):
                record = member
                continue
            if re.fullmatch(r"[^/]+\.dist-info/METADATA", member.filename):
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
    args = parser.parse_args()
    wheels = list(args.folder.glob("*.whl"))
    if len(wheels) != 1:
        sys.exit(f"rocm-pipeline: error: the build left {len(wheels)} wheels, and must leave one")
    wheel, old = wheels[0], wheels[0].name.split("-")[1]
    version = "+".join(filter(None, (args.version or old.partition("+")[0], args.local_version)))
    with zipfile.ZipFile(wheel) as archive:
        wanted = {file.as_posix() for glob in args.include for file in Path().glob(glob)}
        added = sorted(wanted.difference(archive.namelist()))
    if added or version != old:
        wheel = rewrite(wheel, version, added)
    print(wheel.name, *(f"\n  added {path}" for path in added))


if __name__ == "__main__":
    main()
