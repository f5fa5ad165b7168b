"""A commit as one tree, with its submodules inlined."""

import re
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from msgspec import Struct

from pipeline.errors import BadInput
from pipeline.redaction import without_credentials
from pipeline.retries import Notify
from pipeline.sources import git
from pipeline.sources.objects import EMPTY_TREE, FOLDER, SUBMODULE, Entry, Objects
from pipeline.sources.remotes import abspath, ensure_commit, is_local

PARALLEL_FETCHES = 8


class Module(Struct, frozen=True):
    repository: str  # without credentials
    commit: str


class Inlined(Struct):
    tree: str
    modules: dict[str, Module] = {}  # by folder, at any depth


def inlined(objects: Objects, repository: str, commit: str, notify: Notify, *, submodules: bool = True) -> Inlined:
    repository = abspath(repository)
    key = ("commit", without_credentials(repository), commit, submodules)

    def make() -> Inlined:
        ensure_commit(objects, repository, commit, notify)
        return _inline(objects, repository, commit, notify, submodules)

    return objects.once(key, Inlined, make, lambda known: objects.has(known.tree))


def _inline(objects: Objects, repository: str, commit: str, notify: Notify, submodules: bool) -> Inlined:
    tree = objects.id("rev-parse", f"{commit}^{{tree}}")
    links = {path: entry.id for path, entry in objects.entries(tree).items() if entry.mode == SUBMODULE}
    if not links:
        return Inlined(tree)
    urls = _module_urls(objects, tree, repository) if submodules else {}
    wanted = {path: Module(urls[path], link) for path, link in links.items() if path in urls}
    inner = _inline_all(objects, wanted, notify)
    modules = {path: Module(without_credentials(module.repository), module.commit) for path, module in wanted.items()}
    modules |= {f"{path}/{below}": module for path in inner for below, module in inner[path].modules.items()}
    grafts = {path: Entry(FOLDER, inner[path].tree if path in inner else EMPTY_TREE) for path in links}
    return Inlined(objects.grafted(tree, grafts), modules)


def _inline_all(objects: Objects, modules: dict[str, Module], notify: Notify) -> dict[str, Inlined]:
    failed = Event()  # otherwise every submodule on an unreachable host would wait for its own timeout

    def one(path: str) -> Inlined | None:
        try:
            return None if failed.is_set() else inlined(objects, modules[path].repository, modules[path].commit, notify)
        except BaseException as error:
            failed.set()
            if isinstance(error, BadInput):
                raise BadInput(f"submodule {path}: {error}") from error
            raise

    with ThreadPoolExecutor(PARALLEL_FETCHES) as pool:
        return {path: found for path, found in zip(modules, pool.map(one, modules), strict=True) if found}


def _module_urls(objects: Objects, tree: str, repository: str) -> dict[str, str]:
    declared = objects.blobs(tree, [".gitmodules"]).get(".gitmodules", b"")
    done = objects.attempt("config", "-z", "--list", "--no-includes", "--file", "-", data=declared)
    if done.returncode:
        raise BadInput(f"the .gitmodules of {without_credentials(repository)} is not valid: {git.error_text(done)}")
    settings = dict(row.partition("\n")[::2] for row in git.names(done.stdout))
    modules = [key.removesuffix(".path") for key in settings if key.endswith(".path")]
    return {
        settings[f"{module}.path"].strip("/"): _module_url(settings[f"{module}.url"], repository)
        for module in modules
        if f"{module}.url" in settings and settings.get(f"{module}.update") != "none"
    }


def _module_url(url: str, parent: str) -> str:
    if not url.startswith(("./", "../")):
        if is_local(url) and not is_local(parent):
            raise BadInput(f"{without_credentials(parent)} names a folder of this machine as a submodule: {url}")
        return url
    base = parent.rstrip("/\\")
    while url.startswith(("./", "../")):
        step, _, url = url.partition("/")
        if step == "..":
            base = re.sub(r"(?<=:)[^/\\:]+$|[/\\][^/\\]+$", "", base, count=1)
    return base + ("" if base.endswith(":") else "/") + url
