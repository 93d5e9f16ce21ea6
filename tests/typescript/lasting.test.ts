import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import * as cloche from "cloche";
import { Events, Sandbox, Snapshot, Template, Volume } from "cloche";

test("a sandbox is found, changed and deleted on the way out", async () => {
  const tags = { job_id: "1", jobId: "a&b=c" };
  {
    const twice = [1, 2].map(() => Sandbox.getOrCreate("dev", { tags, lifetime: 600 }));
    const [first, second] = await Promise.all(twice);
    await using box = first;
    assert.deepEqual([box.id, box.tags, box.engine], [second.id, tags, process.env.CLOCHE_ENGINE]);
    assert.equal((await Sandbox.list({ tags, state: ["running", "paused"] })).length, 1);
    assert.equal((await Sandbox.list({ tags: { jobId: "a" } })).length, 0);
    await box.update({
      lifetime: false,
      idleTimeout: 600,
      autoSnapshots: { interval: 900, maxAge: 9000 },
    });
    await second.refresh();
    assert.deepEqual([second.expiresAt, second.autoSnapshots?.maxAge], [null, 9000]);
    assert((await box.stats()).memoryBytes > 0);
  }
  await assert.rejects(Sandbox.get("dev"), cloche.SandboxNotFoundError);
  // @ts-expect-error
  await assert.rejects(Sandbox.create({ memoryMb: 512 }), /memory_mb/);
  await assert.rejects(Sandbox.create({ template: "absent" }), cloche.TemplateNotFoundError);
});

test("it is saved, forked, compared, rewound, paused and stopped", async () => {
  await using box = await Sandbox.create();
  const [{ id: after }] = await box.events();
  const events = Events.follow({ sandbox: box.id, after });
  await box.files.write("f", "one\n");
  const snapshot = await box.snapshot({ name: "first" });
  assert.equal((await Snapshot.list({ sandbox: box.id }))[0].id, (await Snapshot.get("first")).id);
  await box.files.write("f", "two\n");
  await using child = (await box.fork())[0];
  assert.deepEqual([child.parentId, await child.files.readText("f")], [box.id, "two\n"]);
  const [change] = await box.diff(snapshot, { path: "/home/user/f", patch: true });
  assert(change.change === "changed" && change.patch?.includes("+two"));
  await box.rewind(snapshot);
  await box.pause();
  assert.equal(box.state, "paused");
  await box.stop();
  await box.resume();
  assert.equal(await box.files.readText("f"), "one\n");
  for await (const event of events) if (event.state === "stopped") break;
  assert.deepEqual(await Events.list({ sandbox: box.id }), await box.events());
  await snapshot.delete();
  await snapshot.delete();
});

test("a volume outlives its sandbox", async () => {
  const volume = await Volume.create("data", { sizeMib: 64 });
  {
    await using box = await Sandbox.create({ volumes: { "/my_Data": volume } });
    await box.files.write("/my_Data/f", "kept");
    await box.syncVolumes();
    await volume.refresh();
    assert.equal(volume.writer, box.id);
    await assert.rejects(volume.delete(), cloche.InUseError);
  }
  await volume.resize(128);
  {
    await using box = await Sandbox.create({ volumes: { "/in": { volume, readOnly: true } } });
    assert.deepEqual(
      [await box.files.readText("/in/f"), box.volumes["/in"].readOnly],
      ["kept", true],
    );
  }
  await (await Volume.get("data")).delete();
  assert.deepEqual(await Volume.list(), []);
});

test("a template is made, shared and used", async () => {
  const template = await Template.create("ready", { start: "echo up > mark", poolSize: 0 });
  const copy = await Template.claim(await template.share(), { name: "copy" });
  await template.unshare();
  await template.setPoolSize(0);
  await template.refresh();
  {
    await using box = await Sandbox.create({ template: await Template.get("copy") });
    assert.deepEqual([await box.files.readText("mark"), template.shared], ["up\n", false]);
  }
  await Promise.all([template.delete(), copy.delete()]);
  assert.deepEqual(await Template.list(), []);
});

test("an agent is prompted, asked, steered and cancelled", async () => {
  const script = readFileSync(`${process.env.CHECKOUT}/tests/tools/scripted_agent.py`, "utf8");
  await cloche.Agent.register("scripted", ["python3", "-c", script], { env: { STEERS: "1" } });
  assert.equal((await cloche.Agent.definition("scripted")).builtIn, false);
  await using box = await Sandbox.create();
  const agent = await box.agent("scripted", { permissions: "ask" });
  const turn = await agent.prompt("echo hi");
  for await (const event of turn.events()) {
    if (event.type === "permission_request") await agent.answer(event, true);
  }
  const { text, stopReason, events } = await agent.turn(turn.id).wait();
  assert.deepEqual([text, stopReason], ["It is done.", "end_turn"]);
  assert.equal(events.findLast((each) => each.type === "tool_call")?.output, "hi\n");
  const waiting = async () => {
    const turn = await agent.prompt("wait");
    for await (const event of turn.events()) if (event.type === "message") break;
    return turn;
  };
  await waiting();
  assert.equal((await (await agent.steer("left")).wait()).text, "advised: left");
  const last = await waiting();
  await agent.cancel();
  assert.equal((await last.wait()).stopReason, "cancelled");
  assert.deepEqual(
    (await agent.history()).map((each) => each.prompt),
    ["echo hi", "wait", "wait"],
  );
  await agent.restart();
  await agent.refresh();
  assert.deepEqual([agent.state, agent.sandboxId], ["idle", box.id]);
  await agent.delete();
  assert.deepEqual(await box.agents(), []);
  await cloche.Agent.unregister("scripted");
  assert((await cloche.Agent.definitions()).every((each) => each.builtIn));
});
