"""Large and hostile YAML costs in proportion, or meets a limit."""

import tracemalloc

import pytest

from pipeline import text
from pipeline.config import document
from pipeline.config.load import load_matrix
from pipeline.errors import BadInput

MATRIX = (
    "toolchains: {h: {executor: host}}\nmatrix: {system: linux}\n"
    "components:\n  c:\n    recipe: cmake\n    source: {path: .}\n"
)


def test_a_long_text_with_many_aliases_meets_a_limit_in_little_memory(write):
    aliases = "".join(f"      B{number}: *a\n" for number in range(800))
    path = write(f"{MATRIX}    options:\n      A: &a {'x' * 10**6}\n{aliases}")
    tracemalloc.start()
    with pytest.raises(BadInput, match="16 MiB of text, with aliases expanded"):
        load_matrix(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20


def test_included_files_share_the_limit(write):
    write(f"suites: {{s: {'x' * 10**6}}}", "part.yaml")
    with pytest.raises(BadInput, match="16 MiB of text"):
        load_matrix(write(f"{MATRIX}include: [{'part.yaml, ' * 1000}]\n"))


@pytest.mark.parametrize("line", ["key{0}: 1\n", "key{0}: 1\nkey{0}: 2\n", "  c{0}: {{recipe: cmake, needs: x{0}}}\n"])
def test_many_mistakes_are_not_each_compared_with_all_others(write, monkeypatch, line):
    compared, close_matches = [], text.difflib.get_close_matches
    monkeypatch.setattr(document.Text, "__eq__", lambda a, b: compared.append(1) or str.__eq__(a, b), raising=False)
    monkeypatch.setattr(
        text.difflib, "get_close_matches", lambda word, valid, n: compared.extend(valid) or close_matches(word, [], n)
    )
    with pytest.raises(BadInput, match="more problems") as raised:
        load_matrix(write(MATRIX + "".join(map(line.format, range(2000)))))
    assert (len(raised.value.problems), len(compared) < 200 * 2000) == (101, True)


@pytest.mark.parametrize(
    "content", [b"a: " + b"[" * 10**6, b"- " * 10**5, b"a: \xff\x00\xfe", b"a: &a [*a]"], ids=range(4)
)
def test_deep_or_damaged_yaml_is_refused(write, cli, content):
    assert cli("plan", write(content)).status == 2
