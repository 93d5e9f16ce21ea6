"""Rules, hosts, paths and verdicts, with no sandbox."""

import contextlib
from ipaddress import IPv4Address, IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloche import InvalidArgumentError
from cloche.network.logbook import Entry
from cloche.network.policy import paths
from cloche.network.policy.document import Policy
from cloche.network.policy.hosts import Target, Url, host_in, parse_host
from cloche.network.policy.judge import Care, Judge
from cloche.network.policy.ranges import closed_kind
from cloche.network.policy.rules import Rule
from cloche.network.suggestion import suggest

NAMES = st.sampled_from(["a.test", "b.a.test", "b.test", "1.2.3.4", "[2001:db8::1]"])
RULES = st.builds(
    "{}{}{}{}{}".format,
    st.sampled_from(["", "", "GET ", "get, Post "]),
    st.sampled_from(["", "", "https://", "HTTP://", "tcp://", "udp://", "icmp://", "sandbox://"]),
    NAMES | st.sampled_from(["*", "*.a.test", "1.2.3.0/24", "2001:db8::/32", "[::]/0"]),
    st.sampled_from(["", "", ":443", ":80,8000-9000"]),
    st.sampled_from(["", "", "/", "/v1", "/24", "/v1/*/x"]),
)
LONG = {"host": "a.test/" + "b" * 2032, "methods": ["GET", "POST"], "ports": 1}
TARGETS = st.builds(
    Target, st.sampled_from(["tcp", "udp"]), NAMES.map(parse_host), st.sampled_from([22, 80, 443])
)
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=8) | RULES,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["allow", "Deny", "host", "ports", "path", "methods", "handler"]), inner
        )
    ),
)


def valid(texts):
    for text in texts:
        with contextlib.suppress(ValueError):
            yield Rule.parse(text).text


def judge(allow, deny=()):
    return Judge(Policy.parse({"allow": [*allow], "deny": [*deny]}), [], [])


@given(RULES | st.text(" */:.[]-,aG0129%\n\u3002é"))
def test_any_text_is_refused_or_is_a_rule_that_reads_back_the_same(text):
    for canonical in valid([text]):
        assert Rule.parse(canonical).text == canonical
        assert Rule.parse(canonical).host == Rule.parse(text).host


@given(JSON)
def test_any_json_is_refused_or_is_a_policy_that_reads_back_the_same(document):
    with contextlib.suppress(InvalidArgumentError):
        dumped = Policy.parse(document).dump()
        assert Policy.parse(dumped).dump() == dumped


@pytest.mark.parametrize(
    "rule",
    [{"host": "public"}, "Public.", "packages.", {"host": "none"}, LONG],
)
def test_a_rule_that_would_be_stored_as_another_is_refused(rule):
    with pytest.raises(InvalidArgumentError, match=r"names a policy|longer than"):
        Policy.parse({"allow": [rule]})


@given(st.text() | st.text("aA.0x1:[]f/@é\u3002"))
def test_any_text_is_refused_or_is_a_host_in_its_one_form(text):
    for parse in (parse_host, host_in, lambda text: Url.parse(f"http://{text}").target.host):
        with contextlib.suppress(ValueError):
            host = parse(text)
            assert str(host).isascii() and parse_host(str(host).upper()) == host


@pytest.mark.parametrize(
    "text", ["0x7f.1", "2130706433", "127.1", "017.0.0.1", "a..b", "a\0.b", ""]
)
def test_what_only_the_c_library_would_read_as_an_address_is_no_host(text):
    with pytest.raises(ValueError):
        parse_host(text)


@given(st.ip_addresses(v=4) | st.sampled_from(["10.0.0.1", "127.0.0.1"]).map(IPv4Address))
def test_an_address_is_as_closed_inside_ipv6(address):
    inside = [f"{prefix}{address}" for prefix in ("::ffff:", "64:ff9b::", "::ffff:0:")]
    for each in (*map(ip_address, inside), IPv6Address((0x2002 << 112) + (int(address) << 80))):
        assert closed_kind(each) == closed_kind(address)


@given(st.lists(RULES), st.lists(RULES), RULES, TARGETS, st.sampled_from(["/", "/v1/a/x"]))
def test_a_further_deny_rule_never_allows_more_and_wins_over_all(allow, deny, extra, target, path):
    allow, deny, extra = [*valid(allow)], [*valid(deny)], [*valid([extra])]
    before, after = (judge(allow, deny + more) for more in ([], extra))
    verdicts = [each.request(target, {"GET"}, path, True) for each in (before, after)]
    assert verdicts[1].allowed <= verdicts[0].allowed
    if judge(extra).request(target, {"GET"}, path, True).allowed:
        assert not verdicts[1].allowed


@given(st.lists(st.sampled_from(["a", "B", "", ".", "..", "%2e", "%2f", "%5C", ";x", "%41"])))
def test_a_path_that_is_surely_within_is_possibly_within(parts):
    path = "/" + "/".join(parts)
    for pattern in ("/a", "/a/B", "/*/B", "/a/*"):
        assert paths.surely_within(path, pattern) <= paths.possibly_within(path, pattern)
        assert not (paths.surely_within(path, pattern) and ".." in parts)


@given(st.lists(TARGETS), TARGETS)
def test_a_suggestion_allows_what_was_logged_and_nothing_else(targets, other):
    log = [
        Entry(
            id=0,
            time=0,
            protocol=t.protocol,
            host=str(t.host),
            port=t.port,
            reason=f"no rule allows {t}",
        )
        for t in targets
    ]
    suggested = Judge(suggest(log, Policy(), refused=True), [], [])
    assert all(suggested.connection(each).allowed for each in targets)
    assert suggested.connection(other).allowed == (other in targets)


@pytest.mark.parametrize(
    ("allow", "deny", "port", "care"),
    [
        (["public"], [], 443, Care.NONE),
        (["public"], ["b.test"], 443, Care.NAMES),
        (["a.test"], [], 22, Care.NAMES),
        (["a.test"], [], 443, Care.WEB),
        (["a.test", "tcp://a.test:443"], [], 443, Care.NONE),
        (["a.test", "GET a.test"], [], 443, Care.WEB),
        (["public"], ["PUT a.test"], 443, Care.REQUESTS),
    ],
)
def test_the_gateway_looks_no_closer_than_the_policy_needs(allow, deny, port, care):
    assert judge(allow, deny).connection(Target("tcp", "a.test", port)).care == care


def test_a_rule_can_be_given_field_by_field():
    fields = {"Host": "A.test", "ports": [443, "80-81"], "methods": ["get"], "path": "/v1"}
    assert Policy.parse({"allow": [fields]}).dump()["allow"] == ["GET a.test:443,80-81/v1"]
