import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { after, test } from "node:test";

import * as cloche from "cloche";

import { all, eventually, readUntil, text } from "./support.js";

const box = await cloche.Sandbox.create({ env: { snake_case: "1", camelCase: "2" } });
after(() => box.delete());

test("a command gives its output and its end", async () => {
  const result = await box.run("echo $snake_case$camelCase; printf '\\xff' >&2; exit 3");
  assert.deepEqual([result.stdout, result.exitCode, result.endReason], ["12\n", 3, "exited"]);
  assert.deepEqual([result.stderr, result.stderrBytes], ["\ufffd", Uint8Array.of(255)]);
  const options = { cwd: "/tmp", user: "root", env: { A_b: "c" }, stdin: "é" };
  const said = await box.run(["sh", "-c", "echo $PWD $(id -un) $A_b $(cat)"], options);
  assert.equal(said.stdout, "/tmp root c é\n");
  assert.equal((await box.run("sleep 60", { timeout: 0.05 })).endReason, "timeout");
  await assert.rejects(box.run(["absent"]), cloche.ProgramNotFoundError);
  await assert.rejects(box.run("echo why >&2; false", { check: true }), (error) => {
    assert(error instanceof cloche.CommandFailedError);
    return error.result?.exitCode === 1 && error.message.endsWith(": why");
  });
});

test("input too large for one request arrives whole, or is left unread", async () => {
  const stdin = randomBytes(5 << 20);
  assert(stdin.equals((await box.run(["cat"], { stdin })).stdoutBytes));
  assert.equal((await (await box.start("wc -c", { stdin })).wait()).stdout, `${5 << 20}\n`);
  assert.equal((await box.run("exit 4", { stdin })).exitCode, 4);
});

test("output streams, keeps a split character whole, and can be read again", async () => {
  const process = await box.start(["cat"], { stdin: true });
  const output = process.output();
  await process.write(Uint8Array.of(0x61, 0xc3));
  assert.equal((await output.next()).value?.text, "a");
  const writes = [Uint8Array.of(0xa9), ..."123456"].map((each) => process.write(each));
  await Promise.all([...writes, process.closeStdin()]);
  assert.equal((await all(output)).map((chunk) => chunk.text).join(""), "é123456");
  assert.deepEqual([process.state, process.exitCode], ["ended", 0]);
  const [again] = await all((await box.process(process.id)).output({ offset: 3, follow: false }));
  assert.deepEqual([again.offset, again.text[0]], [3, "1"]);
  assert((await box.processes()).some((each) => each.id === process.id));
});

test("a wait that times out or is aborted leaves the command running", async () => {
  const process = await box.start(["sleep", "600"]);
  await assert.rejects(process.wait({ timeout: 0.02 }), cloche.WaitTimeoutError);
  await assert.rejects(process.wait({ signal: AbortSignal.timeout(30) }), { name: "TimeoutError" });
  await assert.rejects(box.run("touch ran", { signal: AbortSignal.abort() }), {
    name: "AbortError",
  });
  assert.equal((await box.run("test -e ran")).exitCode, 1);
  await process.signal("SIGTERM");
  assert.equal((await process.wait()).signal, 15);
  const other = await box.start(["sleep", "600"]);
  await other.kill();
  assert.equal((await other.wait({ timeout: 60 })).endReason, "killed");
});

test("leaving a loop over endless output lets go of it", async () => {
  const process = await box.start("while echo y; do sleep 0.01; done");
  for await (const chunk of process.output()) if (chunk.offset) break;
  await process.kill();
});

test("a terminal has viewers", async () => {
  await using terminal = await box.terminal({ cmd: ["sh"], rows: 30, cols: 100 });
  await terminal.write("stty size\n");
  await readUntil(terminal, "30 100");
  const process = await box.process(terminal.processId);
  await using viewer = await process.attach({ readOnly: true });
  await readUntil(viewer, "30 100");
  await assert.rejects(viewer.write("x"), cloche.WrongStateError);
  await process.resize(31, 101);
  await terminal.write("stty size\n");
  await readUntil(terminal, "31 101");
  await terminal.resize(40, 120);
  await terminal.write("stty size; exit 7\n");
  assert.match((await all(terminal)).map(text).join(""), /40 120/);
  assert.equal(terminal.exitCode, 7);
  await assert.rejects((await box.start("sleep 1")).attach(), cloche.WrongStateError);
});

test("closing a silent terminal ends its reader", async () => {
  const terminal = await box.terminal({ cmd: ["sleep", "600"] });
  await assert.rejects(terminal.read({ timeout: 0.02 }), cloche.WaitTimeoutError);
  const reading = terminal.read();
  await terminal.close();
  assert.equal(await reading, null);
  assert.equal((await box.process(terminal.processId)).state, "running");
});

test("code keeps its state, and streams", async () => {
  const heard: string[] = [];
  const language = "javascript";
  await box.runCode("const x = 41", { language });
  const code = 'console.log("hi"); display({ "application/json": { a_b: 1 } }); x + 1';
  const done = await box.runCode(code, {
    language,
    onOutput: (each) => heard.push(each.text),
    onResult: (each) => heard.push(`${each.main}`),
  });
  assert.deepEqual([done.stdout, done.text, done.error], ["hi\n", "42", null]);
  assert.deepEqual([done.results[0].json, done.results[0].png], [{ a_b: 1 }, null]);
  assert.equal(heard.join(""), "hi\nfalsetrue");
  await assert.rejects(box.runCode("nothing", { language, check: true }), (error) => {
    assert(error instanceof cloche.CommandFailedError);
    return error.execution?.error?.name === "ReferenceError";
  });
});

test("a session can be interrupted, restarted and deleted", async () => {
  {
    await using shell = await box.session({ name: "mine", cwd: "/tmp" });
    const first = await shell.run("A=1; printf '\\xff'; false");
    assert.deepEqual([first.exitCode, first.stdoutBytes], [1, Uint8Array.of(255)]);
    const onOutput = () => shell.interrupt();
    const stopped = await shell.run("sh -c 'echo begun; exec sleep 600'", { onOutput });
    assert.equal(stopped.endReason, "interrupted");
    assert.match((await box.runCode("echo $A$PWD", { context: shell })).stdout, /^1\/tmp/);
    await shell.restart();
    await shell.refresh();
    assert.equal((await (await box.contexts.get("mine")).run("echo -n $A")).stdout, "");
  }
  await eventually(async () => (await box.contexts.list()).every((each) => each.name !== "mine"));
});

test("what can't be honoured is refused by name", async () => {
  const refused = (call: Promise<unknown>, message: RegExp) =>
    assert.rejects(call, { name: "InvalidArgumentError", code: "invalid_argument", message });
  const process = await box.start("true");
  // @ts-expect-error
  await refused(box.run("true", { timeoutMs: 5 }), /timeout_ms/);
  // @ts-expect-error
  await refused(box.run("true", { onStdout: () => {} }), /on_stdout is Function/);
  // @ts-expect-error
  await refused(box.run("ls", ["-l"]), /options must be an object/);
  // @ts-expect-error
  await refused(process.wait(5), /options must be an object/);
  // @ts-expect-error
  await refused(process.wait({ timeot: 5 }), /timeot/);
  // @ts-expect-error
  await refused(box.run("true", { env: new Map([["A", "b"]]) }), /env is Map/);
  await refused(box.run("true", { timeout: NaN }), /timeout is NaN/);
  await refused(box.start("true", { rows: 5 }), /rows/);
  await refused(box.process(".."), /not an id/);
  await assert.rejects(box.process("../../x?y#z"), cloche.ProcessNotFoundError);
});
