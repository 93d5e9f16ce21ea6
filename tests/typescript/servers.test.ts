/** Finding the server, and bearing with it. It is this test's own, and is not yet running. */

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import * as http from "node:http";
import type { AddressInfo } from "node:net";
import { test } from "node:test";

import * as cloche from "cloche";
import { Key, Sandbox } from "cloche";

import { all, readUntil, scratch, setEnv } from "./support.js";

const cli = (...words: string[]) => execFileSync("cloche", words, { encoding: "utf8" });

function loopback() {
  const said = execFileSync("bash", [
    "-c",
    'eval "$(cloche env native)"; echo $CLOCHE_URL $CLOCHE_API_KEY',
  ]);
  const [url, apiKey] = said.toString().trim().split(" ");
  return { url, apiKey };
}

async function serving(answer: http.RequestListener) {
  const server = http.createServer(answer).listen(0, "127.0.0.1");
  await once(server, "listening");
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, [Symbol.dispose]: () => server.close().closeAllConnections() };
}

test("with no server and no command, the error says what to do", async () => {
  using _ = setEnv({ PATH: "/absent" });
  await assert.rejects(Sandbox.list(), { code: "server_unavailable", message: /on PATH/ });
});

test("a server that can't start says why", async () => {
  using _ = setEnv({ CLOCHE_HOME: scratch() });
  writeFileSync(`${process.env.CLOCHE_HOME}/config.toml`, "nonsense = 1");
  await assert.rejects(Sandbox.list(), { code: "server_unavailable", message: /nonsense/ });
});

test("the server is started, and its death loses and repeats no output", async () => {
  await using box = (await Promise.all([Sandbox.create(), Sandbox.list()]))[0];
  const script = "seq 3; until [ -e go ]; do sleep 0.02; done; seq 4 6";
  const [whole, events] = ["1\n2\n3\n4\n5\n6\n", cloche.Events.follow({ after: 0 })];
  const running = box.run(`touch begun; ${script}`);
  const output = (await box.start(script)).output();
  const first = (await output.next()).value!.text;
  await using terminal = await box.terminal({ cmd: script });
  const shown = await readUntil(terminal, "3");
  let coding!: Promise<cloche.Execution>;
  await new Promise((onOutput) => (coding = box.runCode(script, { language: "shell", onOutput })));
  await box.run("until [ -e begun ]; do sleep 0.02; done");
  const seen = [(await events.next()).value!.id];

  process.kill(JSON.parse(cli("server", "status", "--json")).pid, "SIGKILL");
  await box.files.write("go", "");
  assert.deepEqual([(await running).stdout, (await coding).stdout], [whole, whole]);
  assert.equal(first + (await all(output)).map((each) => each.text).join(""), whole);
  assert.equal((shown + Buffer.concat(await all(terminal))).replaceAll("\r", ""), whole);
  await box.delete();
  for await (const { id, state } of events) if (seen.push(id) && state === "deleted") break;
  assert.deepEqual(
    seen,
    (await cloche.Events.list()).map((each) => each.id),
  );
});

test("a create whose answer is lost makes one sandbox, and a move is not repeated", async () => {
  const { url, apiKey } = loopback();
  const keys: unknown[] = [];
  using relay = await serving((request, response) => {
    const { method, headers } = request;
    const isNew = method === "POST" && !keys.includes(headers["idempotency-key"]);
    if (method === "POST") keys.push(headers["idempotency-key"]);
    const path = request.url!.replace("/prefix", "");
    const onward = http.request(url + path, { method, headers, agent: false }, (reply) => {
      if (isNew) return (reply.resume(), response.destroy());
      reply.pipe(response.writeHead(reply.statusCode!, reply.headers));
    });
    request.pipe(onward);
  });
  await using box = await Sandbox.create({ url: `${relay.url}/prefix/`, apiKey });
  assert.deepEqual([(await Sandbox.list()).length, keys.length], [1, 2]);
  assert.equal((await box.run("echo x >> f; cat f")).stdout, "x\n");
  await assert.rejects(box.files.move("f", "g"), cloche.ServerUnavailableError);
  assert.equal(keys.length, 5);

  using _ = setEnv({ CLOCHE_HOME: scratch() });
  const login = `${process.env.CLOCHE_HOME}/login.json`;
  writeFileSync(login, JSON.stringify({ format: 1, url, api_key: apiKey }));
  assert.equal((await Sandbox.list()).length, 1);
  await assert.rejects(Sandbox.list({ url: relay.url }), cloche.AuthenticationError);
  writeFileSync(login, "{");
  await assert.rejects(Sandbox.list(), cloche.ConfigError);
  using __ = setEnv({ CLOCHE_URL: url, CLOCHE_API_KEY: apiKey, CLOCHE_HOME: scratch() });
  await assert.rejects(Sandbox.list({ url: relay.url }), cloche.AuthenticationError);
});

test("a caller that is limited waits for as long as it is told", async () => {
  const problem = JSON.stringify({ code: "rate_limited", detail: "slow down", hint: "Wait." });
  const pauses = ["1", "", "9999"];
  using server = await serving((_, response) => {
    const pause = pauses.shift();
    if (pause) return response.writeHead(429, { "Retry-After": pause }).end(problem);
    response.writeHead(200, { "Cloche-Warning": "most is spent" }).end('{"team_id": "t"}');
  });
  const warned = once(process, "warning");
  assert.equal((await Key.whoami({ url: server.url })).teamId, "t");
  assert.equal((await warned)[0].name, "SpendWarning");
  await assert.rejects(Key.whoami({ url: server.url }), {
    name: "RateLimitError",
    retryAfter: 9999,
  });
});

test("a wrong address fails at once, and a silent one only by the signal", async () => {
  let url;
  {
    using server = await serving((request, response) => {
      if (request.url === "/v1/me") response.end("<html>");
    });
    url = server.url;
    await assert.rejects(Key.whoami({ url }), /not from a Cloche server/);
    const signal = AbortSignal.timeout(50);
    await assert.rejects(Sandbox.list({ url, signal }), { name: "TimeoutError" });
  }
  await assert.rejects(Key.whoami({ url }), { code: "server_unavailable", message: /REFUSED/ });
  await assert.rejects(Key.whoami({ url: "localhost:80" }), /not an http/);
});
