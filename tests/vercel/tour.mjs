import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { text } from "node:stream/consumers";
import * as vercel from "@vercel/sandbox";
import { spyOn } from "./spying.mjs";

const { Sandbox, Snapshot, Drive } = vercel;
const declarations = ["sandbox", "drives"].flatMap((name) => {
  const folder = `node_modules/@vercel/${name}/dist`;
  return readdirSync(folder).flatMap((each) => (each.endsWith(".d.ts") ? `${folder}/${each}` : []));
});
const isAClass = (it) => /^class/.test(it) && !(it.prototype instanceof Error);
spyOn(Object.fromEntries(Object.entries(vercel).filter(([, it]) => isAClass(it))), ...declarations);
const shell = async (box, script) => {
  const done = await box.runCommand("bash", ["-ec", script]);
  assert.equal(done.exitCode, 0, await done.stderr());
  return done.stdout();
};
const refusal = (status, code) => (error) => {
  assert.deepEqual([error.response.status, error.json.error.code], [status, code]);
  return true;
};

async function filesOf(box) {
  await box.mkDir("made");
  await box.writeFiles([{ path: "made/é", content: Buffer.from("text"), mode: 0o755 }]);
  assert.equal(await text(await box.readFile({ path: "made/é" })), "text");
  assert.equal(await box.readFileToBuffer({ path: "absent" }), null);
  assert.equal(readFileSync(await box.downloadFile({ path: "made/é" }, { path: "got" }), "utf8"), "text");
  await shell(box, "test -x made/é; rm -r made");
}

const box = await Sandbox.getOrCreate({ name: "kept", ports: [3000], tags: { for: "test" } });
const first = box.currentSession();
assert.equal(await shell(box, "whoami; pwd"), "ubuntu\n/vercel\n");
for (const each of [box, first]) {
  await filesOf(each);
  const started = await each.runCommand({ cmd: "sleep", args: ["100"], detached: true });
  await (await each.getCommand(started.cmdId)).kill("SIGKILL");
  assert.equal((await started.wait()).exitCode, 137);
  assert.match((await each.openInteractive()).url, /^ws:\/\/127\.0\.0\.1:/);
  await each.extendTimeout(60_000);
}
assert.equal(box.currentSession().timeout, 420_000);
const cat = await box.runCommand({ cmd: "cat", detached: true, stdin: true });
await cat.writeStdin("typed");
await cat.closeStdin();
const ended = await (await cat.wait()).wait();
assert.equal(await ended.output(), "typed");
await assert.rejects(async () => ended.writeStdin("late"));
await assert.rejects(async () => ended.closeStdin());
const failed = await box.runCommand("sh", ["-c", "echo no >&2; exit 3"]);
assert.deepEqual([failed.exitCode, await failed.stderr()], [3, "no\n"]);
await assert.rejects(box.runCommand("absent"), refusal(400, "executable_not_found"));

await box.writeFiles([{ path: "index.html", content: "served" }]);
const server = { cmd: "python3", args: ["-um", "http.server", "3000"], detached: true };
for await (const { data } of (await box.runCommand(server)).logs()) if (/Serving/.test(data)) break;
assert.equal(await (await fetch(box.domain(3000))).text(), "served");

assert.throws(() => box.domain(9999), /9999/);

const { fs } = box;
const folder = await fs.mkdtemp("/tmp/a-");
await fs.mkdir(`${folder}/in`);
await fs.writeFile(`${folder}/a`, "one");
await fs.appendFile(`${folder}/a`, " two");
await fs.copyFile(`${folder}/a`, `${folder}/b`);
await fs.rename(`${folder}/b`, `${folder}/c`);
await fs.truncate(`${folder}/c`, 5);
await fs.chmod(`${folder}/c`, 0o600);
await fs.chown(`${folder}/c`, 1000, 1000);
await fs.symlink("c", `${folder}/link`);
await fs.access(`${folder}/link`);
assert.deepEqual((await fs.readdir(folder)).sort(), ["a", "c", "in", "link"]);
assert.equal(await fs.readFile(await fs.realpath(`${folder}/link`), "utf8"), "one t");
assert.equal((await fs.stat(`${folder}/link`)).mode & 0o777, 0o600);
assert((await fs.lstat(`${folder}/link`)).isSymbolicLink());
assert.equal(await fs.readlink(`${folder}/link`), "c");
await fs.unlink(`${folder}/link`);
await fs.rmdir(`${folder}/in`);
await fs.rm(folder, { recursive: true });
assert(!(await fs.exists(folder)));
await assert.rejects(fs.readFile(folder), { code: "ENOENT" });

assert.equal((await box.getDefaultUser()).username, "ubuntu");
const alice = await box.createUser("alice");
await filesOf(alice);
await box.createGroup("crew");
await alice.addToGroup("crew");
assert.match(await shell(box.asUser("alice"), "id -Gn"), /crew/);
await alice.removeFromGroup("crew");
assert.doesNotMatch(await shell(alice, "id -Gn"), /crew/);

await box.updateNetworkPolicy("deny-all");
await first.update({ networkPolicy: { allow: ["example.com"] } });
await box.update({ tags: { for: "more" }, ports: [8080] });
await box.stop();
const found = await Sandbox.get({ name: "kept", resume: false });
assert.deepEqual([found.status, found.tags], ["stopped", { for: "more" }]);
assert.deepEqual(found.networkPolicy.allow, ["example.com"]);
assert.equal(await shell(box, "cat index.html"), "served");
const manual = await box.snapshot();
const child = await Sandbox.fork({ sourceSandbox: "kept", persistent: false });
assert.equal(await shell(child, "cat index.html"), "served");
assert.equal((await box.listSessions()).sessions.length, 2);
assert.equal((await box.listSnapshots()).snapshots.length, 2);
assert.equal((await Sandbox.list({ limit: 1 })).sandboxes[0].name, child.name);
assert.equal((await Snapshot.list()).snapshots[0].id, manual.snapshotId);
const tree = await Snapshot.tree({ snapshotId: manual.snapshotId });
assert.equal(tree.snapshots[0].snapshot.id, found.currentSnapshotId);
await (await Snapshot.get({ snapshotId: found.currentSnapshotId })).delete();
await box.delete();
await assert.rejects(Sandbox.get({ name: "kept" }), refusal(404, "not_found"));
await assert.rejects(Sandbox.create({ region: "cdg1" }), refusal(400, "bad_request"));

const drive = await Drive.getOrCreate({ name: "data" });
const writer = await Sandbox.create({ mounts: { "/data": drive } });
await shell(writer, "echo one > /data/a");
await writer.stop();
const copy = await (await Drive.get({ name: "data" })).fork({ name: "copy" });
const reader = await Sandbox.create({ mounts: { "/in": copy.snapshot() } });
assert.equal(await shell(reader, "cat /in/a"), "one\n");
await copy.delete();
assert.deepEqual((await Drive.list()).drives.map((each) => each.name), ["data"]);
