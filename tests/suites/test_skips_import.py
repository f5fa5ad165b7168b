import json

import pytest

from pipeline.suites.plugin.ids import Patterns
from pipeline.suites.skips import skip_list
from tests.support.suites import small_matrix, write_files

LIST = """
    import pathlib
    pathlib.Path(__file__).with_name("ran").touch()

    skip_tests = {
        "common": {
            "nn": [
                # The kernel does not compile,
                # for want of a header.
                "test_dropout",
                "test_dropout_state",

                "test_pad",  # flaky
            ],
        },
        "gfx94": {"cuda": {"test_autocast"}},
        "gfx110X-all": {"windows": {"torch": ["test_print", "(TestA and test_b)"]}},
    }
"""


def applying(tmp_path, axes, version="2.11.0"):
    suite = {"skip_files": "skips.yaml", "version": version}
    _, [cell] = small_matrix(tmp_path, {"unit": suite}, axes=axes)
    return skip_list(cell, "unit", cell.suites["unit"], tmp_path)


def test_therocks_lists_are_read_and_never_run(cli, tmp_path):
    files = {"generic.py": LIST, "pytorch_2.11.py": "skip_tests = {'windows': {'nn': ['test_new']}}"}
    lists = write_files(tmp_path / "lists", files)
    result = cli("skips", "import", lists, "--out", tmp_path / "skips.yaml")
    assert (result.status, (lists / "ran").exists()) == (0, False)
    common = {
        "~test_dropout": "TheRock's generic.py: The kernel does not compile, for want of a header.",
        "~test_dropout_state": "TheRock's generic.py: The kernel does not compile, for want of a header.",
        "~test_pad": "TheRock's generic.py: flaky",
    }
    assert applying(tmp_path, {"gpu": "gfx1100"}) == common
    assert applying(tmp_path, {"gpu": "sm_90"}) == {}
    assert applying(tmp_path, {"gpu": "gfx94X-dcgpu"}).keys() - common == {"~test_autocast"}
    windows = {"system": "windows", "gpu": "gfx1101"}
    assert applying(tmp_path, windows).keys() - common == {"~test_print", "~(TestA and test_b)", "~test_new"}
    assert applying(tmp_path, windows, "2.12").keys() - common == {"~test_print", "~(TestA and test_b)"}
    assert Patterns(common).selecting("test_nn.TestNN::test_dropout") == ["~test_dropout"]
    assert Patterns(common).selecting("inductor.test_ops.TestOps::test_Padding_cuda") == ["~test_pad"]
    assert cli("skips", "import", lists, "--out", tmp_path / "skips.yaml").status == 2


def test_substrings_become_exact_ids_against_results(cli, tmp_path):
    cases = "".join(f"<testcase classname='test_nn.T' name='{name}'/>" for name in ("test_Conv1d", "test_Conv2d", "x"))
    files = {"generic.py": "skip_tests = {'common': {'nn': ['test_Conv']}}", "r.xml": f"<testsuite>{cases}</testsuite>"}
    write_files(tmp_path, files)
    skips = cli("skips", "import", tmp_path / "generic.py", "--against", tmp_path / "r.xml", "--json").json["skips"]
    assert [skip["test"] for skip in skips] == ["test_nn.T::test_Conv1d", "test_nn.T::test_Conv2d"]


def test_pytorchs_disabled_tests(cli, tmp_path):
    link = "https://example.com/issues/1"
    platforms = {"all": [], "rocm": ["ROCm"], "win": ["win", "mac"], "mac": ["mac"]}
    table = {f"test_{name} (__main__.TestNN)": ["1", link, where] for name, where in platforms.items()}
    (tmp_path / "disabled.json").write_text(json.dumps(table | {"test_cached (__main__.TestNN)": [link, ["linux"]]}))
    result = cli("skips", "import", tmp_path / "disabled.json")
    assert "left out 1 disabled only on other platforms" in result.err
    (tmp_path / "skips.yaml").write_text(result.out)
    reason = f"disabled in PyTorch's CI: {link}"
    assert applying(tmp_path, {"gpu": "gfx942"}) == {f"TestNN::test_{n}": reason for n in ("all", "rocm", "cached")}
    assert applying(tmp_path, {"system": "windows", "gpu": "sm_90"}).keys() == {"TestNN::test_all", "TestNN::test_win"}


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("a.py", "\nskip_tests = {", 2),
        ("a.py", "skip_tests = {'common': {\n'nn': [f(x) for x in y]}}", 2),
        ("a.py", "skip_tests = {}\nskip_tests['common'] = {}", 2),
        ("a.py", "other = {}", None),
        ("a.py", "skip_tests = {'common': {'nn': [\n'test_a test_b']}}", 2),
        ("a.json", "{\n,}", 2),
        ("a.json", '{"test_a (__main__.T)": 3}', None),
    ],
)
def test_a_list_that_is_not_plain_data_is_refused(cli, tmp_path, name, text, line):
    result = cli("skips", "import", write_files(tmp_path, {name: text}) / name, "--json")
    assert (result.status, result.json["error"]["file"], result.json["error"]["line"]) == (
        2,
        str(tmp_path / name),
        line,
    )
