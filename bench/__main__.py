"""`python -m bench [NAME ...] [--scale N] [--tenfold]` prints a Markdown table, and exits 1 if a target is missed."""

import argparse
import importlib
import pkgutil
from collections.abc import Iterator

import bench
from bench.measure import Cost, Row, growth

NAMES = sorted({module.name for module in pkgutil.iter_modules(bench.__path__)} - {"__main__", "measure"})


def _cost(cost: Cost | None) -> str:
    return f"{cost.seconds:.2f} s, {cost.megabytes:.0f} MB" if cost else "-"


def _line(row: Row) -> str:
    ratio = f"{row.product.seconds / row.baseline.seconds:.3f}" if row.baseline else "-"
    fields = (row.work, _cost(row.product), _cost(row.baseline), ratio, row.target, "yes" if row.met else "NO")
    return f"| {' | '.join(fields)} |"


def _rows(name: str, scale: float, tenfold: bool) -> Iterator[Row]:
    measure = importlib.import_module(f"bench.{name}").measure
    yield from (usual := measure(scale))
    if tenfold and (larger := measure(10 * scale)):
        yield from (growth(*pair, 10) for pair in zip(usual, larger, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)} (default: all)")
    parser.add_argument("--scale", type=float, default=1, help="times the usual size")
    parser.add_argument("--tenfold", action="store_true", help="also run each at ten times the size, and compare")
    args = parser.parse_args()
    if unknown := set(args.names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(sorted(unknown))}")
    print("| Work | rocm-pipeline | Baseline | Ratio | Target | Met |\n|---|---|---|---|---|---|", flush=True)
    met = True
    for name in args.names or NAMES:
        for row in _rows(name, args.scale, args.tenfold):
            print(_line(row), flush=True)
            met &= row.met
    return 0 if met else 1


raise SystemExit(main())
