import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import * as e2b from "e2b";
import { spyOn } from "./spying.mjs";

const { Sandbox, Template, TemplateBase, Volume, Secret, Git, CommandInputHandle } = e2b;
const bytes = (text) => new TextEncoder().encode(text);
const spy = (classes) => spyOn(classes, "node_modules/e2b/dist/index.d.ts");
const spied = (name, one) => (spy({ [name]: one.constructor }), one);
spy({ Sandbox, Volume, Secret, Git, CommandInputHandle, Template: TemplateBase });

const sbx = await Sandbox.create({ metadata: { a: "b" } });
await sbx.setTimeout(600_000);
await sbx.updateNetwork({ allowInternetAccess: false });
assert.deepEqual((await sbx.getInfo()).metadata, { a: "b" });
assert(Array.isArray(await sbx.getMetrics()));
assert.equal((await spied("SandboxPaginator", Sandbox.list()).nextItems())[0].sandboxId, sbx.sandboxId);
assert(sbx.getHost(80).startsWith(`80-${sbx.sandboxId}.localhost:`));
const form = new FormData();
form.append("file", new Blob(["signed"]), "up");
assert((await fetch(await sbx.uploadUrl("up"), { method: "POST", body: form })).ok);
assert.equal(await (await fetch(await sbx.downloadUrl("up"))).text(), "signed");
for (const pause of ["pause", "betaPause"]) {
  assert((await sbx[pause]()) && !(await sbx.isRunning()));
  await Sandbox.connect(sbx.sandboxId);
}
const [fork] = await sbx.fork();
const { snapshotId } = await fork.createSnapshot();
assert.equal((await spied("SnapshotPaginator", fork.listSnapshots()).nextItems())[0].snapshotId, snapshotId);
assert((await Sandbox.deleteSnapshot(snapshotId)) && (await fork.kill()));
await assert.rejects(fork.commands.run("true"), e2b.SandboxError);
await assert.rejects(Sandbox.connect(fork.sandboxId), e2b.SandboxNotFoundError);
await assert.rejects(Sandbox.create({ apiKey: "e2b_0123" }), e2b.AuthenticationError);
await assert.rejects(Sandbox.create("none"), /not found/);
await assert.rejects(Secret.exists("a"), /not supported/);

const commands = spied("Commands", sbx.commands);
const first = spied("CommandHandle", await commands.run("cat", { background: true, stdin: true }));
await first.disconnect();
const cat = await commands.connect(first.pid);
assert.deepEqual((await commands.list()).map((each) => each.pid), [cat.pid]);
await commands.sendStdin(cat.pid, "a");
await cat.sendStdin("b");
const input = commands.streamInput(cat.pid);
await input.send("c");
await input.close();
await cat.closeStdin();
assert.equal((await cat.wait()).stdout, "abc");
const idle = await commands.run("sleep 100", { background: true, stdin: true });
await commands.closeStdin(idle.pid);
assert((await idle.kill()) && !(await commands.kill(idle.pid)));
await assert.rejects(commands.run("sleep 100", { timeoutMs: 300 }), e2b.TimeoutError);

const pty = spied("Pty", sbx.pty);
const left = await pty.create({ cols: 80, rows: 24, onData() {} });
await left.disconnect();
const shell = await pty.connect(left.pid, { onData() {} });
await pty.resize(shell.pid, { cols: 99, rows: 30 });
await pty.sendInput(shell.pid, bytes("exit $(tput cols"));
const keys = pty.streamInput(shell.pid);
await keys.send(")\n");
await keys.close();
await assert.rejects(shell.wait(), { name: "CommandExitError", exitCode: 99 });
assert(!(await pty.kill(shell.pid)));

const files = spied("Filesystem", sbx.files), seen = [];
assert(await files.makeDir("in"));
const watch = spied("WatchHandle", await files.watchDir("in", (event) => seen.push(event)));
await files.write("in/a", "é");
await files.writeFiles([{ path: "in/b", data: new Blob(["b"]) }]);
await files.rename("in/a", "in/c");
await files.remove("in/b");
assert.deepEqual((await files.list("in")).map((each) => each.name), ["c"]);
assert.deepEqual([await files.read("in/c"), (await files.getInfo("in/c")).size], ["é", 2]);
assert(!(await files.exists("in/a")));
await assert.rejects(files.read("in/a"), e2b.FileNotFoundError);
while (!seen.length) await sleep(20);
await watch.stop();
assert.deepEqual([seen[0].name, seen[0].type], ["a", "create"]);

const { git } = sbx;
await git.configureUser("A Name", "a@example.com");
await git.init("/tmp/far.git", { bare: true, initialBranch: "main" });
await git.init("in", { initialBranch: "main" });
await git.add("in");
await git.commit("in", "First");
await git.remoteAdd("in", "origin", "/tmp/far.git");
assert.equal(await git.remoteGet("in", "origin"), "/tmp/far.git");
await git.push("in", { remote: "origin", branch: "main" });
await git.clone("/tmp/far.git", { path: "copy" });
await git.pull("copy");
await git.createBranch("copy", "side");
await git.checkoutBranch("copy", "main");
assert.deepEqual((await git.branches("copy")).branches.sort(), ["main", "side"]);
await git.deleteBranch("copy", "side");
await files.write("copy/c", "changed");
await git.reset("copy", { mode: "mixed" });
await git.restore("copy", { paths: ["c"] });
assert((await git.status("copy")).isClean);
await git.setConfig("a.b", "c");
assert.equal(await git.getConfig("a.b"), "c");
await git.dangerouslyAuthenticate({ username: "me", password: "word", host: "git.test" });
assert.match(await files.read(".git-credentials"), /me:word@git.test/);

const volume = await Volume.connect((await Volume.create("kept")).volumeId);
const holder = await Sandbox.create({ volumeMounts: { "/mnt": volume } });
await volume.makeDir("/in");
await volume.writeFile("/in/a", "text");
assert.equal((await volume.updateMetadata("/in/a", { mode: 0o600 })).mode, 0o600);
assert.equal(await volume.readFile("/in/a"), await holder.files.read("/mnt/in/a"));
assert.deepEqual((await volume.list("/in")).map((each) => each.path), ["/in/a"]);
await volume.remove("/in");
assert(!(await volume.exists("/in")));
await holder.kill();
assert(await Volume.destroy(volume.volumeId));

// These only write a step, or name an image of a public registry.
for (const name of ["Alpine", "Arch", "Bun", "Debian", "Fedora", "Node", "Python", "Ubuntu"]) {
  assert(Template.toDockerfile(Template()[`from${name}Image`]()).includes(name.toLowerCase()));
}
const written = Template().skipCache().fromGCPRegistry("a", { serviceAccountJSON: {} });
written.pipInstall("a").npmInstall("a").bunInstall("a").aptInstall("a").gitClone("a");
assert.equal(JSON.parse(await TemplateBase.toJSON(written.setReadyCmd("true"))).steps.length, 5);
assert.match(TemplateBase.toDockerfile(Template().fromDockerfile("FROM a\nRUN true")), /RUN true/);

writeFileSync("a", "text");
const steps = Template({ fileContextPath: "." }).fromBaseImage().setUser("root").setWorkdir("/app");
steps.copy("a", "a").copyItems([{ src: "a", dest: "b" }]).setEnvs({ NAME: "c" });
steps.makeDir("d").rename("a", "d/a").remove("b").makeSymlink("d/a", "c").runCmd("test -L $NAME");
await TemplateBase.build(steps.setStartCmd("cp c /tmp", e2b.waitForFile("/tmp/c")), "tour");
assert.equal(await (await Sandbox.create("tour")).files.read("/tmp/c"), "text");
assert((await TemplateBase.exists("tour")) && !(await TemplateBase.aliasExists("none")));
await TemplateBase.assignTags("tour", ["a", "b"]);
await TemplateBase.removeTags("tour", "b");
assert.deepEqual((await TemplateBase.getTags("tour")).map((each) => each.tag), ["default", "a"]);
const later = await TemplateBase.buildInBackground(Template().fromTemplate("tour").runCmd("false"), "tour");
let state;
while ((state = await TemplateBase.getBuildStatus(later)).status === "building") await sleep(100);
assert.deepEqual([state.status, state.reason.step], ["error", "1"]);
