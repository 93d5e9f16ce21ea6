"""The parsers behind E2B's and Vercel's doors."""

import asyncio
import contextlib
import gzip
import io
import ipaddress
import json
import tarfile

import httpx
from hypothesis import given
from hypothesis import strategies as st

from cloche.api.e2b.connect import Envelopes, envelope
from cloche.api.e2b.network import Egress
from cloche.api.e2b.uploads import Form
from cloche.api.gunzipping import gunzipped
from cloche.api.vercel.archives import Archive
from cloche.errors import ClocheError

NAMES = st.text(st.sampled_from('abé/ "-'), min_size=1, max_size=150).map("a{}a".format)
FILES = st.lists(st.tuples(NAMES, st.binary(max_size=600)), min_size=1, max_size=3)
STEP = st.integers(1, 700)
RANGES = st.lists(st.tuples(st.integers(0, 255), st.integers(24, 32)), max_size=4).map(
    lambda pairs: [ipaddress.ip_network((f"8.8.8.{n}", bits), strict=False) for n, bits in pairs]
)


async def cut(data, step):
    for start in range(0, len(data), step):
        yield data[start : start + step]


async def joined(pieces):
    return b"".join([each async for each in pieces])


async def in_form(kind, data, step):
    form = Form(kind, gunzipped(cut(data, step)))
    return [(name, await joined(form.content())) async for name in form.files()]


async def in_archive(data, step):
    archive, found = Archive(cut(data, step)), []
    while entry := await archive.next():
        found.append((entry.name, await joined(archive.content())))
    return found


def as_form(files):
    request = httpx.Request("POST", "http://a", files=[("file", each) for each in files])
    return request.headers["content-type"], request.read()


def as_tar(files, form=tarfile.PAX_FORMAT):
    with tarfile.open(fileobj=(whole := io.BytesIO()), mode="w", format=form) as archive:
        for name, data in files:
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return whole.getvalue()


@given(st.lists(st.text(), max_size=5), STEP)
def test_messages_come_whole_however_they_are_cut(texts, step):
    data, reader = b"".join(map(envelope, texts)), Envelopes()
    found = [it for at in range(0, len(data), step) for it in reader.feed(data[at : at + step])]
    reader.close()
    assert [*map(json.loads, found)] == texts


@given(FILES, STEP, st.sampled_from([tarfile.PAX_FORMAT, tarfile.GNU_FORMAT]))
def test_files_come_whole_however_they_are_cut(files, step, form):
    kind, body = as_form(files)
    assert asyncio.run(in_form(kind, gzip.compress(body), step)) == files
    assert asyncio.run(in_archive(gzip.compress(as_tar(files, form)), step)) == files


@given(FILES, st.integers(0, 1600), st.binary(max_size=4), st.integers(0, 600))
def test_a_damaged_upload_is_read_or_refused(files, place, junk, lost):
    def damaged(data):
        return gzip.compress(data[: (at := place % len(data))] + junk + data[at + lost :])

    kind, body = as_form(files)
    for read in (
        lambda: in_form(kind, damaged(body), 100),
        lambda: in_archive(damaged(as_tar(files)), 100),
    ):
        with contextlib.suppress(ClocheError):
            assert len(asyncio.run(read())) <= len(files)


@given(RANGES, RANGES, st.integers(0, 255))
def test_e2bs_allowance_wins_over_its_denial(allowed, denied, last):
    given = Egress(allow_out=[*map(str, allowed)], deny_out=[*map(str, denied)])
    address = ipaddress.ip_address(f"8.8.8.{last}")

    def is_in(ranges):
        return any(address in ipaddress.ip_network(each) for each in ranges)

    assert is_in(given.policy(None)["deny"]) == (is_in(denied) and not is_in(allowed))
