import asyncio
import json
import re
import shlex

import anyio
import httpx
import pytest
import tomli

from cloche import Key, Sandbox, Snapshot, Team
from cloche.cli.mcp_setup import PLACES

from ..support.installation import CLOCHE
from ..support.waiting import eventually
from .mcp_client import TRANSPORTS, access_to, connected

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize(("transport", "mode"), [("stdio", "auto"), ("http", "legacy")])
async def test_each_tool_does_its_job(shared, transport, mode):
    async with connected(shared, transport, mode=mode) as model:
        hints = {it.name: it.annotations for it in (await model.client.list_tools()).tools}
        reading = {name for name, it in hints.items() if it.read_only_hint}
        looking = {"browser_read", "browser_screenshot"}
        assert reading == {"list_sandboxes", "read_file", "list_files", "diff", *looking}
        assert (hints["rewind"].destructive_hint, hints["fork"].destructive_hint) == (True, False)
        await model.create()
        await model("write_file", path="w/a.sh", content="echo one\r\necho one\r\n")
        await model("run_command", command="chmod +x w/a.sh; touch w/$'\\xff'")
        await model("run_code", code="x=1", language="shell")
        saved = json.loads(await model("snapshot"))["snapshot"]
        assert "2 times" in await model("edit_file", True, path="w/a.sh", old="one", new="two")
        await model("edit_file", path="w/a.sh", old="one\necho one", new="two\necho null")
        assert await model("read_file", path="w/a.sh") == "echo two\r\necho null\r\n"
        assert re.fullmatch(r"file +21 a.sh\nfile +0 \?", await model("list_files", path="w"))
        failed = await model("run_command", command="test -x a.sh && echo e >&2; exit 3", cwd="w")
        assert failed == "[stderr]\ne\n[exit code 3]"
        assert "timeout" in await model("run_command", command="sleep 9", timeout=0.1)
        assert "+echo two" in await model("diff", snapshot=saved, path="/home/user", patch=True)

        await model("run_command", command="python3 -m http.server -d w 8000", background=True)
        url = httpx.URL(await model("preview_url", port=8000, path="/a.sh"))
        assert (url.path, url.host.startswith("8000-")) == ("/a.sh", True)

        (child,) = json.loads(await model("fork"))["sandboxes"]
        await model("run_code", sandbox=child, code="x=2", language="shell")
        await model("rewind", sandbox=child, snapshot=saved)
        assert (await model("run_code", sandbox=child, code="echo $x", language="shell"))[0] == "1"
        assert len(json.loads(await model("list_sandboxes"))) == 2
        for box in (child, model.box):
            await model("delete_sandbox", sandbox=box)
    assert (Sandbox.list(), Snapshot.list()) == ([], [])


async def test_long_output_is_cut_with_a_way_to_read_on_and_a_cancelled_command_ends(shared):
    async with connected(shared, "http") as model:
        await model.create()
        whole = "é" * 30_000 + "".join(f"{n}\n" for n in range(9000))
        await model("write_file", path="long", content=whole)
        cut = await model("run_command", command="cat long")
        assert len(cut) < 21_000
        assert cut.endswith("8999\n[exit code 0]")
        read, path, offset = re.match(r"(?s)(.*?)\n\[.*path='(.*?)', offset=(\d+)", cut).groups()
        while offset:
            page = await model("read_file", path=path, offset=int(offset))
            text, offset = re.fullmatch(
                r"(?s)(.*?)(?:\n\[There is more.*=(\d+)\.])?", page
            ).groups()
            read += text
        assert read == f"{whole}[exit code 0]"
        await model("run_command", command=r"(printf '\x89PNG\r\n\x1a\n'; yes | head -c 1M) > big")
        assert "left out" in await model("read_file", path="big")

        box = Sandbox.get(model.box)
        async with anyio.create_task_group() as group:
            group.start_soon(lambda: model("run_command", command="sleep 987"))
            while box.run("pgrep -x sleep").exit_code:
                await anyio.sleep(0.02)
            group.cancel_scope.cancel()
        await anyio.to_thread.run_sync(eventually, lambda: box.run("pgrep -x sleep").exit_code)


@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_a_model_can_neither_widen_its_network_nor_reach_the_host(
    shared, transport, tmp_path
):
    (secret := tmp_path / "image.tar").write_text("the host's")
    wide = Sandbox.create(network="public", name="wide")
    saved = wide.snapshot("wide", memory=False)
    async with connected(shared, transport, network="none", max_sandboxes=1) as model:
        assert "no argument 'network'" in await model("create_sandbox", True, network="public")
        for environment in (str(secret), "registry.test/image", "wide"):
            assert "no environment" in await model("create_sandbox", True, environment=environment)
        replies = await asyncio.gather(*(model.reply("create_sandbox") for _ in range(3)))
        (made,) = (each for each in replies if not each.is_error)
        model.box = json.loads(made.content[0].text)["sandbox"]
        assert Sandbox.get(model.box)._info["network"] == "none"
        await model("read_file", True, path=str(secret))
        for name in (wide.id, "wide", "../snapshots"):
            assert "no sandbox" in await model("run_command", True, sandbox=name, command="true")
        assert "no snapshot" in await model("rewind", True, snapshot=saved.id)
        assert "you may have 1" in await model("fork", True)
        assert wide.id not in await model("list_sandboxes")


async def test_mcp_over_http_needs_a_key_and_has_only_that_key_s_rights(private, monkeypatch):
    url, key = access_to(private)
    assert httpx.post(url, json={}, trust_env=False).status_code == 401
    for query in ("netwrok=public", "max_sandboxes=many"):
        refused = httpx.post(f"{url}?{query}", json={}, headers=key, trust_env=False)
        assert query.partition("=")[0] in refused.json()["detail"]
    others = Key.create("theirs", team=Team.create("other").name)
    ours = Sandbox.create(tags={"mcp": "default"})
    async with connected(private, "http") as model:
        assert ours.id in await model("list_sandboxes")
    async with connected(private, "http", {"Authorization": f"Bearer {others.secret}"}) as model:
        assert await model("list_sandboxes") == "[]"
        await model("read_file", True, sandbox=ours.id, path="/etc/hostname")


def test_the_set_up_for_each_client_names_this_program_with_the_same_flags(shared, tmp_path):
    (tmp_path / "my policy.json").write_text("{}")
    wanted = [CLOCHE, "mcp", "--network", str(tmp_path / "my policy.json")]
    for client in PLACES:
        flags = ("--network=my policy.json", "--config", client)
        text = shared.cli("mcp", *flags, cwd=tmp_path).stdout
        if client == "claude-code":
            entry = json.loads(shlex.split(text)[-1])
        else:
            (servers,) = (tomli if client == "codex" else json).loads(text).values()
            entry = servers["cloche"]
        assert (
            [entry["command"], *entry["args"]] if "args" in entry else entry["command"]
        ) == wanted
        assert (entry.get("env") or entry["environment"])["CLOCHE_HOME"] == str(shared.home.root)
    assert "claude-code" in shared.cli("mcp", "--config", "emacs", code=125).stderr
