import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";
import { spyOn } from "./spying.mjs";

spyOn({ Sandbox }, "node_modules/@e2b/code-interpreter/dist/index.d.ts");
const sbx = await Sandbox.create("base"), said = [];
const ran = await sbx.runCode("print('a'); 6 * 7", { onStdout: ({ line }) => said.push(line) });
assert.deepEqual([ran.text, said.join(""), ran.executionCount], ["42", "a\n", 1]);
assert.equal((await sbx.runCode("1 / 0")).error.name, "ZeroDivisionError");
const context = await sbx.createCodeContext({ language: "javascript", cwd: "/tmp" });
assert.equal((await sbx.runCode("kept = process.cwd()", { context })).text, "/tmp");
await sbx.restartCodeContext(context);
assert.equal((await sbx.runCode("kept", { context })).error.name, "ReferenceError");
assert.equal((await sbx.listCodeContexts()).at(-1).id, context.id);
await sbx.removeCodeContext(context);
assert.equal((await sbx.listCodeContexts()).length, 2);
