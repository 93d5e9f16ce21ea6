"""The engine itself, since the API offers only the host's own architecture."""

import asyncio
import contextlib
import secrets

import pytest

from cloche.engines.footprint import Footprints
from cloche.engines.interface import MachineSpec, Size
from cloche.engines.microvm.accelerator import EMULATION
from cloche.engines.microvm.engine import MicrovmEngine
from cloche.host import agent_code
from cloche.host.guest import Guest, destroyed_after
from cloche.images import erofs, runtime
from cloche.images.assets import Assets
from cloche.images.debian import extract
from cloche.images.engine_builds import fetch_microvm
from cloche.images.workshop import workshop
from cloche.system.architectures import ARM64
from cloche.system.cgroups import Cgroup
from cloche.wire import frames


async def make_build_and_image(assets, image):
    async with workshop(assets, None, lambda *_: None) as shop:
        build, work = await fetch_microvm(shop, ARM64), shop.folder("image")
        await extract(await shop.fetch("", [erofs.TOOLS]), work / "tools")
        await runtime.assemble(await shop.fetch("", [runtime.PYTHON]), work / "native")
        foreign = await shop.fetch("", [runtime.PYTHON], ARM64)
        await runtime.assemble(foreign, work / "runtime", compiler=work / "native")
        await extract(
            await shop.fetch("", ["base-files", "dash", "coreutils"], ARM64), work / "root"
        )
        with erofs.image_archive(work / "root.tar", work / "runtime") as archive:
            await erofs.add_tree(archive, work / "root")
        await erofs.pack(work / "tools", work / "root.tar", image)
    return build


async def output_of(guest, line):
    guest.settle("arm", 1024)
    request = {"id": secrets.token_hex(4), "cmd": line, "user": "root", "env": {}, "stdin": False}
    said = b""
    with contextlib.closing(guest.channel.open("spawn", **request)) as stream:
        while frame := await stream.receive():
            said += frame[1][1:] if frame[0] == frames.DATA else b""
        assert stream.outcome()["exit_code"] == 0, said
    return said


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_an_arm64_guest_boots_runs_a_command_and_is_cloned(tmp_path):
    async def main():
        assets, image = Assets(tmp_path / "assets"), tmp_path / "root.erofs"
        build = await make_build_and_image(assets, image)
        footprints = Footprints(tmp_path / "machines", Cgroup(1, {}))
        engine = MicrovmEngine(footprints, assets.builds["microvm"], EMULATION, ARM64)
        spec = MachineSpec(build, image, Size(2, 256, 64), 1024, agent_code.argv(ARM64))
        (saved := tmp_path / "saved").mkdir()
        async with destroyed_after(await Guest.boot(engine, spec)) as guest:
            assert await output_of(guest, "uname -m | tee /f; nproc") == b"aarch64\n2\n"
            async with guest.channel.held():
                await guest.machine.checkpoint(saved)
        async with destroyed_after(await Guest.connect(await engine.restore(spec, saved))) as clone:
            assert await output_of(clone, "cat /f") == b"aarch64\n"

    asyncio.run(main())
