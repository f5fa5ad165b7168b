"""The arguments that name a matrix, choose among its cells, and try a change on it."""

import argparse
from typing import TYPE_CHECKING

from pipeline.config.load import find_matrix, load_matrix
from pipeline.config.matrix import Matrix

if TYPE_CHECKING:
    from pipeline.sources.trees import Trees

_TRIES = {
    "--source": ("NAME=PATH|URL[#REF]", "build a component from this folder or repository"),
    "--without-patch": ("NAME", "leave a patch out"),
    "--pick": ("NAME=PR|COMMIT", "add a pull request or commit to a component"),
    "--revert": ("NAME=COMMIT", "take a commit out of a component"),
}


def add_matrix(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("matrix", nargs="?", metavar="MATRIX", help="a file, or a shipped matrix (default: default)")


def add_select(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cell", action="append", default=[], metavar="GLOB", help="only these cells; may repeat")
    parser.add_argument(
        "--component", action="append", default=[], metavar="NAME", help="only this and its dependencies; may repeat"
    )


def chosen_matrix(args: argparse.Namespace) -> Matrix:
    return load_matrix(find_matrix(args.matrix or "default"))


def add_try(parser: argparse.ArgumentParser) -> None:
    for option, (metavar, summary) in _TRIES.items():
        parser.add_argument(option, action="append", default=[], metavar=metavar, help=f"{summary}; may repeat")


def try_arguments(args: argparse.Namespace) -> list[str]:
    given = vars(args)
    return [word for option in _TRIES for value in given[option[2:].replace("-", "_")] for word in (option, value)]


def with_tries(matrix: Matrix, args: argparse.Namespace, trees: "Trees | None") -> Matrix:
    """Without `trees`, refs are left as they were typed and no network is used."""
    from pipeline.sources.overrides import tried

    return tried(
        matrix, trees, sources=args.source, without_patches=args.without_patch, picks=args.pick, reverts=args.revert
    )
