"""Every public method of Vercel's Python SDK, plain and async."""

import asyncio
import subprocess
from datetime import timedelta

import pytest
import vercel.sandbox as api
from vercel.sandbox import NetworkPolicy, SandboxApiError, sync

from ..support.methods import check_methods
from .either import AsIfAsync, noting_calls, plain, public_methods

pytestmark = [pytest.mark.slow, pytest.mark.always]
TOURS, DAY = [], timedelta(days=1)
RUN, CALLED = set(), {True: set(), False: set()}


def tour(function):
    TOURS.append(function)
    return function


async def shell(box, script, **options):
    done = await box.run_process("bash", ["-c", script], capture_output=True, **options)
    assert done.returncode == 0, done
    return done.stdout


async def everything(items):
    return [each async for each in items]


async def refusal(work):
    with pytest.raises(SandboxApiError) as caught:
        await work()
    return caught.value.status_code, caught.value.code


async def commands_in(box, is_sync):
    """A sandbox and a session have the same methods for these."""
    done = await box.run_process(
        "sh", ["-c", "cat; echo no >&2; exit 3"], input="é", capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr, done.cwd) == (3, "é", "no\n", "/vercel")
    started = await box.create_process("sleep", ["100"], cwd="/tmp")
    found = await box.get_process(started.id)
    assert (found.name, found.args, found.cwd, found.returncode) == ("sleep", ["100"], "/tmp", None)
    await found.terminate()
    assert (await box.get_process(started.id, wait=True)).returncode == 143
    assert [each.id for each in await box.query_processes()][-2:] == [done.id, started.id]


@tour
async def commands(sdk, is_sync, door):
    async with sdk.create_sandbox(env={"A": "box", "B": "box"}, persistent=False) as box:
        await commands_in(box, is_sync)
        await commands_in(box.current_session, is_sync)
        facts = await shell(box, "whoami; pwd; echo $HOME $A $B; sudo whoami", env={"B": "own"})
        assert facts == "ubuntu\n/vercel\n/vercel box own\nroot\n"
        assert await shell(box, "echo $USER $HOME $SUDO_USER", sudo=True) == "root /root ubuntu\n"
        assert await refusal(lambda: box.run_process("absent")) == (400, "executable_not_found")
        assert await refusal(lambda: box.run_process("ls", cwd="absent")) == (400, "bad_request")
        assert (await box.run_process("sleep", ["100"], kill_after=0.1)).returncode == 137
        assert await shell(box, r"printf '\303'; sleep 0.1; printf '\251\377'") == "é\ufffd"

        cat = await box.create_process("cat", stdin=subprocess.PIPE)
        await (cat.stdin.write if is_sync else cat.stdin.send)(b"one\ntwo\n")
        assert await cat.stdout.readline() == "one\n"
        assert await (cat.stdout.read(4) if is_sync else cat.stdout.receive()) == "two\n"
        assert not is_sync or plain(cat.stdin.writable())
        await cat.stdin.aclose()
        assert (await cat.stdout.read(), await cat.wait()) == ("", 0)
        await cat.stderr.aclose()

        counter = await box.create_process("wc", ["-c"], stdin=subprocess.PIPE)
        assert await counter.communicate(bytes(1_500_000)) == ("1500000\n", "")
        for end, code in ((lambda it: it.kill(), 137), (lambda it: it.send_signal("INT"), 130)):
            await end(sleeper := await box.create_process("sleep", ["100"]))
            assert await sleeper.wait() == code
            await sleeper.refresh()
            assert sleeper.status == "exited"


@tour
async def files(sdk, is_sync, door):
    async with sdk.create_sandbox(persistent=False) as box:
        fs, data, long = box.fs, bytes(range(256)) * 3000, "é" * 100
        await fs.mkdir("a/b")
        await fs.write_bytes("data", data, cwd="a", mode=0o600)
        await fs.write_text("/vercel/sandbox/note", "one\ntwo\n")
        async with fs.batch(cwd="a/b") as batch:
            batch.write_text(long, "named")
            batch.write_bytes("empty", b"")
        assert await fs.read_bytes("a/data") == data
        assert await fs.read_text(long, cwd="a/b") == "named"
        assert await shell(box, "find a/data -mmin -10 -printf '%u %m'") == "ubuntu 600"
        assert [(it.path, it.kind) for it in await fs.listdir("a")] == [
            ("b", "directory"),
            ("data", "file"),
        ]
        await fs.rename("a/data", "moved")
        assert await fs.is_file("moved") and await fs.is_dir("a")
        await fs.remove("a", recursive=True)
        assert not await fs.exists("a")

        for mode, piece in (("", "line\n"), ("b", b"line\n")):
            async with fs.open("stream", f"w{mode}") as writer:
                await writer.write(piece)
                await writer.writelines([piece, piece])
                await writer.flush()
                abilities = writer.readable(), writer.writable(), writer.seekable()
                assert [*map(plain, abilities)] == [False, True, False]
                await writer.aclose()
            async with fs.open("stream", f"r{mode}") as reader:
                assert await reader.readline() == piece
                assert not mode or await reader.readinto(bytearray(5)) == 5
                assert await reader.read() == piece * (1 if mode else 2)
                abilities = reader.readable(), reader.writable(), reader.seekable()
                assert [*map(plain, abilities)] == [True, False, False]
                await reader.aclose()

        with pytest.raises(api.SandboxPathNotFoundError):
            await fs.read_bytes("absent")
        for folder in ("/", "/tmp"):
            with pytest.raises(api.SandboxFilesystemWriteError):
                await fs.write_text(folder, "text")
        assert await refusal(lambda: fs.mkdir("x/y", recursive=False)) == (400, "file_error")
        assert await refusal(lambda: fs.mkdir("/tmp", recursive=False)) == (400, "file_error")


@tour
async def users(sdk, is_sync, door):
    async with sdk.create_sandbox(persistent=False) as box:
        alice, bob = await box.create_user("alice"), await box.current_session.create_user("bob")
        await alice.fs.write_text("mine", "hers", mode=0o600)
        assert await shell(alice, "whoami; cat mine") == "alice\nhers"
        with pytest.raises(api.SandboxFilesystemError):
            await bob.fs.read_text("/home/alice/mine")
        with pytest.raises(api.SandboxUserAlreadyExistsError):
            await box.create_user("alice")
        assert await box.as_user("alice").fs.read_text("mine") == "hers"
        script = "trap 'echo bye; exit 7' TERM; whoami; while :; do sleep 0.05; done"
        trapping = await box.current_session.as_user("bob").create_process("bash", ["-c", script])
        assert await trapping.stdout.readline() == "bob\n"
        await trapping.terminate()
        assert (await trapping.stdout.read(), await trapping.wait()) == ("bye\n", 7)


@tour
async def shells(sdk, is_sync, door):
    async with sdk.create_sandbox(persistent=False) as box:
        script = "read line; stty size; echo $line $PWD $X; exit 5"
        async with box.open_interactive("sh", ["-c", script], env={"X": "x"}) as terminal:
            stream, seen = terminal.stream, b""
            await terminal.resize(100, 40)
            await (stream.write if is_sync else stream.send)(b"typed\n")
            while b"/vercel x" not in seen:
                seen += await (stream.read(100) if is_sync else stream.receive())
            assert b"40 100\r\ntyped /vercel x" in seen
            assert await terminal.wait() == 5
            if is_sync:
                assert plain(stream.readable()) and plain(stream.writable())
            else:
                with pytest.raises(NotImplementedError):
                    await stream.send_eof()
            await stream.aclose()
        async with box.current_session.open_interactive(
            "sh", ["-c", "echo up; sleep 100"]
        ) as terminal:
            await (terminal.stream.read(2) if is_sync else terminal.stream.receive())
            await terminal.aclose()
        assert await (await box.query_processes())[-1].wait() == 129


@tour
async def lifecycle(sdk, is_sync, door):
    box, is_new = await sdk.get_or_create_sandbox(name="kept", tags={"for": "test"}, env={"A": "a"})
    assert is_new and not (await sdk.get_or_create_sandbox(name="kept"))[1]
    assert (box.persistent, box.execution_time_limit) == (True, timedelta(minutes=5))
    assert box.network_policy.mode == "allow-all"
    first = box.current_session
    assert (await box.extend_execution_time_limit(60)).execution_time_limit.seconds == 360
    assert (await first.extend_execution_time_limit(60)).execution_time_limit.seconds == 420
    too_long = await refusal(lambda: box.extend_execution_time_limit(5 * DAY))
    assert too_long == (400, "sandbox_timeout_invalid")
    assert (
        await first.update_network_policy(NetworkPolicy.deny_all())
    ).network_policy.mode == "deny-all"
    await box.update_network_policy(NetworkPolicy.custom({"example.com": []}))
    await box.update(tags={"for": "more"}, ports=[3000], snapshot_expiration=2 * DAY)
    assert [route.port for route in box.routes] == [3000]
    await box.fs.write_text("note", "first")
    await box.stop()

    found = await sdk.get_sandbox(name="kept")
    assert (found.status, found.tags) == ("stopped", {"for": "more"})
    assert found.network_policy.allowed_domains == ("example.com",)
    automatic = await sdk.get_snapshot(snapshot_id=found.current_snapshot_id)
    assert (automatic.creation_method, automatic.source_session_id) == ("automatic", first.id)
    assert round((automatic.expires_at - automatic.created_at) / 86_400_000) == 2
    assert await refusal(lambda: first.run_process("true")) == (410, "sandbox_stopped")
    assert await shell(box, "cat note; echo second > note") == "first"
    assert (await first.refresh()).status == "stopped"
    manual = await box.snapshot(expiration=0)
    assert (manual.parent_id, manual.expires_at) == (automatic.id, None)

    async with sdk.fork_sandbox(source_sandbox="kept", persistent=False) as child:
        assert await shell(child, "cat note; echo $A; whoami") == "second\na\nubuntu\n"
    source = api.SnapshotSource(snapshot_id=automatic.id)
    async with sdk.create_sandbox(source=source, persistent=False) as copy:
        assert await shell(copy, "cat note; echo $A") == "first\n"
    resumed = await sdk.resume_sandbox(name="kept")
    await (await resumed.current_session.snapshot()).delete()
    await box.update(current_snapshot_id=automatic.id, persistent=False)
    async with box.session() as fourth:
        assert await fourth.fs.read_text("note") == "first"
        await fourth.stop()

    sessions = await everything(sdk.query_sessions(name="kept", page_size=3))
    assert [each.id for each in sessions][::3] == [fourth.id, first.id]
    assert len(await box.list_sessions(page_size=2)) == 2
    snapshots = await everything(sdk.query_snapshots(name="kept", page_size=1, sort_order="asc"))
    assert [each.id for each in snapshots] == [automatic.id, manual.id]
    assert len(await box.list_snapshots()) == 2
    query = api.SandboxQueryByName(name_prefix="ke", tag=api.TagFilter(key="for", value="more"))
    assert [each.name for each in await everything(sdk.query_sandboxes(query=query))] == ["kept"]
    await box.destroy(delete_orphan_snapshots=True)
    assert await refusal(lambda: sdk.get_sandbox(name="kept")) == (404, "not_found")
    assert await everything(sdk.query_snapshots()) == []


@tour
async def drives(sdk, is_sync, door):
    drive, is_new = await sdk.get_or_create_drive(name="data", max_size_bytes=32 << 20)
    assert is_new and drive.max_size_bytes == 32 << 20
    clash = await refusal(lambda: sdk.get_or_create_drive(name="data", max_size_bytes=64 << 20))
    assert clash == (409, "conflict")
    writer = await sdk.create_sandbox(name="writer", mounts={"/data": drive})
    await shell(writer, "echo one > /data/note")
    assert (await sdk.get_drive(name_or_id=drive.id)).current_sandbox_name == "writer"
    assert await refusal(drive.delete) == (409, "drive_attached")
    await writer.stop()
    assert (await sdk.get_drive(name_or_id="data")).current_session_id is None
    child = await drive.fork(name="child")
    grandchild = await sdk.fork_drive(source="child", name="grandchild")
    assert (grandchild.parent_drive_id, grandchild.root_drive_id) == (child.id, drive.id)
    assert await shell(writer, "cat /data/note; echo two > /data/note") == "one\n"
    async with sdk.create_sandbox(mounts={"/in": plain(drive.snapshot())}, persistent=False) as box:
        assert await shell(box, "cat /in/note; ! touch /in/more") == "one\n"
    await writer.destroy()
    listed = await everything(sdk.query_drives(query=api.DriveQueryByName(), page_size=2))
    assert [each.name for each in listed] == ["grandchild", "data", "child"]
    await drive.delete()
    await sdk.delete_drive(name="child")
    assert await refusal(lambda: sdk.get_drive(name_or_id="child")) == (404, "not_found")
    await grandchild.delete()


@tour
async def standalone_client(sdk, is_sync, door):
    kind = sync.SyncSandboxClient if is_sync else api.SandboxClient
    own = kind.create(options=door.options(is_sync=is_sync))
    own = AsIfAsync(own) if is_sync else own
    box = await own.create_sandbox(name="own", persistent=False)
    assert (await own.get_sandbox(name="own")).current_session_id == box.current_session_id
    assert not (await own.get_or_create_sandbox(name="own"))[1]
    assert (await own.resume_sandbox(name="own")).status == "running"
    child = await own.fork_sandbox(source_sandbox="own")
    assert [it.name for it in await everything(own.query_sandboxes())] == [child.name, "own"]
    assert len(await everything(own.query_sessions())) == 2
    assert await everything(own.query_snapshots(name="own")) == []
    assert await refusal(lambda: own.get_snapshot(snapshot_id="absent")) == (404, "not_found")
    await own.get_or_create_drive(name="a")
    await own.fork_drive(source=(await own.get_drive(name_or_id="a")).name, name="b")
    for each in await everything(own.query_drives()):
        await own.delete_drive(name=each.name)
    for each in (box, child):
        await each.destroy()
    await own.aclose()


def take(function, is_sync, door):
    async def work():
        if is_sync:
            with door.session():
                return await function(AsIfAsync(sync), True, door)
        async with door.session(is_sync=False):
            return await function(api, False, door)

    with noting_calls(CALLED[is_sync]):
        asyncio.run(work())
    RUN.add((function, is_sync))


both = pytest.mark.parametrize("is_sync", [True, False], ids=["sync", "async"])


@both
@pytest.mark.parametrize("function", TOURS)
def test_the_sdk_works(door, function, is_sync):
    take(function, is_sync, door)


@both
def test_every_public_method_has_been_called_and_is_in_the_manual(door, is_sync):
    for function in TOURS:
        if (function, is_sync) not in RUN:
            take(function, is_sync, door)
    methods = public_methods(is_sync)
    assert len(methods) > 100
    check_methods("Vercel", methods, [k for k, code in methods.items() if code in CALLED[is_sync]])
