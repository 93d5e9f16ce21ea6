// Evaluates each request as a browser's console would: with top-level await, and with let and
// const that later code may declare again. javascript.py names the descriptors.
"use strict";
const fs = require("node:fs");
const inspector = require("node:inspector");
const net = require("node:net");
const util = require("node:util");
const vm = require("node:vm");
const { createRequire } = require("node:module");
const { Worker, isMainThread } = require("node:worker_threads");
const withImportsAsCalls = require("./imports.cjs");

const [REQUESTS, ANSWERS, ALARMS] = [60, 61, 62];
const session = new inspector.Session();

// A loop that begins after an await is out of SIGINT's reach, and only another thread can end it.
function watch() {
  session.connectToMainThread();
  new net.Socket({ fd: ALARMS, writable: false }).on("data", () => {
    session.post("Runtime.terminateExecution");
  });
}

function answer(message) {
  let left = Buffer.from(JSON.stringify(message) + "\n");
  while (left.length) left = left.subarray(fs.writeSync(ANSWERS, left));
}

function display(formats) {
  const data = {};
  for (const [name, value] of Object.entries(formats)) {
    data[name] = value instanceof Uint8Array ? Buffer.from(value).toString("base64") : value;
  }
  answer({ type: "result", main: false, data });
}

function formatsOf(value) {
  const data = { "text/plain": util.inspect(value, { depth: 4 }) };
  if (Array.isArray(value) || (value && Object.getPrototypeOf(value) === Object.prototype)) {
    try {
      data["application/json"] = JSON.parse(JSON.stringify(value));
    } catch {
      // It has a cycle or a BigInt.
    }
  }
  return data;
}

function described(thrown) {
  if (!util.types.isNativeError(thrown) && !(thrown instanceof Error)) {
    return ["Error", util.inspect(thrown), ""];
  }
  const lines = String(thrown.stack).split("\n");
  const ours = lines.findIndex((line) => /at Session\.post /.test(line));
  return [thrown.name, thrown.message, lines.slice(0, ours < 0 ? undefined : ours).join("\n")];
}

// The inspector gives a handle. Passing that to a function is the way to the value itself.
function valueOf({ objectId, value, unserializableValue }) {
  if (!objectId) return unserializableValue ? vm.runInThisContext(unserializableValue) : value;
  const key = Symbol.for("cloche.value");
  const functionDeclaration = `(it) => { globalThis[Symbol.for("cloche.value")] = it }`;
  session.post("Runtime.callFunctionOn", { objectId, functionDeclaration, arguments: [{ objectId }] });
  const found = globalThis[key];
  delete globalThis[key];
  return found;
}

let current = null;

function finish(run, error) {
  if (run !== current) return;
  current = null;
  answer({ type: "done", error });
}

function report(run, failure, outcome) {
  if (failure || run !== current) return;
  try {
    if (outcome.exceptionDetails) throw valueOf(outcome.exceptionDetails.exception);
    const value = valueOf(outcome.result);
    if (value !== undefined) answer({ type: "result", main: true, data: formatsOf(value) });
    finish(run);
  } catch (thrown) {
    finish(run, described(thrown));
  }
  session.post("Runtime.releaseObjectGroup", { objectGroup: "run" });
}

function interrupt() {
  if (current) finish(current, ["Interrupted", "the code was interrupted", ""]);
}

function evaluate({ code, env }) {
  for (const [name, value] of Object.entries(env)) {
    value === null ? delete process.env[name] : (process.env[name] = value);
  }
  const run = (current = {});
  const expression = withImportsAsCalls(code);
  const request = { expression, replMode: true, awaitPromise: true, objectGroup: "run" };
  // The report waits its turn, so that unhandled rejections are written first.
  const post = () =>
    session.post("Runtime.evaluate", request, (...all) => setImmediate(report, run, ...all));
  try {
    scope.post = post;
    caller.runInContext(scope, { breakOnSigint: true });
  } catch {
    interrupt();
  }
}

const scope = vm.createContext({});
const caller = new vm.Script("post()");

function serve() {
  session.connect();
  new Worker(__filename).unref();
  process.execArgv = [];
  Object.assign(globalThis, { require: createRequire(`${process.cwd()}/`), display });
  process.on("SIGINT", interrupt);
  process.on("uncaughtException", (thrown) => console.error("Uncaught", thrown));
  const requests = new net.Socket({ fd: REQUESTS, writable: false }).setEncoding("utf8");
  let begun = "";
  requests.on("data", (text) => {
    begun += text;
    if (text.endsWith("\n")) {
      setImmediate(evaluate, JSON.parse(begun));
      begun = "";
    }
  });
  requests.on("end", () => process.exit());
  answer({ type: "ready" });
}

isMainThread ? serve() : watch();
