"""Translate CUDA to HIP with the hipify that a torch wheel ships. Runs inside a step, on the standard library alone.

hipify.py headers ROOT        add the HIP headers to the wheel unpacked at ROOT
hipify.py project ROOT SRC    write foo_hip.hip beside each foo_cuda.cu of SRC; ROOT is only read
"""

import argparse
import codecs
import importlib
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

SUFFIXES = (".cu", ".cuh", ".c", ".cc", ".cpp", ".h", ".hpp")

# Under torch/include. hipify gives the first group twins in hip/ folders, and rewrites what is under torch/ in place.
HEADER_FOLDERS = (
    "ATen/cuda",
    "ATen/native/cuda",
    "ATen/native/nested/cuda",
    "ATen/native/quantized/cuda",
    "ATen/native/sparse/cuda",
    "ATen/native/transformers/cuda",
    "THC",
    "c10/cuda",
    "torch/csrc/cuda",
    "torch/csrc/inductor/aoti_torch",
    "torch/csrc/stable",
    "torch/headeronly",
)

# PyTorch's CMake writes these only in a ROCm build, so no wheel on PyPI has them.
CONFIGURED_HEADERS = {
    "ATen/hip/HIPConfig.h": (
        "AT_CUDNN_ENABLED() 0",
        "AT_CUSPARSELT_ENABLED() 0",
        "AT_HIPSPARSELT_ENABLED() 0",
        "AT_MAGMA_ENABLED() 0",
        "AT_ROCM_ENABLED() 1",
    ),
    "c10/hip/impl/hip_cmake_macros.h": ("C10_CUDA_BUILD_SHARED_LIBS", "C10_HIP_BUILD_SHARED_LIBS"),
}


class HipifyError(Exception):
    """A cause that the user can act on, shown without a traceback."""


def require_folder(folder: Path) -> Path:
    if not folder.is_dir():
        raise HipifyError(f"{folder} is not a folder")
    return folder


def load_translator(root: Path) -> ModuleType:
    """Import the wheel's hipify as a package of its own, since torch's __init__ needs the native libraries."""
    package = ModuleType("torch_hipify")
    package.__path__ = [str(require_folder(root / "torch" / "utils" / "hipify"))]
    sys.modules[package.__name__] = package
    sys.dont_write_bytecode = True
    return importlib.import_module("torch_hipify.hipify_python")


def drop_stranded_mark(output: Path) -> None:
    """hipify writes its own lines ahead of a source's byte-order mark, and compilers accept one only at the start."""
    text = output.read_bytes()
    if (mended := text.replace(b"\n" + codecs.BOM_UTF8, b"\n", 1)) != text:
        output.write_bytes(mended)


def translate(
    translator: ModuleType, top: Path, files: Sequence[str], *, extension: bool, include_dirs: Sequence[str] = ()
) -> list[tuple[Path, Path]]:
    """Run hipify on the files in sorted order, and return each source and its output, relative to top."""
    try:
        results = translator.hipify(
            project_directory=str(top),
            output_directory=str(top),
            includes=(),
            extra_files=sorted(files),
            header_include_dirs=include_dirs,
            is_pytorch_extension=extension,
            show_progress=False,
        )
    except UnicodeDecodeError as error:
        # hipify enters a file in its table just before it opens it.
        source = Path(next(reversed(translator.HIPIFY_FINAL_RESULT))).relative_to(top)
        raise HipifyError(f"{source.as_posix()} is not UTF-8, the only encoding that hipify reads") from error
    written = []
    for path, result in sorted(results.items()):
        # hipify only warns of this, and the build would go on with the untranslated file.
        if "no permissions" in result.status:
            raise HipifyError(f"cannot write the translation of {Path(path).relative_to(top).as_posix()}")
        if result.hipified_path and "no changes" not in result.status:
            drop_stranded_mark(Path(result.hipified_path))
            written.append((Path(path).relative_to(top), Path(result.hipified_path).relative_to(top)))
    return written


def hipify_headers(root: Path) -> None:
    include = require_folder(root / "torch" / "include")
    files = [
        path.as_posix()
        for folder in HEADER_FOLDERS
        for path in (include / folder).rglob("*")
        if path.suffix in SUFFIXES
    ]
    if not files:
        raise HipifyError(f"{include} holds none of torch's CUDA headers")
    written = translate(load_translator(root), include, files, extension=False)
    for name, macros in CONFIGURED_HEADERS.items():
        text = "#pragma once\n" + "".join(f"#define {macro}\n" for macro in macros)
        (include / name).parent.mkdir(parents=True, exist_ok=True)
        (include / name).write_text(text, encoding="utf-8", newline="\n")
    print(f"hipified {len(written)} headers")


def hipify_project(root: Path, source: Path, include_dirs: Sequence[str]) -> None:
    translator = load_translator(root)
    files = list(translator.matched_files_iter(str(require_folder(source)), includes=("*",), extensions=SUFFIXES))
    for original, output in translate(translator, source, files, extension=True, include_dirs=[".", *include_dirs]):
        print(f"{original.as_posix()} -> {output.as_posix()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = parser.add_subparsers(dest="mode", required=True)
    modes.add_parser("headers").add_argument("root", type=Path)
    project = modes.add_parser("project")
    project.add_argument("root", type=Path)
    project.add_argument("source", type=Path)
    project.add_argument(
        "--include-dir", action="append", default=[], help="a folder of SRC that #include lines are relative to"
    )
    args = parser.parse_args()
    try:
        if args.mode == "headers":
            hipify_headers(args.root.resolve())
        else:
            hipify_project(args.root.resolve(), args.source.resolve(), args.include_dir)
    except (HipifyError, OSError) as error:
        sys.exit(f"hipify: error: {error}")


if __name__ == "__main__":
    main()
