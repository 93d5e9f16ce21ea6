/** The caller's own files: read for uploads, and written whole or not at all. */

import { randomBytes } from "node:crypto";
import { createReadStream } from "node:fs";
import * as fs from "node:fs/promises";
import { dirname, sep } from "node:path";
import { fileURLToPath } from "node:url";

import { FileError, InvalidArgumentError } from "../generated/errors.js";
import { kindOf } from "../transport/options.js";
import { expanded } from "./home.js";
import { localError } from "./local-errors.js";
import { PIECE, tarOf } from "./tar-writing.js";

type Pieces = AsyncIterable<Uint8Array>;

export interface Stamp {
  mode: number;
  modified: number;
}

export function pathOf(given: string | URL): string {
  if (given instanceof URL && given.protocol === "file:") return fileURLToPath(given);
  if (typeof given === "string" && given && !given.includes("\0")) return expanded(given);
  const shown = typeof given === "string" ? JSON.stringify(given) : kindOf(given);
  throw new InvalidArgumentError(`${shown} is not a path on this machine`);
}

export function statusOf(path: string): Promise<{ isFile(): boolean } | undefined> {
  return fs.stat(path).catch(() => undefined);
}

export async function* piecesOf(path: string): AsyncGenerator<Uint8Array> {
  try {
    yield* createReadStream(path, { highWaterMark: PIECE });
  } catch (error) {
    localError(error);
  }
}

export async function fileAt(given: string | URL): Promise<Pieces> {
  await fs.access(pathOf(given), fs.constants.R_OK).catch(localError);
  return piecesOf(pathOf(given));
}

/** A file comes with its stamp, and a folder as an archive. */
export async function toUpload(given: string | URL): Promise<{ content: Pieces; stamp?: Stamp }> {
  const path = pathOf(given);
  const status = await fs.stat(path).catch(localError);
  if (status.isDirectory()) return { content: tarOf(path) };
  const stamp = { mode: status.mode & 0o7777, modified: status.mtimeMs / 1000 };
  return { content: piecesOf(path), stamp };
}

export async function download(given: string | URL, pieces: Pieces, stamp: Stamp): Promise<void> {
  const path = pathOf(given);
  if ((await fs.lstat(path).catch(() => undefined))?.isDirectory()) {
    throw new FileError(`${path} (on this machine) is a folder`, "Give the file's path.");
  }
  await fs.mkdir(dirname(path), { recursive: true }).catch(localError);
  await replace(Buffer.from(path), pieces, stamp).catch(localError);
}

/** For this user's eyes, and safe on disk when it returns. */
export async function save(given: string | URL, pieces: Pieces): Promise<void> {
  const path = pathOf(given);
  if ((await statusOf(path))?.isFile() === false) {
    throw new FileError(`${path} is not a regular file`, "Give a file's name.");
  }
  await fs.access(dirname(path)).catch(localError);
  const stamp = { mode: 0o600, modified: Date.now() / 1000 };
  await replace(Buffer.from(path), pieces, stamp, true).catch(localError);
}

/** A link at `path` is replaced, not followed. */
export async function replace(path: Uint8Array, pieces: Pieces, stamp: Stamp, durably = false) {
  const folder = path.subarray(0, path.lastIndexOf(sep.charCodeAt(0)) + 1);
  const draft = Buffer.concat([folder, Buffer.from(`.cloche-${randomBytes(8).toString("hex")}`)]);
  const file = await fs.open(draft, "wx", 0o600);
  try {
    await fs.writeFile(file, pieces);
    if (durably) await file.sync();
    await file.close();
    await setStamp(draft, stamp);
    await fs.rename(draft, Buffer.from(path));
  } catch (error) {
    await file.close();
    await fs.rm(draft, { force: true });
    throw error;
  }
}

/** Never setuid, setgid or sticky, and no time that can't be: the guest chose these. */
export async function setStamp(path: Uint8Array, { mode, modified }: Stamp): Promise<void> {
  const time = new Date(modified * 1000);
  await fs.chmod(Buffer.from(path), mode & 0o777);
  if (!Number.isNaN(time.getTime())) await fs.utimes(Buffer.from(path), time, time);
}
