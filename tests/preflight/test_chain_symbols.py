"""The symbols that an extension needs, against those of a torch that has changed."""

import subprocess
from types import SimpleNamespace

import pytest

from pipeline.preflight.chain import _with_symbols_checked, linked_exports
from pipeline.preflight.results import ComponentResult
from pipeline.record.inventory import Inventory, ObjectEntry, ObjectSymbols


@pytest.mark.parametrize("symbol", ["torch_scale", "__torch_scale", "_ZSt11torch_scalev"])
@pytest.mark.parametrize(
    ("output", "flags", "verdict"),
    [
        ("libtorch_cpu.so", [], "no-fault-found"),
        ("libtorch_cpu.so", ["-Wl,--version-script=hide.map"], "incomplete"),
        ("libtorchbind_test.so", [], "incomplete"),
        (None, [], "will-fail"),
    ],
)
def test_a_symbol_must_be_exported_even_if_it_is_named_like_a_runtime_s(tmp_path, symbol, output, flags, verdict):
    (tmp_path / "scale.c").write_text(f"int {symbol}() {{ return 2; }}")
    (tmp_path / "hide.map").write_text("{ local: *; };")
    if output:
        subprocess.run(["cc", "-shared", "scale.c", *flags, "-o", output], cwd=tmp_path, check=True)
    (tmp_path / "gain.c").write_text(
        f"int {symbol}(), __cxa_atexit(); int gain() {{ return {symbol}() + __cxa_atexit(); }}"
    )
    subprocess.run(["cc", "-c", "gain.c"], cwd=tmp_path, check=True)
    audio = SimpleNamespace(name="audio", host_objects=[tmp_path / "gain.o"])
    old = ObjectSymbols(format="elf", defined={"strong": [0]})
    then = Inventory(names=[symbol], objects={"scale.o": ObjectEntry(command="", inputs=[], shape=old)})
    symbols = [then.shape_of("scale.o")] if output else []
    now = ComponentResult("no-fault-found", symbols=symbols, exports=linked_exports(tmp_path))

    result = _with_symbols_checked(ComponentResult("no-fault-found"), audio, "torch", now, then, Inventory())

    assert result.verdict == verdict
