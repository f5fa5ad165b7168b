"""A source file with room for several hunks, and matrices that carry patches for it."""

from pipeline.config.pins import Patch
from pipeline.patches.diffs import checksum


def code(**lines):
    """Forty lines; `l5="x"` replaces the fifth, and None removes it."""
    rows = (lines.get(f"l{number}", f"line {number}") for number in range(1, 41))
    return "".join(f"{row}\n" for row in rows if row is not None)


def file_patch(file, name="fix", **keys):
    return Patch(name=name, file=file, sha256=checksum(file), **keys)


def matrix_text(repository, commit, rest=""):
    """`rest` continues the component `lib`."""
    return (
        "# A matrix.\ntoolchains:\n  host: {executor: host}\nmatrix:\n  system: [linux, windows]\n"
        "components:\n  lib:\n    recipe: cmake\n"
        f"    source:\n      repository: {repository}\n      commit: '{commit}'  # the pin\n{rest}"
    )
