"""What a Dockerfile is built from, read without an engine."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from pipeline.errors import BadInput
from pipeline.store.digests import digest, file_digest

_LARGEST = 1 << 20


def read_dockerfile(dockerfile: Path) -> str:
    try:
        if dockerfile.stat().st_size > _LARGEST:
            raise BadInput("This is too large for a Dockerfile: the limit is 1 MiB.", dockerfile)
        return dockerfile.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise BadInput(f"The Dockerfile cannot be read: {error.strerror}.", dockerfile) from error
    except UnicodeDecodeError as error:
        raise BadInput("The Dockerfile is not UTF-8 text. Save it as UTF-8.", dockerfile) from error


def image_tag(dockerfile: Path, args: Mapping[str, str]) -> str:
    """The same on every machine that has the same instructions, arguments and copied files."""
    files = {
        file.relative_to(dockerfile.parent).as_posix(): (file_digest(file), is_executable(file))
        for file in context_files(dockerfile)
    }
    instructions = [(keyword, rest) for _, keyword, rest in _instructions(dockerfile)]
    name = "-".join(word for word in re.findall("[a-z0-9]+", dockerfile.name.lower()) if word != "dockerfile")
    return f"rocm-pipeline:{name[:64] or 'image'}-{digest(instructions, dict(args), files)[:16]}"


def is_executable(file: Path) -> bool:
    return bool(file.stat().st_mode & 0o100)


def base_image(dockerfile: Path, args: Mapping[str, str]) -> str | None:
    """The value of the argument BASE, if the Dockerfile declares it before its first FROM."""
    for _, keyword, rest in _instructions(dockerfile):
        if keyword == "FROM":
            break
        if keyword == "ARG" and (declared := re.search(r"(?:^|\s)BASE(?:=(\S*)|\s|$)", rest)):
            return args.get("BASE") or (declared[1] or "").strip("\"'") or None
    return None


def context_files(dockerfile: Path) -> list[Path]:
    """The files beside the Dockerfile that it copies, less those that .dockerignore names."""
    context = dockerfile.parent
    files: set[Path] = set()
    for line, keyword, rest in _instructions(dockerfile):
        for source in _sources(rest) if keyword in ("COPY", "ADD") else ():
            if ".." in source.split("/"):
                raise BadInput(f"'{source}' is outside the Dockerfile's folder. Move it there.", dockerfile, line)
            matches = list(context.glob(source)) if source else [context]
            if not matches and not re.search(r"[*?\[]", source):
                raise BadInput(f"{keyword} names '{source}', which is not beside the Dockerfile.", dockerfile, line)
            files |= {file for match in matches for file in (match, *match.rglob("*")) if file.is_file()}
    return sorted(files & kept if (kept := _not_ignored(context)) is not None else files)


def _sources(arguments: str) -> Iterator[str]:
    """The sources of a COPY or ADD, as globs within the context. An empty glob is the whole context."""
    flags, arguments = re.findall(r"((?:--\S+\s+)*)(.*)", arguments)[0]
    if "--from=" in flags.lower():
        return
    try:
        words = [str(word) for word in json.loads(arguments)] if arguments.startswith("[") else arguments.split()
    except json.JSONDecodeError:
        words = arguments.split()
    for word in words[:-1]:
        if "://" not in word and not word.startswith("git@"):
            # A variable could stand for anything, so take all of the last folder that is spelled out.
            spelled = word.partition("$")[0].rpartition("/")[0] if "$" in word else word
            parts = re.sub(r"\*+", "*", spelled.strip("\"'")).replace("\\", "/").split("/")
            yield "/".join(part for part in parts if part not in ("", "."))


def _not_ignored(context: Path) -> set[Path] | None:
    rules = context / ".dockerignore"
    if not rules.is_file():
        return None
    from docker.utils import exclude_paths

    lines = (line.strip() for line in rules.read_text(encoding="utf-8-sig", errors="replace").splitlines())
    patterns = [line for line in lines if line and not line.startswith("#")]
    return {context / name for name in exclude_paths(os.fspath(context), patterns)}


def _instructions(dockerfile: Path) -> Iterator[tuple[int, str, str]]:
    """Line number, keyword and arguments, with continued lines joined and comments dropped."""
    text = read_dockerfile(dockerfile)
    escape = "`" if re.match(r"(#.*=.*\n)*?[ \t]*#[ \t]*escape[ \t]*=[ \t]*`", text, re.IGNORECASE) else "\\"
    pending, first = "", 0
    for number, line in enumerate([*text.split("\n"), "END"], 1):
        line = line.rstrip()
        if not line or line.lstrip().startswith("#"):
            continue
        first = first if pending else number
        pending += line.removesuffix(escape)
        if not line.endswith(escape):
            keyword, *rest = pending.split(maxsplit=1)
            yield first, keyword.upper(), "".join(rest)
            pending = ""
