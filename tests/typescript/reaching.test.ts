import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { after, test } from "node:test";

import * as cloche from "cloche";

import { all, text } from "./support.js";

const ECHO = `require("net").createServer({ allowHalfOpen: true }, (it) =>
  it.on("error", () => {}).pipe(it)).listen(7000)`;
const PUBLIC_KEY =
  "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";

const box = await cloche.Sandbox.create({ network: "none" });
after(() => box.delete());
await box.start(["node", "-e", ECHO]);
await box.waitForPort(7000);

async function echoed(port: number, data: Buffer): Promise<boolean> {
  const socket = connect({ host: "127.0.0.1", port, allowHalfOpen: true }).end(data);
  return data.equals(Buffer.concat(await all(socket)));
}

test("a tunnel carries bytes both ways, to each side's end", async () => {
  await using tunnel = await box.ports.connect(7000);
  await Promise.all([tunnel.write("x".repeat(600_000)), tunnel.write("y"), tunnel.end()]);
  assert.equal((await all(tunnel)).map(text).join(""), `${"x".repeat(600_000)}y`);
  await assert.rejects(box.ports.connect(7001), cloche.NotListeningError);
  await assert.rejects(box.waitForPort(7001, { timeout: 0 }), cloche.WaitTimeoutError);
  await assert.rejects(box.ports.connect(0), cloche.InvalidArgumentError);
});

test("a forward carries many connections, and resets one that leads nowhere", async () => {
  await using forward = await box.ports.forward(7000);
  const sizes = [0, 1, 3 << 20];
  for (const is of sizes.map((size) => echoed(forward.port, randomBytes(size)))) assert(await is);
  await assert.rejects(box.ports.forward(7000, { localPort: forward.port }), cloche.InUseError);
  const left = connect(forward.port, "127.0.0.1").on("error", () => {});
  await once(left.setNoDelay().end("a"), "data");

  const errors: cloche.ClocheError[] = [];
  await using nowhere = await box.ports.forward(7001, { onError: (error) => errors.push(error) });
  await assert.rejects(all(connect(nowhere.port, "127.0.0.1")), { code: "ECONNRESET" });
  assert(errors[0] instanceof cloche.NotListeningError);
});

test("a port is published, and taken away", async () => {
  const { hostPort, allowFrom } = await box.ports.publish(7000, { allowFrom: "127.0.0.0/8" });
  assert(await echoed(hostPort, randomBytes(9)));
  assert.deepEqual([allowFrom, (await box.ports.published()).length], [["127.0.0.0/8"], 1]);
  await box.ports.unpublish(7000);
  assert.deepEqual(await box.ports.published(), []);
});

test("previews have links and settings", async () => {
  assert.match(await box.url(7000, { path: "/a", expiresIn: 60 }), /^http.*\/a\?/);
  const link = await box.previews.link(7000);
  assert(link.token && link.url.includes(link.token) && !link.baseUrl.includes(link.token));
  assert.deepEqual(Object.values(link.headers), [link.token]);
  await box.previews.revoke({ link });
  assert((await box.previews.update(7000, { asLocalhost: true, public: true })).asLocalhost);
  await box.previews.close(7000);
  assert((await box.previews.list()).every((each) => !each.public));
});

test("a policy is changed, explained and logged", async () => {
  const { network } = box;
  const policy = { allow: ["tcp://sandbox.invalid:1"], maxConnections: 5 };
  assert.deepEqual(
    { deny: [], ...((await network.set(policy)) as object) },
    { deny: [], ...policy },
  );
  await network.deny({ host: "b.invalid", ports: [443] });
  await network.allow(["c.invalid", "d.invalid"]);
  await network.remove("c.invalid");
  assert.match(JSON.stringify(await network.get()), /^(?!.*c\.inv).*d\.invalid.*b\.invalid/);
  await network.set("none");
  assert.equal((await network.explain("https://b.invalid", { method: "POST" })).allowed, false);
  await box.run("curl -s http://e.invalid/");
  assert((await network.log()).some((each) => each.host === "e.invalid" && !each.allowed));
  assert.match(JSON.stringify(await network.suggest()), /e\.invalid/);
});

test("a secret is given as a placeholder", async () => {
  const secret = await cloche.Secret.set("MY_KEY", ["first", "second"], { host: "api.invalid" });
  assert.equal((await cloche.Secret.get("MY_KEY")).valueCount, 2);
  assert.deepEqual(await box.secrets.add("MY_KEY"), await box.secrets.list());
  assert.equal((await box.run("echo -n $MY_KEY")).stdout, secret.placeholder);
  assert.deepEqual(await box.secrets.remove("MY_KEY"), []);
  await secret.delete();
  assert.deepEqual(await cloche.Secret.list(), []);
});

test("SSH keys are kept and signed", async () => {
  const key = await cloche.SshKey.create("laptop", PUBLIC_KEY);
  assert.equal((await cloche.SshKey.get("laptop")).fingerprint, key.fingerprint);
  const signed = await box.sshCertificate(PUBLIC_KEY, { expiresIn: 60 });
  assert.equal(signed.hostKey, (await cloche.SshKey.server()).hostKey);
  await key.delete();
  assert.deepEqual(await cloche.SshKey.list(), []);
});
