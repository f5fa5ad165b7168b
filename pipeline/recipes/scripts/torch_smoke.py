"""Shows in a minute whether ROCm's packages and an installed torch work on this GPU, and writes JUnit.

Each check loads another of ROCm's libraries, and compares the GPU's result with the processor's.
"""

import argparse
import importlib
import importlib.util
import subprocess
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

OPERATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "elementwise": lambda torch, x: x * 2 + x.sin(),
    "reduction": lambda torch, x: x.sum(dim=0),
    "matrix_product": lambda torch, x: x @ x.T,
    "batched_product": lambda torch, x: torch.bmm(x.reshape(4, 4, 4), x.reshape(4, 4, 4)),
    "convolution": lambda torch, x: torch.nn.functional.conv2d(x[None, None], x[None, None, :3, :3].contiguous()),
    "fourier_transform": lambda torch, x: torch.fft.rfft(x).abs(),
}


def check_operation(operation: Callable[[Any, Any], Any], device: str) -> None:
    torch = importlib.import_module("torch")
    matrix = torch.linspace(-1, 1, 64).reshape(8, 8)
    result = operation(torch, matrix.to(device)).cpu()
    torch.testing.assert_close(result, operation(torch, matrix), rtol=1e-2, atol=1e-2)  # convolutions may use TF32


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("--device", default="cuda")
    args = parser.parse_args()
    checks: dict[str, Callable[[], object]] = {}
    if importlib.util.find_spec("rocm_sdk"):
        checks["rocm_sdk_test"] = partial(subprocess.check_call, [sys.executable, "-m", "rocm_sdk", "test"])
    checks |= {name: partial(check_operation, operation, args.device) for name, operation in OPERATIONS.items()}
    suite = ElementTree.Element("testsuite", name="smoke")
    for name, check in checks.items():
        print(name, flush=True)  # a crash leaves no report, so the log must say where it was
        case = ElementTree.SubElement(suite, "testcase", classname="smoke", name=name)
        try:
            check()
        except Exception as error:
            traceback.print_exc()
            ElementTree.SubElement(case, "failure", message=f"{type(error).__name__}: {error}")
    ElementTree.ElementTree(suite).write(args.report, encoding="utf-8")
    return int(suite.find("*/failure") is not None)


if __name__ == "__main__":
    sys.exit(main())
