"""The desktop by its other doors: the CLI, MCP, Puppeteer, and the docs' examples."""

import base64
import json
import re
import subprocess
from pathlib import Path

import playwright
import pytest

from cloche import AsyncSandbox, Sandbox

from ..test_docs import programs, run_python, run_shell
from ..tools.mcp_client import connected
from .screens import MARKS, PASSWORD, SITE, image, log_in, serve_site

pytestmark = MARKS
PUPPETEER = """
const {connect} = await import("puppeteer-core");
const browser = await connect({browserWSEndpoint: process.argv[1], defaultViewport: null});
const [page] = await browser.pages();
await page.click("button");
console.log(await page.$eval("body", (it) => it.innerText));
await browser.disconnect();
"""


def test_puppeteer_connects(desk, tmp_path):
    serve_site(box := Sandbox.create(template="browser"))
    box.run("npm install --no-audit --no-fund puppeteer-core@26.3.0", check=True)
    box.files.download("node_modules", tmp_path / "node_modules")
    log_in(box, "Ada")
    node = Path(playwright.__file__).with_name("driver") / "node"
    words = [node, "--input-type=module", "-e", PUPPETEER, box.browser.cdp_url()]
    said = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert re.search(r"Hello, Ada\s+Basket: 1", said.stdout), said


@pytest.mark.anyio
async def test_a_model_logs_in_and_looks_through_mcp(desk):
    async with connected(desk, "stdio") as model:
        await model.create(environment="browser")
        serve_site(Sandbox.get(model.box))
        outline = await model("browser_goto", url="localhost:8000")
        await model("browser_fill", selector=re.search(r"'Name' \[(.*)\]", outline)[1], text="Ada")
        await model.reply("computer", action="key", text="Tab")
        await model.reply("computer", action="type", text=PASSWORD)
        assert "heading 'Hello, Ada'" in await model("browser_click", selector="text=Enter")
        assert "Basket" in await model("browser_read", what="text")
        noise = """document.body.append(c = document.createElement("canvas"));
            Object.assign(c, {width: 1200, height: 600}); c.scrollIntoView();
            d = new ImageData(1200, 600); d.data.set(d.data.map(() => Math.random() * 256));
            c.getContext("2d").putImageData(d, 0, 0); 7"""
        assert await model("browser_evaluate", script=noise) == "7"
        (seen,) = (await model.reply("computer", action="wait")).content
        assert (seen.mime_type, image(base64.b64decode(seen.data)).size) == (
            "image/jpeg",
            (1280, 800),
        )
        assert (await model.reply("browser_screenshot")).content[0].type == "image"
        assert "0 to 1279" in await model(
            "computer", True, action="left_click", coordinate=[5000, 1]
        )
        assert "Shop" in await model("browser_tabs")
        assert "Mousepad" in await model("launch_app", command="mousepad")
        assert len(json.loads(await model("list_windows"))) == 2
        assert "/screen?" in await model("live_view")


@pytest.mark.anyio
async def test_the_async_form_has_both(desk):
    async with await AsyncSandbox.create(template="browser") as box:
        assert (await box.browser.goto("data:text/html,<title>a</title>")).title == "a"
        assert image(await box.desktop.screenshot()).size == (1280, 800)


def test_the_command_line_saves_screenshots_and_prints_links(desk, tmp_path):
    serve_site(box := Sandbox.create(template="browser"))
    assert json.loads(desk.cli("browser", "goto", box.id, SITE, "--json").stdout)["status"] == 200
    name = desk.cli("screenshot", box.id, cwd=tmp_path).stdout.strip()
    assert image((tmp_path / name).read_bytes()).size == (1280, 800)
    piped = desk.cli("screenshot", box.id, "-", "--region=0,0,30,20", text=False).stdout
    assert image(piped).size == (30, 20)
    assert "End it with .png" in desk.cli("screenshot", box.id, "a.gif", code=125).stderr
    link = json.loads(desk.cli("view", box.id, "--interactive", "--json").stdout)
    assert link["url"].endswith(f"/screen?cloche_token={link['token']}")


@pytest.mark.parametrize(("language", "run"), [("python", run_python), ("sh", run_shell)])
def test_the_docs_examples_run(desk, tmp_path, language, run):
    for each in programs(language, ["desktop.md", "browser.md"]):
        (folder := tmp_path / each.id).mkdir()
        run(each.values[0], folder)
