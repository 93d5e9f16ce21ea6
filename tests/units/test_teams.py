"""Rates, scopes, ceilings, spreadsheets and ID tokens."""

import csv
import io
import json
import time
from unittest import mock

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st

from cloche import AuthenticationError, ConfigError
from cloche.api import spreadsheets
from cloche.config import load_config
from cloche.control import actions
from cloche.control.teams.buckets import Buckets
from cloche.control.teams.sso import Attempt, checked_claims
from cloche.network.policy.ceiling import CappedJudge
from cloche.network.policy.document import Policy
from cloche.network.policy.hosts import Target
from cloche.network.policy.judge import Judge

RULES = st.lists(
    st.sampled_from(["public", "a.test", "*.a.test", "b.test:443", "GET a.test/x", "POST b.test"])
)
POLICIES = st.fixed_dictionaries({"allow": RULES, "deny": RULES}).map(Policy.parse)
OURS, OTHERS = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))


@given(st.integers(1, 50), st.lists(st.floats(0, 30), max_size=200))
def test_a_bucket_gives_no_more_than_its_rate_and_its_wait_is_enough(rate, gaps):
    buckets, now, taken = Buckets(), 0, 0
    with mock.patch("cloche.control.teams.buckets.time") as clock:
        for gap in gaps:
            clock.monotonic.return_value = now = now + gap / rate
            if short := buckets.take({"key": rate}):
                clock.monotonic.return_value = now = now + short[1]
                assert buckets.take({"key": rate}) is None
            assert (taken := taken + 1) <= rate + now * rate / 60 + 1e-3


@given(st.lists(st.from_regex(r"(\*|files|keys|x)?:?(\*|read|write)?", fullmatch=True)))
def test_scopes_only_narrow_a_role(scopes):
    for most in actions.ROLES.values():
        assert actions.within(most, scopes) <= most
        assert actions.within(most, [*scopes, "*"]) == most


@given(
    POLICIES,
    POLICIES,
    st.sampled_from(["a.test", "w.a.test", "b.test"]),
    st.sampled_from([80, 443]),
)
def test_under_a_ceiling_just_what_both_allow_gets_out(own, most, host, port):
    judges, target = [Judge(each, [], []) for each in (own, most)], Target("tcp", host, port)
    capped = CappedJudge(own, [], [], judges[1])
    for method, path in (("GET", "/x"), ("GET", "/y"), ("POST", "/x")):
        verdicts = [
            each.request(target, {method}, path, True).allowed for each in (capped, *judges)
        ]
        assert verdicts[0] == all(verdicts[1:])
    assert capped.may_look_up(host) == all(each.may_look_up(host) for each in judges)


@given(st.text('=+-@\t\r\n ;,"a\0'))
def test_no_text_becomes_a_formula_or_another_cell(text):
    written = spreadsheets.lines(["a", "b"], [{"a": text, "b": -1}]).decode()
    ((cell, number),) = csv.reader(io.StringIO(written, newline=""))
    assert (cell.removeprefix("'"), number) == (text.replace("\0", ""), "-1")
    assert not cell.lstrip(" ").startswith(("=", "+", "-", "@")) and cell[:1] not in ("\t", "\r")


def checked(key=OURS, algorithm="ES256", **changes):
    attempt, now = Attempt(), time.time()
    claims = {
        "iss": "issuer",
        "aud": "us",
        "sub": "ada",
        "iat": now,
        "exp": now + 60,
        "nonce": attempt.nonce,
    }
    token = jwt.encode({k: v for k, v in (claims | changes).items() if v}, key, algorithm)
    keys = {"keys": [json.loads(jwt.algorithms.ECAlgorithm.to_jwk(OURS.public_key()))]}
    return checked_claims(token, keys, "issuer", "us", attempt)


@pytest.mark.parametrize(
    "change",
    [
        *(
            {"iss": "other"},
            {"aud": "other"},
            {"azp": "other"},
            {"nonce": "other"},
            {"nonce": None},
        ),
        *({"exp": 1}, {"exp": None}, {"sub": None}, {"key": OTHERS}),
        *({"key": None, "algorithm": "none"}, {"key": "s" * 32, "algorithm": "HS256"}),
    ],
)
def test_an_id_token_that_is_wrong_in_any_way_is_refused(change):
    assert checked()["sub"] == "ada"
    with pytest.raises(AuthenticationError):
        checked(**change)


@pytest.mark.parametrize(
    ("server", "issuer", "cause"),
    [
        ("", "https://id.test", r"needs server\.url"),
        ('url = "https://c.test"', "http://id.test", "https://"),
    ],
)
def test_an_unsafe_sign_on_is_refused(tmp_path, server, issuer, cause):
    text = f'[server]\n{server}\n[sso]\nissuer = "{issuer}"\nclient_id = "c"\n'
    text += '[[sso.groups]]\ngroup = "g"'
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(ConfigError, match=cause):
        load_config(tmp_path / "config.toml")
