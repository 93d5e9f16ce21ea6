import assert from "node:assert/strict";
import { after, test } from "node:test";

import * as cloche from "cloche";

import { eventually } from "./support.js";

const SITE = "http://localhost:8000";
const timeout = 120;

const box = await cloche.Sandbox.create({ template: "desktop", network: "none" });
const { browser, desktop } = box;
after(() => box.delete());
await box.files.upload(`${process.env.CHECKOUT}/tests/desktop/guest_site.py`, "site.py");
await box.start(["python3", "site.py"]);
await box.waitForPort(8000);

const widthOf = (png: Uint8Array) => Buffer.from(png).readUInt32BE(16);

test("a page is read and used", async () => {
  const tab = await browser.goto(`${SITE}/form`, { timeout });
  assert.deepEqual([tab.title, tab.status], ["Form", 200]);
  assert.match(await browser.text(), /Order/);
  const tree = await browser.accessibilityTree();
  assert.match(`${tree}`, /button "Ask" .*\[ref=\d+\]/);
  await browser.fill(tree.find("textbox", "NOTE")[0], "new");
  const script = "({ my_value: document.querySelector('[placeholder]').value })";
  assert.deepEqual(await browser.evaluate(script), { my_value: "new" });
  assert.equal((await browser.click("text=Ask")).dialog, "Sure?");
  await browser.answerDialog({ accept: false });
  assert.equal(await browser.evaluate("answer"), false);
  for (const name of ["report.csv", "report (1).csv"]) {
    await browser.click("text=Report");
    assert.equal((await browser.waitForDownload({ name: "report.csv" })).name, name);
  }
  assert((await browser.console()).some((each) => each.level === "warning"));
  assert(widthOf(await browser.screenshot({ fullPage: true })) > 100);
  const other = await browser.goto(SITE, { newTab: true, timeout });
  await browser.focus(tab);
  await browser.closeTab(other);
  await eventually(async () => (await browser.tabs()).length === 1);
  assert.match(await browser.cdpUrl({ expiresIn: 60 }), /^ws/);
});

test("the screen takes input, and shows it", async () => {
  await browser.goto(`${SITE}/pad`, { timeout });
  await desktop.click(200, 300);
  await desktop.type("héllo");
  await desktop.press("ctrl+a ctrl+c");
  await eventually(async () => (await desktop.clipboard()) === "héllo");
  await desktop.setClipboard("other");
  await desktop.move(700, 500);
  await desktop.mouseDown({ button: "right" });
  await desktop.mouseUp({ button: "right" });
  await desktop.scroll("down", 5);
  await eventually(() => browser.evaluate("scrollY > 0 && seen.some((it) => it[1] === 2)"));
  await desktop.drag([
    [700, 500],
    [720, 520],
  ]);
  assert.deepEqual((await desktop.info()).cursor, [720, 520]);
  const seen = await desktop.act({ action: "mouse_move", coordinate: [10, 20] }, { settle: 0 });
  assert.deepEqual([seen.cursor, widthOf(seen.screenshot)], [[10, 20], seen.width]);
  assert(seen.dataUrl.startsWith("data:image/png;base64,iVBOR"));
  assert.equal(widthOf(await desktop.screenshot({ region: [0, 0, 40, 30] })), 40);
});

test("windows are opened and closed, and the screen is recorded and resized", async () => {
  await desktop.startRecording("film.mp4", { fps: 2 });
  const { window } = await desktop.launch("st", { wait: timeout });
  await desktop.focus(window!);
  await desktop.closeWindow(window!.id);
  await eventually(async () => (await desktop.windows()).every((each) => each.id !== window!.id));
  assert((await desktop.stopRecording()).size > 0);
  await desktop.setResolution(800, 600);
  assert.equal((await desktop.info()).width, 800);
  assert.match(await desktop.url({ interactive: true }), /^http/);
});
