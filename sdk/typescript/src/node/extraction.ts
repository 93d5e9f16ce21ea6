/** Unpacks an archive that a hostile guest made. Nothing is ever written through a link. */

import * as fs from "node:fs/promises";
import { sep } from "node:path";

import { localError } from "./local-errors.js";
import { pathOf, replace, setStamp, type Stamp } from "./local-files.js";
import { badArchive, membersOf } from "./tar-reading.js";

const raw = (path: string) => Buffer.from(path, "latin1");
const shown = (name: string) => JSON.stringify(raw(name.slice(0, 200)).toString());

export async function extract(given: string | URL, pieces: AsyncIterable<Uint8Array>) {
  await fs.mkdir(pathOf(given), { recursive: true }).catch(localError);
  await unpack(Buffer.from(pathOf(given)).toString("latin1"), pieces).catch(localError);
}

async function unpack(root: string, pieces: AsyncIterable<Uint8Array>): Promise<void> {
  const folders = new Map<string, Stamp>();
  const files = new Set<string>();
  for await (const { name, type, link, content, mode, modified } of membersOf(pieces)) {
    const path = await place(root, name);
    if (path === root) continue;
    if (type === "5") {
      if ((await statusOf(path))?.isSymbolicLink()) await fs.unlink(raw(path));
      if (!(await statusOf(path))?.isDirectory()) await fs.mkdir(raw(path));
      folders.set(path, { mode, modified });
    } else if (type === "2") {
      if (!link || link.includes("\0")) throw badArchive(`${shown(name)} is a link to nothing`);
      await unlink(path);
      await fs.symlink(raw(link), raw(path));
      files.delete(path);
    } else if (type === "1") {
      const first = await place(root, link);
      if (!files.has(first) || first === path || !(await statusOf(first))?.isFile()) {
        throw badArchive(`${shown(name)} is a hard link to no file of the archive`);
      }
      await unlink(path);
      await fs.link(raw(first), raw(path));
    } else if (type === "0" || type === "7") {
      await replace(raw(path), content, { mode, modified });
      files.add(path);
    }
  }
  for (const path of [...folders.keys()].sort().reverse()) {
    await setStamp(raw(path), folders.get(path)!);
  }
}

/** Where a member goes. Every folder on the way is a real one. */
async function place(root: string, name: string): Promise<string> {
  const parts = name.split("/").filter((part) => part && part !== ".");
  const isOdd = process.platform === "win32" ? /[\0:\\]|[. ](\/|$)/ : /\0/;
  if (name.startsWith("/") || parts.includes("..") || isOdd.test(parts.join("/"))) {
    throw badArchive(`${shown(name)} leads out of the folder`);
  }
  let path = root;
  for (const part of parts.slice(0, -1)) {
    const status = await statusOf((path += sep + part));
    if (status?.isSymbolicLink()) throw badArchive(`${shown(name)} leads through a link`);
    if (!status?.isDirectory()) await fs.mkdir(raw(path));
  }
  return [root, ...parts].join(sep);
}

const statusOf = (path: string) => fs.lstat(raw(path)).catch(unlessMissing);
const unlink = (path: string) => fs.unlink(raw(path)).catch(unlessMissing);

function unlessMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== "ENOENT") throw error;
}
