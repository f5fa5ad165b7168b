"""What moves in a search: a component's commit, or the version of ROCm."""

from collections.abc import Mapping
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from pipeline.bisect.graph import CommitGraph, swapped_ends
from pipeline.bisect.request import BisectRequest
from pipeline.config.matrix import Matrix, Rocm
from pipeline.errors import BadInput
from pipeline.pins.rocm_index import versions_between
from pipeline.plan.cells import Cell
from pipeline.recipes.sdk import rocm_packages
from pipeline.redaction import without_credentials
from pipeline.runtime.context import Context
from pipeline.sources.history import history


@dataclass(frozen=True)
class Commits:
    request: BisectRequest
    component: str
    graph: CommitGraph
    noun = "commit"

    def matrix_at(self, commit: str) -> Matrix:
        matrix = self.request.matrix
        source = matrix.components[self.component].source.model_copy(update={"commit": commit, "ref": commit})
        return matrix.with_component(self.component, source=source)

    def arguments_at(self, commit: str) -> list[str]:
        source = f"{self.component}={without_credentials(self.request.repository)}#{commit}"
        return [*self.request.arguments, "--source", source]


@dataclass(frozen=True)
class RocmVersions:
    request: BisectRequest
    toolchain: str
    indexes: Mapping[str, str]  # by version
    graph: CommitGraph
    noun = "version"

    def matrix_at(self, version: str) -> Matrix:
        matrix, rocm = self.request.matrix, Rocm(index=self.indexes[version], version=version)
        moved = matrix.toolchains[self.toolchain].model_copy(update={"rocm": rocm})
        return matrix.model_copy(update={"toolchains": {**matrix.toolchains, self.toolchain: moved}})

    def arguments_at(self, version: str) -> list[str]:
        """`build` has no option for the version, but the run's own copy of the matrix names it."""
        return ["--from", "RUN"]


Subject = Commits | RocmVersions


def subject_of(context: Context, request: BisectRequest, cell: Cell) -> Subject:
    older, newer = request.ends
    if not request.component:
        return _rocm_versions(request, cell, older, newer)
    with history(context.trees.objects, request.repository, context.notify, older, newer) as commits:
        graph = CommitGraph.between(commits, older, newer, find_fix=request.find_fix)
    return Commits(request, request.component, graph)


def rocm_version(text: str) -> str:
    """The version in the normal form that an index uses."""
    try:
        return str(Version(text))
    except InvalidVersion as error:
        raise BadInput(f"with --rocm, '{text}' must be a version such as 7.14.0 or 7.14.0a20260701") from error


def _rocm_versions(request: BisectRequest, cell: Cell, older: str, newer: str) -> RocmVersions:
    if not (rocm := rocm_packages(cell)):
        raise BadInput(f"--rocm: {cell.id} does not take ROCm from an index; give its toolchain a 'rocm.index'")
    if Version(older) == Version(newer):
        raise BadInput(f"--good and --bad are the same version, {older}")
    if Version(older) > Version(newer):
        raise BadInput(f"ROCm {older} is newer than {newer}; {swapped_ends(request.find_fix)}")
    index = request.index or str(rocm.index)
    indexes = versions_between(index, cell.system, older, newer, exact=bool(request.index))
    for option, version in (("--good", request.good), ("--bad", request.bad)):
        if version not in indexes:
            nearest = list(indexes)[0 if version == older else -1] if indexes else None
            advice = f"the nearest between the ends is {nearest}" if nearest else "name another index after --rocm"
            raise BadInput(f"{option}: {without_credentials(index)} has no ROCm {version} for {cell.system}; {advice}")
    return RocmVersions(request, cell.toolchain_name, indexes, CommitGraph.of_versions(list(indexes)))
