import assert from "node:assert/strict";
import { Sandbox } from "@e2b/desktop";
import { spyOn } from "./spying.mjs";

const spy = (classes) => spyOn(classes, "node_modules/@e2b/desktop/dist/index.d.ts");
spy({ Sandbox });
const desk = await Sandbox.create({ resolution: [800, 600] });
spy({ stream: desk.stream.constructor });
const windowOf = async (name) => {
  assert(await desk.waitAndVerify(`xdotool search --onlyvisible --class ${name}`, () => true, 60));
  return (await desk.getApplicationWindows(name)).at(-1);
};
assert.deepEqual(await desk.getScreenSize(), { width: 800, height: 600 });
assert.equal(new TextDecoder().decode((await desk.screenshot()).slice(1, 4)), "PNG");
await desk.drag([500, 300], [600, 400]);
assert.deepEqual(await desk.getCursorPosition(), { x: 600, y: 400 });
for (const act of ["doubleClick", "middleClick", "scroll", "rightClick"]) await desk[act]();
await desk.press("escape");
await desk.leftClick(700, 200);

await desk.files.write("a.txt", "");
await desk.launch("org.xfce.mousepad", "a.txt");
const editor = await windowOf("mousepad");
await desk.wait(1000);
assert.equal(await desk.getCurrentWindowId(), editor);
assert.match(await desk.getWindowTitle(editor), /a\.txt/);
await desk.write("typed");
await desk.press(["ctrl", "s"]);
assert(await desk.waitAndVerify("cat a.txt", ({ stdout }) => stdout === "typed"));
await desk.open("/tmp");
await windowOf("thunar");

await desk.stream.start({ requireAuth: true });
assert.match(desk.stream.getUrl({ authKey: desk.stream.getAuthKey() }), /vnc\.html.*password=/);
await desk.stream.stop();
