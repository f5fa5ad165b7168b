"""Puts each suite's files and pinned skip lists into the run, so that a machine with no access to them can test it."""

from functools import partial
from pathlib import Path, PurePosixPath

from pipeline.config.pins import Source
from pipeline.config.suites import PinnedSkipList, Skip, Suite
from pipeline.errors import BadInput, MachineError
from pipeline.files import write_atomically
from pipeline.redaction import without_credentials
from pipeline.sources.fetch import fetch
from pipeline.stages.base import Stage, StageResult, Task
from pipeline.store.digests import checksum_file, file_digest
from pipeline.suites.skips import skips_of_tree


class SuiteSources(Stage):
    name, phase, uses_toolchain = "suite-sources", "prepare", False

    def run(self, task: Task) -> StageResult:
        context, work, result = task.context, task.work, StageResult()
        for name, suite in work.cell.suites.items():
            if work.testing and suite.component == task.name:
                tree = result.test_sources[name] = context.subset(task.tree, suite.files)
                try:
                    result.test_sources |= {_key(pin): _skip_list_tree(task, pin) for pin in _pins(task, suite)}
                    pinned = pinned_skips(task, suite)
                except MachineError as error:  # the build does not need it, and `test` tries again
                    note = f"a skip list could not be fetched, so the suites that use it cannot run: {error.reason}"
                    context.once(note, partial(context.notify, note))
                    pinned = []
                skips_of_tree(work.cell, name, suite, partial(context.trees.read, tree), pinned)  # validates them
                for kept in result.test_sources.values():
                    _keep(task, kept, work.testing.run.source_archive(kept))
        return result


def _keep(task: Task, tree: str, archive: Path) -> None:
    task.context.export_tree(tree, archive)
    if not checksum_file(archive).exists():
        write_atomically(checksum_file(archive), file_digest(archive).encode())


def kept_tree(task: Task, name: str) -> str:
    """Returns one of the component's test sources, which is read from the run if the cache lacks it."""
    trees, tree = task.context.trees, task.record.test_sources[name]
    if task.work.testing and not trees.has(tree):
        source = Source(path=task.work.testing.run.source_archive(tree), tree=tree)
        task.context.once(("kept tree", tree), partial(fetch, trees, source))
    return tree


def pinned_skips(task: Task, suite: Suite) -> list[Skip]:
    """Raises MachineError if the run lacks a list, and its repository is out of reach."""

    def read(tree: str) -> list[Skip]:
        from pipeline.suites.importing import therock_skips

        trees = task.context.trees
        return [skip for file in trees.files(tree) for skip in therock_skips(Path(file), trees.read(tree, file) or b"")]

    trees = [_skip_list_tree(task, pin) for pin in _pins(task, suite)]
    return [skip for tree in trees for skip in task.context.once(("skips", tree), partial(read, tree))]


def _pins(task: Task, suite: Suite) -> list[PinnedSkipList]:
    return [pin for pin in suite.skip_lists if task.work.cell.matches(pin.when)]


def _key(pin: PinnedSkipList) -> str:
    """Returns the skip list's key among the test sources. It cannot collide with a suite's name."""
    return f"skip list {pin.commit}:{pin.folder}"


def _skip_list_tree(task: Task, pin: PinnedSkipList) -> str:
    if _key(pin) in task.record.test_sources:
        return kept_tree(task, _key(pin))
    context, source = task.context, Source(repository=pin.repository, commit=pin.commit, submodules=False)
    lists = [str(PurePosixPath("/", pin.folder, name)) for name in ("generic.py", "pytorch_*.py")]

    def work() -> str:
        tree = context.subset(fetch(context.trees, source, notify=context.notify).tree, lists)
        if not context.trees.files(tree):
            place = f"{without_credentials(pin.repository)} at {pin.commit[:12]}"
            raise BadInput(f"skip_lists: {place} has no generic.py and no pytorch_<version>.py in '{pin.folder}'")
        return tree

    return context.once((_key(pin), pin.repository), work)
