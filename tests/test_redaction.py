import base64
import html
import json
import shlex
from urllib.parse import quote, quote_plus
from xml.sax.saxutils import quoteattr

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.record.suites import Result, Results
from pipeline.redaction import (
    MaskedLog,
    Secrets,
    credentials,
    mask,
    mask_record,
    remember_secrets,
    reset_secrets,
    without_credentials,
)

ESCAPES = [
    str,
    repr,
    ascii,
    json.dumps,
    quoteattr,
    html.escape,
    quote_plus,
    shlex.quote,
    lambda text: text.replace('"', ""),
    lambda text: quote(text, safe="").replace("%2F", "%2f"),
    lambda text: repr(text.encode()),
    lambda text: text.encode("ascii", "xmlcharrefreplace").decode(),
    lambda text: json.dumps(text).replace("/", "\\/"),
    lambda text: json.dumps(repr(text)),
    lambda text: quoteattr(json.dumps(text)),
    lambda text: html.escape(html.escape(text)),
    lambda text: quote(quote(text)),
]


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_secret_is_masked_however_it_is_escaped(escape):
    @given(st.text("a1&<>\"'\\/ %+$:@é€😀", max_size=6))
    def check(middle):
        secret = f"start{middle}finish"
        masked = Secrets([secret]).mask(escape(f"one.{secret}.two").encode())
        assert b"one.***.two" in masked

    check()


def test_a_login_is_masked_in_an_http_header():
    reset_secrets(["--source", "a=https://bob:p%40ssw0rd@host/a"])
    assert mask("Basic " + base64.b64encode(b"bob:p@ssw0rd").decode()) == "Basic ***"


def test_a_secret_in_an_endless_line_is_masked_and_the_line_is_not_held_back(tmp_path):
    text = b"".join(b"." * size + b"made-up-secret" for size in range(900))
    with MaskedLog(tmp_path / "log", ["made-up-secret"]) as log:
        for start in range(0, len(text), 997):
            log.write(text[start : start + 997])
        assert log.path.stat().st_size > len(text) / 2
    assert log.path.read_bytes() == text.replace(b"made-up-secret", b"***")


@pytest.mark.parametrize(
    ("url", "stored", "secret"),
    [
        ("ssh://builder@host/a", "ssh://builder@host/a", None),
        ("git+ssh://builder:hunter22@host/a", "git+ssh://builder@host/a", "hunter22"),
        ("builder@host:a", "builder@host:a", None),
        (f"https://{'t' * 40}:x-oauth-basic@host/a", "https://host/a", "t" * 40),
        ("https://host/a?X-Amz-Signature=abcdef&design=plain#top", "https://host/a?design=plain#top", "abcdef"),
        ("https://host/a?private_token=abcdef", "https://host/a", "abcdef"),
        ("https://host/a?tokenizer=abcdef", "https://host/a?tokenizer=abcdef", None),
    ],
)
def test_what_of_a_url_is_secret(url, stored, secret):
    assert without_credentials(url) == stored
    assert secret in credentials([url]) if secret else not credentials([url])


def test_a_list_of_targets_is_no_secret():
    remember_secrets(["gfx942;gfx90a", "gfx942-key"], public=["gfx942", "gfx90a"])
    assert mask("gfx942;gfx90a gfx942-key") == "gfx942;gfx90a ***"


def test_tests_that_differ_only_in_a_secret_stay_apart():
    remember_secrets(["secret-a", "secret-b"])
    masked = mask_record(Results(tests={"t[secret-a]": Result("fail"), "t[secret-b]": Result("pass")}))
    assert masked.tests == {"t[***]": Result("fail"), "t[***] (1)": Result("pass")}
