"""Every public method of the clients, in both of Python's forms and in Node."""

import asyncio
import inspect
import os
import subprocess
import warnings
from pathlib import Path
from types import SimpleNamespace

import e2b
import pytest
from e2b.template.main import TemplateBuilder

from ..support.methods import Spy, run_beside, tour_in_node
from ..support.outside import python_with
from .conftest import done, point_at

pytestmark = [pytest.mark.slow, pytest.mark.always]
TOURS = Path(__file__).with_name("tours")
CLASSES = ["Sandbox", "SandboxPaginator", "SnapshotPaginator", "CommandHandle", "WatchHandle"]
CLASSES += ["Volume", "Secret", "SecretPaginator"]
CLASSES += ["Template", "TemplatePaginator", "TemplateBuildPaginator"]
SIZE = e2b.PtySize(rows=24, cols=80)


async def sandboxes(kit, sbx):
    Sandbox = kit.Sandbox
    await done(sbx.set_timeout(600))
    await done(sbx.update_network({"allow_internet_access": False}))
    await done(sbx.set_paused_retention(None))
    info = await done(sbx.get_info())
    assert (info.metadata, info.allow_internet_access) == ({"a": "b"}, False)
    assert isinstance(await done(sbx.get_metrics()), list)
    assert [it.sandbox_id for it in await done(Sandbox.list().next_items())] == [sbx.sandbox_id]
    assert sbx.get_host(80).startswith(f"80-{sbx.sandbox_id}.localhost:")
    assert all("signature=v1_" in url for url in (sbx.upload_url("a"), sbx.download_url("a")))
    for pause in (sbx.pause, sbx.beta_pause):
        await done(pause())
        assert not await done(sbx.is_running())
        await done(sbx.connect())
    [fork] = await done(sbx.fork())
    saved = await done(fork.create_snapshot())
    [listed] = await done(Sandbox.list_snapshots().next_items())
    assert listed.snapshot_id == saved.snapshot_id
    assert await done(Sandbox.delete_snapshot(saved.snapshot_id)) and await done(fork.kill())


async def stream(kit, service, pid, data):
    if kit.is_async:
        await (handle := service.stream_input(pid)).send(data)
        await handle.close()
    else:
        service.stream_input(pid, [data])


async def commands(kit, sbx):
    run = sbx.commands
    cat = await done(run.run("cat", background=True, stdin=True))
    await done(cat.disconnect())
    cat = await done(run.connect(cat.pid))
    assert [each.pid for each in await done(run.list())] == [cat.pid]
    await done(run.send_stdin(cat.pid, "a"))
    await done(cat.send_stdin("b"))
    await stream(kit, run, cat.pid, b"c")
    await done(cat.close_stdin())
    assert (await done(cat.wait())).stdout == "abc"
    sleep = await done(run.run("sleep 100", background=True, stdin=True))
    await done(run.close_stdin(sleep.pid))
    assert await done(sleep.kill()) and not await done(run.kill(sleep.pid))

    how = {"on_data": lambda data: None} if kit.is_async else {}
    await done((shell := await done(sbx.pty.create(SIZE, **how))).disconnect())
    shell = await done(sbx.pty.connect(shell.pid, **how))
    await done(sbx.pty.resize(shell.pid, e2b.PtySize(rows=30, cols=99)))
    await done(sbx.pty.send_stdin(shell.pid, b"exit $(tput cols"))
    await stream(kit, sbx.pty, shell.pid, b")\n")
    with pytest.raises(e2b.CommandExitException, match="99"):
        await done(shell.wait())
    assert not await done(sbx.pty.kill(shell.pid))


async def files(kit, sbx):
    files, seen = sbx.files, []
    assert await done(files.make_dir("in"))
    watch = await done(files.watch_dir("in", *[seen.append] * kit.is_async))
    await done(files.write("in/a", "é"))
    await done(files.write_files([{"path": "in/b", "data": b"\0"}]))
    await done(files.rename("in/a", "in/c"))
    await done(files.remove("in/b"))
    assert [each.name for each in await done(files.list("in"))] == ["c"]
    assert (await done(files.read("in/c")), (await done(files.get_info("in/c"))).size) == ("é", 2)
    assert not await done(files.exists("in/a"))
    while not seen:
        seen += [] if kit.is_async else watch.get_new_events()
        await asyncio.sleep(0.02)
    await done(watch.stop())
    assert (seen[0].name, seen[0].type.value) == ("a", "create")


async def git(kit, sbx):
    git = sbx.git
    await done(git.configure_user("A Name", "a@example.com"))
    await done(git.init("/tmp/far.git", bare=True, initial_branch="main"))
    await done(git.init("in", initial_branch="main"))
    await done(git.add("in"))
    await done(git.commit("in", "First"))
    await done(git.remote_add("in", "origin", "/tmp/far.git"))
    assert await done(git.remote_get("in", "origin")) == "/tmp/far.git"
    await done(git.push("in", remote="origin", branch="main"))
    await done(git.clone("/tmp/far.git", "copy"))
    await done(git.pull("copy"))
    await done(git.create_branch("copy", "side"))
    await done(git.checkout_branch("copy", "main"))
    assert sorted((await done(git.branches("copy"))).branches) == ["main", "side"]
    await done(git.delete_branch("copy", "side"))
    await done(sbx.files.write("copy/c", "changed"))
    await done(git.reset("copy", mode="mixed"))
    await done(git.restore("copy", ["c"]))
    assert (await done(git.status("copy"))).is_clean
    await done(git.set_config("a.b", "c"))
    assert await done(git.get_config("a.b")) == "c"
    await done(git.dangerously_authenticate("me", "word", host="git.test"))
    assert "me:word@git.test" in await done(sbx.files.read(".git-credentials"))


async def volumes(kit):
    made = await done(kit.Volume.create("kept"))
    volume = await done(kit.Volume.connect(made.volume_id))
    sbx = await done(kit.Sandbox.create(volume_mounts={"/mnt": volume}))
    await done(volume.make_dir("/in"))
    await done(volume.write_file("/in/a", "text"))
    assert (await done(volume.update_metadata("/in/a", mode=0o600))).mode == 0o600
    assert await done(volume.read_file("/in/a")) == await done(sbx.files.read("/mnt/in/a"))
    assert [each.path for each in await done(volume.list("/in"))] == ["/in/a"]
    await done(volume.remove("/in"))
    assert not await done(volume.exists("/in"))
    await done(sbx.kill())
    assert await done(kit.Volume.destroy(volume.volume_id))


def written_by_the_client(Template, folder):
    """These only write a step, or name an image of a public registry."""
    for name in ["alpine", "arch", "bun", "debian", "fedora", "node", "python", "ubuntu"]:
        assert name in Template.to_dockerfile(getattr(Template(), f"from_{name}_image")())
    steps = Template(folder).skip_cache().from_gcp_registry("a", {}).skip_cache()
    steps.pip_install("a").npm_install("a").bun_install("a").apt_install("a").git_clone("a")
    assert Template.to_json(steps.set_ready_cmd("true")).count('"RUN"') == 5
    assert "RUN true" in Template.to_dockerfile(Template().from_dockerfile("FROM a\nRUN true"))


async def templates(kit, folder):
    Template = kit.Template
    written_by_the_client(Template, folder)
    (folder / "a").write_text("text")
    steps = Template(folder).from_base_image().set_user("root").set_workdir("/app")
    steps.copy("a", "a").copy_items([{"src": "a", "dest": "b"}]).set_envs({"NAME": "c"})
    steps.make_dir("d").rename("a", "d/a").remove("b").make_symlink("d/a", "c")
    final = steps.run_cmd("test -L $NAME").set_start_cmd("cp c /tmp", e2b.wait_for_file("/tmp/c"))
    built = await done(Template.build(final, "tour"))
    sbx = await done(kit.Sandbox.create("tour"))
    assert await done(sbx.files.read("/tmp/c")) == "text"
    await done(sbx.kill())
    assert await done(Template.exists("tour")) and not await done(Template.alias_exists("none"))
    await done(Template.assign_tags("tour", ["a", "b"]))
    await done(Template.remove_tags("tour", "b"))
    assert [each.tag for each in await done(Template.get_tags("tour"))] == ["default", "a"]
    assert (await done(Template.get_info("tour"))).default_build.build_id == built.build_id
    assert [each.template_id for each in await done(Template.list().next_items())] == ["tour"]
    failing = Template().from_template("tour").run_cmd("false")
    later = await done(Template.build_in_background(failing, "tour"))
    while (status := (await done(Template.get_build_status(later))).status.value) == "building":
        await asyncio.sleep(0.1)
    listed = await done(Template.list_builds("tour").next_items())
    assert [each.status.value for each in listed] == [status, "ready"] == ["error", "ready"]
    assert await done(Template.delete("tour"))


@pytest.mark.parametrize("form", ["", "Async"], ids=["plain", "async"])
def test_python(door, form, monkeypatch, tmp_path):
    classes = {name: getattr(e2b, form + name) for name in CLASSES}
    kit = SimpleNamespace(is_async=bool(form), **classes)
    classes |= {"CommandInputHandle": e2b.AsyncCommandInputHandle} if form else {}
    warnings.simplefilter("ignore", DeprecationWarning)

    async def tour():
        sbx = await done(kit.Sandbox.create(metadata={"a": "b"}))
        parts = (sbx.commands, sbx.pty, sbx.files, sbx.git)
        found = {type(each).__name__: type(each) for each in parts}
        spy = Spy(monkeypatch, classes | found | {"TemplateBuilder": TemplateBuilder})
        for part in (sandboxes, commands, files, git):
            await part(kit, sbx)
        await volumes(kit)
        await templates(kit, tmp_path)
        return spy

    asyncio.run(tour()).check("E2B")


def test_no_class_with_methods_is_left_out_of_the_tour():
    """The others hold settings or data, or are the base of one that is in it."""
    found = {
        name.removeprefix("Async")
        for name in e2b.__all__
        if inspect.isclass(kind := getattr(e2b, name))
        and any(inspect.isfunction(it) and key[0] != "_" for key, it in vars(kind).items())
    }
    others = {"ConnectionConfig", "VolumeConnectionConfig", "ReadyCmd", "TemplateBase"}
    assert found - others <= {*CLASSES, "Git", "CommandInputHandle"}


def test_node(door):
    tour_in_node("E2B", "e2b-node", TOURS / "core.mjs", os.environ)


def test_the_oldest_python_client(door, tmp_path):
    program = (TOURS / "oldest.py").read_text()
    subprocess.run([python_with("e2b-2.31"), "-c", program], cwd=tmp_path, check=True, timeout=200)


def test_a_domain_and_a_key_are_enough(install, monkeypatch):
    point_at(install("pool.size = 0\npreviews.e2b_api = true"), monkeypatch)
    env = {k: v for k, v in os.environ.items() if not (k.startswith("E2B_") and k.endswith("_URL"))}
    run_beside("e2b-node", TOURS / "domain.mjs", env)
    assert [each.template_id for each in e2b.Template.list().next_items()] == ["app"]
