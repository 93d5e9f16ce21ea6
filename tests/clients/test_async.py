import asyncio
import inspect

import pytest

import cloche
from cloche import AsyncSandbox, AsyncSnapshot, Sandbox


def test_the_async_form_does_the_main_job(engine, tmp_path):
    async def pieces():
        yield b"from "
        yield b"pieces"

    async def main():
        async with await AsyncSandbox.create(name="parent") as box:
            async with await box.files.watch(".") as changes:
                await box.files.write("d/f", pieces())
                assert (await anext(changes)).path == "/home/user/d"
            cat = await box.start("cat d/f -", stdin=True)
            for child in await box.fork(2):
                async with child:
                    inherited = await child.process(cat.id)
                    await inherited.write(child.id)
                    await inherited.close_stdin()
                    assert (await inherited.wait()).stdout == f"from pieces{child.id}"
            await box.files.download("d", tmp_path / "d")
            await box.files.upload(tmp_path / "d", "again")
            await box.snapshot("saved", memory=False)
        async with await AsyncSandbox.create(snapshot=await AsyncSnapshot.get("saved")) as copy:
            assert await copy.files.read_text("again/f") == "from pieces"
            with pytest.raises(cloche.ProgramNotFoundError):
                await copy.run(["nosuch"])

    asyncio.run(main())
    assert asyncio.run(AsyncSandbox.list()) == []


def test_the_async_form_sets_policies_and_secrets(shared):
    async def main():
        secret = await cloche.AsyncSecret.set("KEY", "a value", host="a.invalid")
        async with await AsyncSandbox.create(network="none", secrets=["KEY"]) as box:
            assert (await box.run("echo $KEY")).stdout.strip() == secret.placeholder
            assert await box.network.deny("b.invalid") == {"allow": [], "deny": ["b.invalid"]}
            assert (await box.network.explain("https://b.invalid")).rule == "b.invalid"
            assert await box.network.log() == await box.secrets.remove("KEY") == []
        await secret.delete()

    asyncio.run(main())


def test_a_cancelled_block_still_deletes_its_sandbox(engine):
    async def work(running):
        async with await AsyncSandbox.create() as box:
            process = await box.start(["sleep", "1000"])
            running.set()
            await process.wait()

    async def main():
        task = asyncio.create_task(work(running := asyncio.Event()))
        await running.wait()
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(main())
    assert Sandbox.list() == []


@pytest.mark.parametrize(
    "name", ["Sandbox", "Snapshot", "Process", "Files", "Network", "Secret", "Secrets"]
)
def test_both_forms_have_the_same_methods_and_arguments(name):
    def surface(kind):
        methods = inspect.getmembers(kind, callable)
        return {n: list(inspect.signature(m).parameters) for n, m in methods if n[0] != "_"}

    assert surface(getattr(cloche, name)) == surface(getattr(cloche, f"Async{name}")) != {}


def test_the_async_form_pauses_rewinds_and_follows_events(shared):
    async def main():
        volume = await cloche.AsyncVolume.create("data", size_mib=16)
        async with await AsyncSandbox.create(volumes={"/data": volume}) as box:
            snapshot = await box.snapshot()
            await box.files.write("/data/f", "x")
            await box.pause()
            assert [each.path for each in await box.diff(snapshot, "/data")] == ["/data/f"]
            await box.rewind(snapshot)
            assert await box.files.list("/data") == []
            last = (await box.events())[-1]
            assert await anext(cloche.AsyncEvents.follow(box.id, after=last.id - 1)) == last
            assert (last.state, last.reason) == ("running", "rewound")

    asyncio.run(main())
