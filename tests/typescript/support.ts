import assert from "node:assert/strict";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";

import type { Terminal } from "cloche";

export const text = (data: Uint8Array | null) => Buffer.from(data ?? []).toString();

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found: T[] = [];
  for await (const item of items) found.push(item);
  return found;
}

export async function eventually(check: () => unknown): Promise<void> {
  for (const deadline = Date.now() + 120_000; !(await check()); await setTimeout(20)) {
    assert(Date.now() < deadline, `it never came true: ${check}`);
  }
}

export async function readUntil(terminal: Terminal, wanted: string): Promise<string> {
  let seen = "";
  while (!seen.includes(wanted)) {
    seen += text((await terminal.read({ timeout: 120 })) ?? assert.fail(`it ended after ${seen}`));
  }
  return seen;
}

export function scratch(): string {
  const folder = mkdtempSync(join(tmpdir(), "cloche-test-"));
  process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function setEnv(changes: Record<string, string | undefined>): Disposable {
  const before = Object.fromEntries(Object.keys(changes).map((name) => [name, process.env[name]]));
  const set = (values: typeof changes) => {
    for (const [name, value] of Object.entries(values)) {
      value === undefined ? delete process.env[name] : (process.env[name] = value);
    }
  };
  set(changes);
  return { [Symbol.dispose]: () => set(before) };
}
