import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";
import { inspect } from "node:util";

import * as cloche from "cloche";
import { Audit, Key, Sandbox, Team, Usage, Webhook } from "cloche";

import { all, scratch } from "./support.js";

test("a key has its team's things and its role's rights", async () => {
  const team = await Team.create("blue", { limits: { memoryMib: 9000, running: 3 } });
  await team.update({ limits: { running: null }, network: "none" });
  const { limits, network } = await Team.get("blue");
  assert.deepEqual([limits.memoryMib, limits.running ?? null, network], [9000, null, "none"]);
  const key = await Key.create("reader", { team: "blue", role: "viewer" });
  const apiKey = key.secret;
  assert.equal((await Key.whoami({ apiKey })).teamId, team.id);
  await assert.rejects(Sandbox.create({ apiKey }), cloche.ForbiddenError);
  await key.update({ limits: { requestsPerMinute: 600 } });
  assert.equal((await Key.get("reader", { team: "blue" })).limits.requestsPerMinute, 600);
  assert.equal((await Key.list({ team: "blue" }))[0].secret, undefined);
  await key.revoke();
  await assert.rejects(Sandbox.list({ apiKey }), cloche.AuthenticationError);
  await assert.rejects(Sandbox.list({ apiKey: "" }), cloche.InvalidArgumentError);
  await team.delete();
  assert.equal((await Team.list()).length, 1);
});

test("a token serves one sandbox, and a webhook hears of its end", async () => {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const hook = await Webhook.create(url, { states: ["deleted"] });
  const heard = once(server, "request");
  {
    await using box = await Sandbox.create();
    const token = await box.token({ expiresIn: 60 });
    const same = await Sandbox.get(box.id, { apiKey: token.secret });
    assert.equal((await same.run("echo hi")).stdout, "hi\n");
    assert(!inspect(same, { showHidden: true }).includes(token.secret));
    await assert.rejects(same.delete(), cloche.ForbiddenError);
    await token.revoke();
    assert.deepEqual(await box.tokens(), []);
  }
  const [request, response] = await heard;
  assert.match(Buffer.concat(await all(request)).toString(), /sandbox.deleted/);
  response.end();
  server.close().closeAllConnections();
  assert(hook.secret && (await Webhook.get(hook.id)).url === url);
  await hook.delete();
  assert.deepEqual(await Webhook.list(), []);
});

test("usage is reported, and the audit log is checked with and without the server", async () => {
  const since = new Date(Date.now() - 86_400_000);
  assert((await Usage.report({ by: "sandbox", since })).every((each) => each.cpuSeconds >= 0));
  assert.match(await Usage.csv({ interval: "day" }), /cpu_seconds/);
  assert.equal((await Usage.allowance()).team.used.running, 0);
  await assert.rejects(cloche.Agent.unregister("é😀\x7f"));
  assert.equal((await Audit.list({ limit: 2, since })).length, 2);

  const path = `${scratch()}/log.jsonl`;
  await Audit.export(path);
  const found = await Audit.verify({ path });
  assert(found.ok && found.entries > 5, inspect(found));
  assert((await Audit.verify({ expect: found.head! })).ok);
  const lines = readFileSync(path, "utf8").split("\n");
  const problem = async (changed: string[]) => {
    writeFileSync(path, `\ufeff${changed.join("\r\n")}`, "utf16le");
    return (await Audit.verify({ path, expect: found.head! })).problem;
  };
  assert.equal(await problem(lines), null);
  assert.match((await problem(lines.with(1, "")))!, /is missing/);
  assert.match(
    (await problem(lines.with(1, lines[1].replace(/"operation": ?"/, "$&x"))))!,
    /changed/,
  );
  assert.match((await problem(lines.slice(0, 2)))!, /expected/);
  await Audit.export(`${path}.csv`);
  await assert.rejects(Audit.verify({ path: `${path}.csv` }), cloche.InvalidArgumentError);
});
