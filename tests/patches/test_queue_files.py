import pytest

from pipeline.config.document import read_document
from pipeline.patches.queue_files import with_entries, without_entry

NEW = "- name: new\n{0}  pull_request: 7\n"
TWO, ZERO = "  " + NEW.format("  "), NEW.format("")


@pytest.fixture(params=[("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
def saved(request):
    mark, end = request.param
    return lambda text: mark + text.replace("\n", end)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# é\n", f"# é\npatches:\n{TWO}"),
        ("format: 1", f"format: 1\npatches:\n{TWO}"),
        ("patches: []  # none\nformat: 1\n", f"patches:  # none\n{TWO}format: 1\n"),
        ("patches:\n# end\n", f"patches:\n{TWO}# end\n"),
        ("patches:\n- name: a  # é\n# end\n", f"patches:\n- name: a  # é\n{ZERO}# end\n"),
        (
            "patches:\n- name: a\n  why: |\n    - x\nformat: 1\n",
            f"patches:\n- name: a\n  why: |\n    - x\n{ZERO}format: 1\n",
        ),
        ("patches:\n  - name: a\n\n  - name: b\n", f"patches:\n  - name: a\n\n  - name: b\n\n{TWO}"),
        ("patches: [{name: a}]\n", "patches: [{name: a}, {name: new, pull_request: 7}]\n"),
        ("{format: 1}\n", "{format: 1, patches: [{name: new, pull_request: 7}]}\n"),
    ],
)
def test_adding(tmp_path, saved, before, after):
    (tmp_path / "q.yaml").write_bytes(saved(before).encode())
    text = with_entries(saved(before), read_document(tmp_path / "q.yaml"), [{"name": "new", "pull_request": 7}])
    assert text == (saved(after) if "\n" in before else saved("") + after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("patches:\n  - name: x\n    pick: 1 # own\n  # next\n  - name: b\n", "patches:\n  # next\n  - name: b\n"),
        ("patches:\n- name: a\n\n- name: x\n\n- name: b\n", "patches:\n- name: a\n\n- name: b\n"),
        ("patches:\n- name: a\n\n- {name: x}", "patches:\n- name: a\n"),
        ("patches:\n- when: {a: [b]}\n  name: x\n  why: >\n    so\nformat: 1\n", "patches:\nformat: 1\n"),
        ("patches: [{name: x}, {name: b}]\n", "patches: [{name: b}]\n"),
        ("patches: [{name: a}, {name: x}]\n", "patches: [{name: a}]\n"),
    ],
)
def test_removing(tmp_path, saved, before, after):
    (tmp_path / "q.yaml").write_bytes(saved(before).encode())
    [entry] = [entry for entry in read_document(tmp_path / "q.yaml")["patches"] if entry["name"] == "x"]
    assert without_entry(entry) == saved(after)
