"""The symbols that an extension needs, against those of a torch that has changed."""

import subprocess
from types import SimpleNamespace

import pytest

from pipeline.preflight.chain import _with_symbols_checked
from pipeline.preflight.results import ComponentResult
from pipeline.record.inventory import Inventory, ObjectEntry, ObjectSymbols


@pytest.mark.parametrize("symbol", ["torch_scale", "__torch_scale", "_ZSt11torch_scalev"])
@pytest.mark.parametrize(("is_kept", "verdict"), [(True, "no-fault-found"), (False, "will-fail")])
def test_a_symbol_that_torch_lost_fails_even_if_it_is_named_like_a_runtime_s(tmp_path, symbol, is_kept, verdict):
    (tmp_path / "gain.c").write_text(
        f"int {symbol}(), __cxa_atexit(); int gain() {{ return {symbol}() + __cxa_atexit(); }}"
    )
    subprocess.run(["cc", "-c", "gain.c"], cwd=tmp_path, check=True)
    audio = SimpleNamespace(name="audio", host_objects=[tmp_path / "gain.o"])
    old = ObjectSymbols(format="elf", defined={"strong": [0]})
    then = Inventory(names=[symbol], objects={"scale.o": ObjectEntry(command="", inputs=[], shape=old)})
    now = ComponentResult("no-fault-found", symbols=[then.shape_of("scale.o")] if is_kept else [])

    result = _with_symbols_checked(ComponentResult("no-fault-found"), audio, "torch", now, then, Inventory())

    assert result.verdict == verdict
