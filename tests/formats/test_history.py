"""A history of format 1, with made-up runs. The file is never made again: every later release must open it."""

import gzip
from pathlib import Path

import pytest

from tests.support import records
from tests.support.nights import made_up_commit, night


def test_it_opens_whole_and_takes_more_runs(cli, tmp_path):
    db = tmp_path / "history.db"
    db.write_bytes(gzip.decompress(Path(__file__).with_name("history-format-1.db.gz").read_bytes()))
    assert cli("history", "add", db, night(tmp_path, 6, {records.LINUX[0]: None})).status == 0
    found = cli("history", "show", db, "--json").json
    assert {test["test"]: (test["series"], test["since"], test["reason"]) for test in found["tests"]} == {
        "t::other": ("f", "other CI", "why fail"),
        "t::broke": ("pp.ff.", "night-3", "why"),
        "t::retried": ("pk.pp.", "night-3", "why"),
        "t::skipped": ("ss.ss.", "night-0", "why"),
    }
    assert {made_up_commit(1), made_up_commit(3)} < set(found["tests"][1]["bisect"][0])
    assert [(finding["id"], finding["series"]) for finding in found["findings"]] == [("link-1", "ppfpp.")]
    assert [(test["test"], test["seconds"]) for test in found["slower"]] == [("t::slower", pytest.approx(9, rel=0.04))]
    trends = {trend["kind"]: list(trend["values"].values()) for trend in found["trends"]}
    assert (trends["vgprs"], trends["build_seconds"]) == ([24, 24, 300, 300], [33.5] * 4)
