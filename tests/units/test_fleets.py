"""A fleet's parts that need no fleet: objects' format, placement and settings."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloche import CapacityError, ConfigError
from cloche.config import load_config
from cloche.control.fleet.directory import Directory, Node, favourite
from cloche.control.fleet.needs import Needs
from cloche.control.fleet.placement import Placement
from cloche.control.fleet.reports import Report
from cloche.engines.interface import Size
from cloche.system.sealed_files import DamagedError, sealed, unsealed

KEY = bytes(32)
runs = st.lists(st.binary(min_size=1, max_size=300) | st.integers(1, 2**50), max_size=6)


@given(runs, st.integers(1, 100))
def test_an_object_opens_whole_however_it_arrives(content, step):
    data = b"".join(sealed(content, KEY, "a"))
    assert [
        *unsealed((data[at : at + step] for at in range(0, len(data), step)), KEY, "a")
    ] == content


@given(runs, st.data())
def test_no_changed_cut_or_renamed_object_opens(content, data):
    whole = bytearray(b"".join(sealed(content, KEY, "a")))
    at = data.draw(st.integers(0, len(whole) - 1))
    changed = whole[:at] + bytes([whole[at] ^ data.draw(st.integers(1, 255))]) + whole[at + 1 :]
    for wrong, key, name in (
        (changed, KEY, "a"),
        (whole[:at], KEY, "a"),
        (whole, KEY, "b"),
        (whole, b"k", "a"),
    ):
        with pytest.raises(DamagedError):
            list(unsealed([bytes(wrong)], key, name))


def node(name, drained_by=None, **own):
    usual = {"address": "a", "port": 1, "architecture": "x86_64", "features": {"gvisor": ["avx"]}}
    room = {
        "largest": Size(8, 16_000, 10**5),
        "free_mib": 16_000,
        "unpromised_mib": 10**6,
        "free_disk_mib": 10**5,
    }
    row = SimpleNamespace(id=name, name=name, role="host", drained_by=drained_by)
    return Node(row, Report.model_validate(usual | room | own), True)


def placement(*nodes):
    (directory := Directory(None, 30)).nodes = {each.id: each for each in nodes}
    return Placement(directory)


hosts = st.fixed_dictionaries(
    {
        "drained_by": st.sampled_from([None, None, "operator"]),
        "region": st.sampled_from([None, "eu"]),
        "labels": st.sampled_from([{}, {"disk": "nvme"}]),
        "unpromised_mib": st.sampled_from([0, 2048, 5000]),
    }
)


@given(st.lists(hosts, max_size=12), st.sampled_from([None, "eu"]), st.booleans())
def test_placement_fills_exactly_the_room_that_fits(described, region, is_labelled):
    choosing = placement(*(node(str(number), **each) for number, each in enumerate(described)))
    needs = Needs(region=region, labels=(("disk", "nvme"),) * is_labelled)
    room = {
        str(number): each["unpromised_mib"] // 2048
        for number, each in enumerate(described)
        if not each["drained_by"]
        and region in (None, each["region"])
        and (each["labels"] or not is_labelled)
    }
    for _ in range(sum(room.values())):
        room[choosing.choose(needs).id] -= 1
    assert not any(room.values())
    with pytest.raises(CapacityError, match="no host fits"):
        choosing.choose(needs)


def test_placement_prefers_a_copy_until_that_host_is_busier():
    choosing = placement(node("warm", cached=["t"]), node("cold"))
    chosen = [choosing.choose(Needs(warm="t")).id for _ in range(40)]
    assert set(chosen[:16]) == {"warm"} and chosen.count("cold") == 12


@pytest.mark.parametrize(
    ("needs", "lacking"),
    [
        (Needs(architecture="aarch64"), "the architecture aarch64"),
        (Needs(engine="microvm"), "KVM"),
        (Needs(isolation="kvm"), "the isolation 'kvm'"),
        (Needs(isolation="gvisor", features=frozenset({"avx", "amx"})), r"CPU features .*\(amx\)"),
        (Needs(Size(0, 32_000, 0)), "memory_mib=32000"),
    ],
)
def test_a_refusal_says_what_is_lacking(needs, lacking):
    with pytest.raises(CapacityError, match=f"2 without .*{lacking}"):
        placement(node("a"), node("b")).choose(needs)


def test_a_favourite_changes_only_if_it_goes():
    nodes = [node(str(number)) for number in range(9)]
    for subject in map(str, range(30)):
        assert favourite(nodes, subject) in (favourite(nodes[1:], subject), nodes[0])


WHOLE = """previews.port = 7443
ssh.port = 7422
store.url = " postgres://db/cloche "
fleet.storage.bucket = "usual"
[[fleet.regions]]
name = "EU-West"
bucket = "west"
[node]
role = "Host"
keys = "/keys"
address = "10.0.0.2"
region = "eu-west"
labels = "Disk-Kind = NVMe, rack=7,"
"""


def test_settings_are_read_as_people_type_them(tmp_path):
    (path := tmp_path / "config.toml").write_bytes(
        b"\xef\xbb\xbf" + WHOLE.replace("\n", "\r\n").encode()
    )
    own = load_config(path).node
    assert (own.role, own.region, own.labels) == (
        "host",
        "eu-west",
        {"disk-kind": "nvme", "rack": "7"},
    )


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("previews.port = 7443", "", "previews.port"),
        ("rack=7", "rack", "'rack' is not KEY=VALUE"),
        ("rack=7", "host=a", "a key that Cloche gives"),
        ("previews.port = 7443", 'previews.port = 1\nmounts.writable = "/a"', r"no \[mounts\]"),
    ],
)
def test_wrong_settings_are_named(tmp_path, old, new, cause):
    (path := tmp_path / "config.toml").write_text(WHOLE.replace(old, new))
    with pytest.raises(ConfigError, match=cause):
        load_config(path)
