"""`patches add` and `patches drop`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.config.document import read_document
from pipeline.config.editing import read_text
from pipeline.config.pins import Patch
from pipeline.errors import BadInput
from pipeline.patches.changes import commit_of, pull_of
from pipeline.patches.diffs import Mail, checksum, read_mails
from pipeline.patches.placement import Placement, Target, folder_of
from pipeline.patches.queue_files import with_entries, without_entry
from pipeline.patches.queues import QueueFiles, Write, as_written
from pipeline.redaction import without_credentials
from pipeline.retries import Notify
from pipeline.sources.addresses import Address
from pipeline.sources.fetch import resolve_ref
from pipeline.sources.history import history
from pipeline.sources.overrides import named_change
from pipeline.sources.remotes import abspath, is_local
from pipeline.sources.trees import Trees
from pipeline.sources.upstream_status import pull_request_of
from pipeline.text import listed, suggestion

MAX_RANGE = 500
_ORDER = ("name", "file", "sha256", "pick", "pull_request", "repository")


@dataclass(frozen=True)
class Addition:
    component: str
    change: str  # a file, a commit, a range or a pull request
    name: str | None = None
    repository: str | None = None
    as_file: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)  # further keys of each entry


@dataclass
class _NewEntry:
    title: str
    keys: dict[str, Any]
    content: Path | list[Mail] | None = None  # of its file


def add(trees: Trees, files: QueueFiles, addition: Addition, notify: Notify) -> list[str]:
    """Returns the names of the new entries."""
    table, component = files.component(addition.component), files.load().components[addition.component]
    holder = component.queue or table.file
    found = _changes(trees, files, addition, notify)
    taken = {patch.name for patch in component.patches}
    if addition.name in taken:
        raise BadInput(f"the queue already has a patch named '{addition.name}'")
    with files.editing() as write:
        entries = []
        for number, new in enumerate(found, 1):
            suffix = f"-{number}" if len(found) > 1 else ""
            name = addition.name + suffix if addition.name else _slug(new.title)
            if not re.fullmatch(r"[A-Za-z0-9][\w.+-]{0,99}", name):
                raise BadInput(f"'{name}' is not a name of letters, digits and . _ + -")
            keys = {"name": _unused(name, taken), **new.keys, **addition.settings}
            if new.content:
                file = _stored(write, files.folder(addition.component), keys["name"], new.content)
                keys |= {"file": as_written(file, holder), "sha256": checksum(file)}
            _refuse_duplicate(component.patches, keys)
            if keys.get("repository") and is_local(keys["repository"]):
                keys["repository"] = re.sub(r"^(?!\.\./)", "./", as_written(Path(keys["repository"]), holder))
            entries.append({key: keys[key] for key in (*_ORDER, *keys) if keys.get(key)})
        owner = read_document(holder) if component.queue else table
        write(holder, with_entries(read_text(holder), owner, entries))
    return [entry["name"] for entry in entries]


def _changes(trees: Trees, files: QueueFiles, addition: Addition, notify: Notify) -> list[_NewEntry]:
    change = addition.change.strip()
    source = files.queues(components=[addition.component])[0].component.source
    source = source.model_copy(update={"tree": None, "submodules": "submodule" in addition.settings})
    target = Target.fetched(trees, source, notify)
    probe = Patch.model_construct(name=addition.name or "new", submodule=addition.settings.get("submodule"))
    if Path(change).is_file():
        file = Path(change).resolve()
        parts = Placement(target, target.record.tree, probe.model_copy(update={"file": file})).parts
        named = pull_request_of(parts[0].mail.message) if len(parts) == 1 else None
        link = f"{named[0]}/pull/{named[1]}" if named and named[0] else None
        return [_NewEntry(re.sub(r"^\d{4}-", "", file.stem), {"upstream": link}, file)]
    if change.endswith((".patch", ".diff", ".mbox")):
        raise BadInput("there is no such file", change)
    own = module.repository if (module := target.module(folder_of(probe))) else None
    home = abspath(addition.repository) if addition.repository else own
    found = _range(trees, home, change, notify) if home and ".." in change else _named(trees, home, change, notify)
    for new in found:
        if addition.as_file or new.content == []:
            patch = probe.model_copy(update=new.keys)
            new.content = [part.mail for part in Placement(target, target.record.tree, patch).parts]
            new.keys.pop("pick", None)
        repository = new.keys["repository"]
        unneeded = (own and Address.of(own) == Address.of(repository)) or (new.content and is_local(repository))
        new.keys["repository"] = None if unneeded else without_credentials(repository)
    return found


def _range(trees: Trees, home: str, change: str, notify: Notify) -> list[_NewEntry]:
    ends = change.split("..")
    if len(ends) != 2 or not all(ends) or ends[1].startswith("."):
        raise BadInput(f"'{change}' is not a range of the form FROM..TO")
    start, end = (resolve_ref(trees, home, ref, notify) for ref in ends)
    with history(trees.objects, home, notify, start, end) as commits:
        if missing := [commit for commit in (start, end) if not commits.commit(commit)]:
            raise BadInput(f"{without_credentials(home)} has no commit {missing[0]}")
        logged = commits.log("--no-merges", f"{start}..{end}")
    if not 0 < len(logged) <= MAX_RANGE:
        raise BadInput(f"the range {change} has {len(logged):,} commits; it must have from 1 to {MAX_RANGE}")
    return [_picked(home, commit.id, commit.message) for commit in logged]


def _named(trees: Trees, home: str | None, change: str, notify: Notify) -> list[_NewEntry]:
    patch = named_change(trees, [home] if home else [], change)
    home = patch.repository or home or ""
    if patch.pick:
        return [_picked(home, patch.pick, commit_of(trees.objects, [home], patch.pick, notify).message)]
    number = patch.pull_request or 0
    pull = pull_of(trees.objects, home, number, notify, fresh=True)
    link = f"{without_credentials(home).removesuffix('.git')}/pull/{number}" if home.startswith("http") else None
    keys = {"pull_request": number, "repository": home, "upstream": link}
    if pull.landed or pull.base:
        return [_NewEntry(patch.name, keys, [] if pull.base else None)]
    # Until it lands it may be force-pushed, so its commits are pinned.
    names = [patch.name] if len(pull.commits) == 1 else [f"{patch.name}-{n + 1}" for n in range(len(pull.commits))]
    return [_NewEntry(name, {"pick": commit, **keys}) for name, commit in zip(names, pull.commits, strict=True)]


def _picked(home: str, commit: str, message: str) -> _NewEntry:
    link, number = pull_request_of(message) or (None, None)
    keys = {"pick": commit, "pull_request": number, "repository": home, "upstream": link and f"{link}/pull/{number}"}
    return _NewEntry(re.sub(r"\(#\d+\)", "", message.partition("\n")[0]), keys)


def _slug(title: str) -> str:
    words = "-".join(re.findall(r"[a-z0-9_]+", title.lower())).strip("_")
    return (words if len(words) <= 50 else words[:51].rpartition("-")[0]) or "patch"


def _unused(name: str, taken: set[str]) -> str:
    free = next(one for one in (name, *(f"{name}-{n}" for n in range(2, len(taken) + 3))) if one not in taken)
    taken.add(free)
    return free


def _refuse_duplicate(patches: list[Patch], keys: Mapping[str, Any]) -> None:
    kind = next(key for key in ("sha256", "pick", "pull_request") if keys.get(key))
    for patch in patches:
        if getattr(patch, kind) == keys[kind] and patch.submodule == keys.get("submodule"):
            raise BadInput(f"the queue has that change already, as '{patch.name}'")


def _stored(write: Write, folder: Path, name: str, content: Path | list[Mail]) -> Path:
    if isinstance(content, Path) and content.is_relative_to(folder):
        return content
    file = folder / f"{name}.patch"
    if file.exists():
        raise BadInput("a file of that name is in the way; choose another with --name", file)
    mails = read_mails(content) if isinstance(content, Path) else content
    write(file, b"".join(mail.header + mail.diff for mail in mails))
    return file


def drop(files: QueueFiles, name: str, component: str | None, *, keep_file: bool) -> tuple[str, Path | None]:
    """Returns the component, and the patch's file if that was deleted too."""
    components = files.load().components
    if component:
        files.component(component)
    known = [(owner, patch) for owner, one in components.items() if component in (None, owner) for patch in one.patches]
    matches = [(owner, patch) for owner, patch in known if patch.name == name]
    if not matches:
        raise BadInput(f"the matrix has no patch '{name}'{suggestion(name, (patch.name for _, patch in known))}")
    if len(matches) > 1:
        raise BadInput(f"{listed(owner for owner, _ in matches)} each have a patch '{name}'; choose with --component")
    owner, patch = matches[0]
    with files.editing() as write:
        entry = files.entry(owner, name)
        write(entry.file, without_entry(entry))
        used = any(other.file == patch.file for one in files.load().components.values() for other in one.patches)
        if keep_file or used or not patch.file or not patch.file.is_relative_to(files.folder(owner)):
            return owner, None
        write(patch.file, None)
        return owner, patch.file
