import pytest


@pytest.fixture
def db(tmp_path):
    return tmp_path / "a folder?" / "main #1.db"


@pytest.fixture
def add(cli, db):
    def run(*words):
        done = cli("history", "add", db, *words, "--json")
        assert done.status == 0, done.err
        return [(each["name"], each["outcome"]) for each in done.json["runs"]]

    return run


@pytest.fixture
def show(cli, db):
    def run(*words):
        done = cli("history", "show", db, *words, "--json")
        assert done.status == 0, done.err
        return done.json

    return run
