"""Builds, patches, tests and explains the ROCm forks of PyTorch across a gfx matrix."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec


class _OldModules:
    """Python asks this finder last, so only a module that does not exist loads the table of moves."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return import_module("pipeline.moves").old_module(name) if name.startswith("pipeline.") else None


def keep_old_names(module: str) -> None:
    """Makes the module answer to its renamed names, which are in the table of moves."""

    def lookup(name: str) -> object:
        if name.startswith("__"):  # imports and debuggers ask every module for these
            raise AttributeError(name)
        return import_module("pipeline.moves").old_name(module, name)

    vars(sys.modules[module])["__getattr__"] = lookup


sys.meta_path.append(_OldModules)
