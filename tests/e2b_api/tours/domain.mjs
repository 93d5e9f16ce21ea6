import assert from "node:assert/strict";
import dns from "node:dns";
import { writeFileSync } from "node:fs";
import { Sandbox, Template, Volume } from "e2b";

// In place of the operator's wildcard record.
const { lookup } = dns;
dns.lookup = (name, ...rest) => lookup("127.0.0.1", ...rest);

writeFileSync("a", "text");
await Template.build(Template({ fileContextPath: "." }).fromBaseImage().copy("a", "a"), "app");
const sbx = await Sandbox.create("app");
assert.equal((await sbx.commands.run("cat a")).stdout, "text");
assert.match(await sbx.downloadUrl("a"), /^https:\/\/49983-/);
assert.equal(await (await fetch(await sbx.downloadUrl("a"))).text(), "text");
const volume = await Volume.create("kept");
await volume.writeFile("/a", "kept");
assert.equal(await volume.readFile("/a"), "kept");
assert((await sbx.kill()) && !(await sbx.isRunning()));
