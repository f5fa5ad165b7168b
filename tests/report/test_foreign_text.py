"""Text from logs, tests and commits stays text. For HTML, see the browser's tests."""

import io
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from pipeline.report.actions import publish
from pipeline.report.markdown import escape, markdown_of
from pipeline.report.progress import Progress
from pipeline.report.terminal import print_report
from pipeline.report.view import View
from tests.support import records

COMMAND_LIKE = [
    "::notice::x",
    "  ::notice::x",
    "a\n::notice::x",
    "a\r::notice::x",
    "\x1b[0m::notice::x",
    "\u200b::notice::x",
    "a ##[notice]x",
    "#\x00#[notice]x",
    "word " * 15 + "::notice::x " * 9,
    "\x1b]0;title\x07\x1b[2J\x9b2J\u202e",
]
MARKUP = [
    "<b>x</b> <!-- &amp;",
    "[x](y) ![x](y) <y:z>",
    "a|b \\| `c` ``` **d** _e_ ~~f~~",
    "x\n\n# heading\n```\n</details>\n",
    "- item",
    "12. item",
    "    indented",
    "===",
    "ends with \\",
]
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def assert_inert(output, own=()):
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202e]|##\[", output)
    assert [line for line in output.split("\n") if line.lstrip().startswith("::") and not line.startswith(own)] == []


@pytest.mark.parametrize("text", COMMAND_LIKE)
def test_the_terminal_and_progress_give_no_orders(text, folder, capsys):
    print_report(records.run_saying(text), folder, hint=text)
    with Progress([text]) as progress:
        progress.stage(text, text)
        progress.note(text)
        progress.finish(text, text)
    for output in capsys.readouterr():
        assert output
        assert_inert(output)


@pytest.mark.parametrize("text", COMMAND_LIKE)
def test_workflow_commands_are_only_our_own(text, folder, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    run = records.run_saying(text)
    run.cells.append(records.cell(verdict="failed"))
    log = folder.file(records.LINUX[0], "kernels/build.log")
    log.parent.mkdir(parents=True)
    log.write_bytes(text.encode())
    publish(run, folder, file=(output := io.StringIO()))
    assert "::error file=" in output.getvalue()
    assert_inert(output.getvalue(), own=("::error ", "::warning ", "::group::", "::endgroup::"))


def tags(run):
    return re.findall(r"<(/?\w+|!)", MARKDOWN.render(markdown_of(View(run))))


@pytest.mark.parametrize("text", MARKUP)
def test_markdown_has_the_same_structure_whatever_the_text(text):
    assert tags(records.run_saying(text)) == tags(records.run_saying("plain"))


@given(st.text("\\`*_[]()<>&|~#$!:=+-.1a ", min_size=1).map(str.strip).filter(bool))
def test_escaped_text_reads_back_the_same(text):
    opening, inline, _ = MARKDOWN.parse(escape(text))
    assert opening.type == "paragraph_open"
    assert [(token.type, token.content) for token in inline.children] == [("text", text)]


def test_nothing_is_left_for_github_to_link_or_notify():
    assert escape("@someone #12 :tada: https://a.test www.a.test") == (
        r"@&#8203;someone \#12 \:tada: https\://a.test www\.a.test"
    )
