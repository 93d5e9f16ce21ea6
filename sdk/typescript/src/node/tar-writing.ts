/** A folder as a tar stream. Names stay bytes, held as Latin-1 text, since some are not UTF-8. */

import type { Stats } from "node:fs";
import * as fs from "node:fs/promises";

import { FileError } from "../generated/errors.js";
import type { Patterns } from "./dockerignore.js";
import { localError } from "./local-errors.js";

export const PIECE = 1 << 20;
export const BLOCK = 512;

export const raw = (name: string): Uint8Array => Buffer.from(name, "latin1");
export const padding = (size: number) => (BLOCK - (size % BLOCK)) % BLOCK;

/** Links are sent as links. Sockets and devices are left out. */
export async function* tarOf(folder: string, ignored?: Patterns): AsyncGenerator<Uint8Array> {
  let [batch, size] = [[] as Uint8Array[], 0];
  try {
    for await (const piece of within(Buffer.from(folder).toString("latin1"), "", ignored)) {
      batch.push(piece);
      if ((size += piece.length) >= PIECE) {
        yield Buffer.concat(batch);
        [batch, size] = [[], 0];
      }
    }
  } catch (error) {
    localError(error);
  }
  yield Buffer.concat([...batch, Buffer.alloc(2 * BLOCK)]);
}

async function* within(
  root: string,
  above: string,
  ignored?: Patterns,
): AsyncGenerator<Uint8Array> {
  const pathTo = (name: string) => Buffer.from(`${root}/${name}`, "latin1");
  for (const last of (await fs.readdir(pathTo(above), "latin1")).sort()) {
    const name = above + last;
    const [status, text] = [await fs.lstat(pathTo(name)), Buffer.from(name, "latin1").toString()];
    const isLeftOut = ignored?.excludes(text);
    if (!isLeftOut) yield* member(pathTo(name), name, status);
    if (status.isDirectory() && (!isLeftOut || ignored?.maySpareWithin(text))) {
      yield* within(root, `${name}/`, ignored);
    }
  }
}

async function* member(path: Buffer, name: string, status: Stats): AsyncGenerator<Uint8Array> {
  const type = status.isFile() ? "0" : status.isSymbolicLink() ? "2" : status.isDirectory() && "5";
  if (!type) return;
  const size = type === "0" ? status.size : 0;
  // Each member's facts go in an extended header, where no length is too much.
  const facts = { path: name, size, mtime: (status.mtimeMs / 1000).toFixed(6) };
  const link = type === "2" ? { linkpath: await fs.readlink(path, "latin1") } : {};
  const records = Object.entries({ ...facts, ...link })
    .map(record)
    .join("");
  yield* [header("x", 0, records.length), raw(records), Buffer.alloc(padding(records.length))];
  yield header(type, status.mode & 0o7777, size < 8 ** 11 ? size : 0);
  if (!size) return;
  const file = await fs.open(path);
  try {
    for (let left = size; left > 0;) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(Math.min(left, PIECE)));
      if (!bytesRead) throw new FileError(`${path} shrank while it was read`, "Try again.");
      left -= bytesRead;
      yield buffer.subarray(0, bytesRead);
    }
  } finally {
    await file.close();
  }
  yield Buffer.alloc(padding(size));
}

/** Its length counts its own digits. */
function record([key, value]: [string, unknown]): string {
  const text = ` ${key}=${value}\n`;
  return `${text.length + String(text.length + String(text.length).length).length}${text}`;
}

function header(type: string, mode: number, size: number): Buffer {
  const block = Buffer.alloc(BLOCK);
  const octal = (value: number, offset: number, digits: number) =>
    block.write(`${value.toString(8).padStart(digits, "0")}\0`, offset);
  block.write("member");
  octal(mode, 100, 7);
  octal(size, 124, 11);
  block.write(`${" ".repeat(8)}${type}`, 148);
  block.write("ustar\x0000", 257);
  octal(
    block.reduce((sum, byte) => sum + byte),
    148,
    6,
  );
  return block;
}
