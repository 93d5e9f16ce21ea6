import os
import time

from hypothesis import given
from hypothesis import strategies as st

from cloche.api.previews.credentials import take_credentials
from cloche.api.previews.site import Site
from cloche.control.tokens import Seal, Token
from cloche.guest.sftp.operations import Operations
from cloche.guest.sftp.packets import Fields, Malformed, number, string
from cloche.guest.sftp.program import answer
from cloche.network.http.messages import Headers, Request

BOX = "sb" + "a1" * 9
TOKEN = Token(80, BOX, 1_900_000_000, "0" * 12, "f" * 32)
SITE = Site("https", "preview.test", 443)
CRUMBS = st.lists(st.from_regex(r"[a-c_]{1,3}=[a-c%=]{0,3}", fullmatch=True), max_size=4)


def test_a_token_with_any_character_changed_is_not_ours(tmp_path):
    seal = Seal(tmp_path / "key")
    text = str(token := seal.issue("salt", 80, BOX, int(time.time())))
    assert Seal(tmp_path / "key").is_ours("salt", Token.parse(text))
    assert not seal.is_ours("other", token) and not Seal(tmp_path / "new").is_ours("salt", token)
    for place in range(len(text) + 1):
        for put in ("", "0", "1", "a", "F", ".", "\n", "\u0661"):
            for changed in {text[:place] + put + text[place + cut :] for cut in (0, 1)} - {text}:
                assert not ((found := Token.parse(changed)) and seal.is_ours("salt", found))


@given(CRUMBS, CRUMBS)
def test_a_token_is_taken_out_and_all_else_stays_as_it_was(before, after):
    ours = [*before, f"cloche_token={TOKEN}", *after]
    headers = Headers([(b"cOOkie", "; ".join(ours).encode())])
    taken = take_credentials(request := Request("GET", "/p?" + "&".join(ours), headers))
    assert taken.link == taken.cookies == [str(TOKEN)]
    assert request.target == f"/p?{'&'.join(before + after)}".removesuffix("?")
    assert (headers.get(b"cookie") or b"").decode() == "; ".join(before + after)


@given(st.text())
def test_whatever_its_path_a_link_stays_on_its_origin_and_carries_its_token(path):
    url = SITE.url(BOX, 80, path, TOKEN)
    start = f"https://80-{BOX}.preview.test"
    assert url.startswith(f"{start}/") and url.isascii() and len(url.split()) == 1
    request = Request("GET", url.removeprefix(start).partition("#")[0], Headers([]))
    assert take_credentials(request).link == [str(TOKEN)]


@given(st.text("a0.:-\n", max_size=3), st.text("a.-\n", max_size=3))
def test_only_the_exact_name_is_a_previews(before, after):
    found = SITE.named_by(f"{before}80-{BOX.upper()}.preview.test{after}")
    assert found == (None if before or after else (BOX, 80))


@given(st.binary(max_size=60))
def test_any_sftp_attributes_are_read_or_refused(data):
    try:
        mode = Fields(data).attributes().mode
    except Malformed:
        return
    assert mode is None or mode <= 0o7777


def test_every_sftp_request_gets_one_answer_with_its_id(tmp_path, monkeypatch, seeded):
    monkeypatch.chdir(tmp_path)
    operations = Operations()
    names = [b"a", b"b", b"\0", b"\xff", b"0", b"1"]
    fields = [*map(string, names), *map(number, (0, 0, 1, 4, 8, 26)), b"\xff" * 8, b"\0"]
    for request in range(3000):
        kind = seeded.choice([*range(3, 22), 200, 200])
        start = string(seeded.choice(list(operations.extensions))) if kind == 200 else b""
        body = start + string(seeded.choice(names)) + b"".join(seeded.choices(fields, k=5))
        packet = number(kind, 1) + number(request) + body[: seeded.choice([3, 9, 999, 999])]
        reply = Fields(whole := answer(operations, packet))
        assert (reply.number(), reply.number(1) > 100, reply.number()) == (
            len(whole) - 4,
            True,
            request,
        )
    assert os.listdir(tmp_path)
    for handle in list(operations._open):
        assert b"Success" in answer(operations, number(4, 1) + number(0) + string(handle))
