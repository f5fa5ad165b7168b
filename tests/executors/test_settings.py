"""The host's mirrors, pip settings and certificates, and the masking of their secrets."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import BadInput
from pipeline.executors.network import certificates, pip_settings
from pipeline.images import mirrors
from pipeline.redaction import MaskedLog, credentials

pytestmark = pytest.mark.usefixtures("plain_network")


def test_secrets_are_hidden_wherever_the_output_is_cut(tmp_path):
    pieces = st.sampled_from(["secret", "secret-token", "sec", "ret", "-token", "tokens", " ", "\n", "true"])

    @given(st.lists(pieces).map("".join), st.integers(1, 15))
    def check(text, size):
        path = tmp_path / "log"
        path.unlink(missing_ok=True)
        with MaskedLog(path, ["secret", "secret-token", "true"]) as log:
            for start in range(0, len(text), size):
                log.write(text[start : start + size].encode())
        assert path.read_text() == text.replace("secret-token", "***").replace("secret", "***")

    check()


def test_credentials_are_found_in_each_spelling():
    found = credentials(["https://a/ https://me:p%40ss@b/simple", "https://token@c", "you:word@proxy:8080"])
    assert set(found) == {"me:p%40ss", "p%40ss", "p@ss", "token", "you:word", "word"}
    assert credentials(["https://index/@scope/name"]) == []


def test_pips_file_is_read_as_windows_saves_it_and_variables_win(tmp_path, monkeypatch):
    text = "[global]\nIndex_URL = https://a \ntimeout = 1\nuser = true\n\n[install]\nfind-links =\n  https://b\n  /c\n"
    (tmp_path / "pip.ini").write_text(text, encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.ini"))
    monkeypatch.setenv("PIP_TIMEOUT", "2")
    expected = {"PIP_INDEX_URL": "https://a", "PIP_FIND_LINKS": "https://b /c", "PIP_TIMEOUT": "2", "PIP_USER": None}
    assert {name: pip_settings().get(name) for name in expected} == expected

    (tmp_path / "pip.ini").write_text("index-url = https://me:password@a")
    with pytest.raises(BadInput, match=r"pip\.ini") as refusal:
        pip_settings()
    assert "password" not in str(refusal.value)


def test_the_bundle_has_the_hosts_own_authority_and_mends_itself(tmp_path, monkeypatch):
    (tmp_path / "own.pem").write_text("our authority")
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "own.pem"))
    certificates().write_text("damaged")
    assert b"our authority" in certificates().read_bytes() and b"BEGIN CERTIFICATE" in certificates().read_bytes()


@pytest.fixture
def etc(tmp_path, monkeypatch):
    (tmp_path / "apt/sources.list.d").mkdir(parents=True)
    (tmp_path / "os-release").write_text("ID=debian\n")
    monkeypatch.setattr(mirrors, "ETC", tmp_path)
    monkeypatch.delenv(mirrors.MIRROR_VARIABLE, raising=False)
    return tmp_path


def test_the_mirror_is_the_variables_or_a_debian_hosts_own(etc, monkeypatch):
    (etc / "apt/sources.list").write_text(
        "# deb http://old/d sid main\ndeb http://m/sec trixie-security main\ndeb [arch=amd64] http://m/d/ trixie main\n"
    )
    assert (mirrors.debian_mirror(), mirrors.security_mirror()) == ("http://m/d", "http://m/sec")
    (etc / "list").write_text("https://cloud/debian\n")
    (etc / "apt/sources.list.d/debian.sources").write_text(
        f"URIs: http://off\nSuites: sid\nEnabled: no\n\nURIs: mirror+file://{etc}/list\nSuites: trixie\n"
    )
    assert mirrors.debian_mirror() == "https://cloud/debian"
    (etc / "os-release").write_text("ID=ubuntu\nID_LIKE=debian\n")
    assert mirrors.debian_mirror() == mirrors.DEFAULT_MIRROR
    monkeypatch.setenv(mirrors.MIRROR_VARIABLE, " https://chosen/debian/ ")
    assert mirrors.debian_mirror() == "https://chosen/debian"
    monkeypatch.setenv(mirrors.MIRROR_VARIABLE, "chosen/debian")
    with pytest.raises(BadInput, match="must be an http or https URL"):
        mirrors.debian_mirror()


def test_apts_proxy_counts_unless_the_environment_has_one(etc, monkeypatch):
    (etc / "apt/apt.conf").write_text('Acquire::http::Proxy "http://cache:3142";\n')
    assert mirrors.package_proxies() == {"http_proxy": "http://cache:3142"}
    monkeypatch.setenv("HTTP_PROXY", "http://other")
    assert mirrors.package_proxies() == {"http_proxy": "http://other", "HTTP_PROXY": "http://other"}
