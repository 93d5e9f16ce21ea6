"""Listing and removing images, and what protects them."""

import json
import os

import pytest

import cloche
from cloche import Image, Sandbox, Template

from ..support.waiting import eventually


def test_what_is_needed_cannot_be_removed(base, shared):
    box = Sandbox.create("base", name="first")
    for keep in (lambda: box, lambda: box.fork()[0], box.snapshot):
        assert keep().id in [box.id, *Image.get("base").used_by]
    Template.create("warm", "base")
    users = [*Sandbox.list(), *cloche.Snapshot.list(), *Template.list()]
    for each in users:
        with pytest.raises(cloche.InUseError, match=each.name or each.id):
            base.delete()
        assert Image.prune(all=True).images == []
        each.delete()
    assert "built in" in shared.cli("image", "rm", "default", code=125).stderr
    shared.cli("image", "rm", "base")
    assert (os.listdir(shared.home.images), len(Image.list())) == ([], 2)
    assert not list(shared.home.templates.glob(f"{base.digest[:16]}*"))
    eventually(lambda: len(shared.machines()) <= 2 * len(shared.server()["pools"]))


@pytest.mark.slow
def test_a_name_that_is_taken_over_leaves_its_old_image_to_those_who_need_it(build, shared):
    old = build("FROM base\nCOPY v /", {"v": "old"})
    with Sandbox.create("built") as box:
        saved = box.snapshot()
    unused = build("FROM base\nCOPY v /", {"v": "unused"})
    build("FROM base\nCOPY v /", {"v": "new"})
    assert [each.name for each in Image.list()[2:]] == ["base:latest", None, "built:latest"]
    assert not (shared.home.images / unused.digest).exists()
    assert Image.prune().images == []
    shared.cli("server", "stop")
    for options, expected in (({"snapshot": saved}, b"old"), ({"image": "built"}, b"new")):
        with Sandbox.create(**options) as box:
            assert box.files.read("/v") == expected
    saved.delete()
    pruned = json.loads(shared.cli("image", "prune", "--json").stdout)
    assert pruned == {"images": [old.id], "freed_bytes": old.size_bytes}


def test_the_command_line_lists_and_describes_them(busybox, shared):
    assert shared.cli("image", "import", "-t", "Box:V1", str(busybox)).stdout == "box:V1\n"
    rows = {row[0]: row for row in map(str.split, shared.cli("image", "ls").stdout.splitlines())}
    assert rows["box:V1"][2:5] == [
        "archive",
        str(round(Image.get("box:V1").size_bytes / 2**20)),
        "MiB",
    ]
    assert rows["default"][2] == "built-in"
    assert "nodejs" in shared.cli("image", "show", "default").stdout
    assert "cmd            sh" in shared.cli("image", "show", "box:V1").stdout
    for name, cause in (("default", "built-in"), ("a b", "not an image's name")):
        assert cause in shared.cli("image", "import", "-t", name, str(busybox), code=125).stderr
    assert "no image 'box:v1'" in shared.cli("image", "rm", "box:V1", "box:v1", code=125).stderr
    assert shared.cli("image", "prune", "--all").stdout.startswith("box:V1\nfreed ")


@pytest.mark.slow
def test_a_server_that_dies_in_a_build_leaves_nothing_half_made(private, busybox):
    Image.load(busybox, "base")
    text = "FROM base\nRUN touch /a\nRUN echo now; sleep 600"
    with pytest.raises(cloche.ServerUnavailableError):
        Image.build("cut", dockerfile=text, on_log=lambda t: t == "now\n" and private.kill_server())
    log = []
    Image.build("cut", dockerfile=text.removesuffix("; sleep 600"), on_log=log.append)
    assert "[line 2] RUN touch /a (cached)\n" in log
    assert [box.tags for box in Sandbox.list()] == [{"cloche.build": "cut:latest"}]
    assert not list(private.home.scratch.glob("*"))
