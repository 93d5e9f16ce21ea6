/** What an import or a build sends from the caller's machine. */

import { createHash } from "node:crypto";
import * as fs from "node:fs/promises";
import { hostname } from "node:os";
import { basename, join } from "node:path";

import * as errors from "../generated/errors.js";
import { Patterns } from "./dockerignore.js";
import { localError } from "./local-errors.js";
import { pathOf, piecesOf, statusOf } from "./local-files.js";
import { tarOf } from "./tar-writing.js";
import { readText } from "./text-files.js";

const LIKE_A_PATH = /^[/.~]|^[a-z]:[\\/]|\.(tar|tgz|tar\.(gz|zst|xz|bz2))$/i;

async function firstFile(paths: string[]): Promise<string | undefined> {
  for (const path of paths) if ((await statusOf(path))?.isFile()) return path;
}

/** If `image` is a path, and not a name. */
export async function pathIn(image: string | URL): Promise<string | undefined> {
  const looksSo = image instanceof URL || LIKE_A_PATH.test(image);
  return looksSo || (await firstFile([join(image, "oci-layout")])) ? pathOf(image) : undefined;
}

/** The archive itself, or a layout's index. */
async function fileFor(path: string): Promise<string> {
  if (!(await fs.stat(path).catch(localError)).isDirectory()) return path;
  const index = await firstFile([join(path, "index.json"), join(path, "manifest.json")]);
  if (index) return index;
  const hint = "For a Dockerfile, use Image.build().";
  throw new errors.BadImageError(`${path} is no OCI layout: it has no index.json`, hint);
}

/** It changes when the archive or the layout does, and takes no reading of their layers. */
export async function importName(path: string): Promise<string> {
  const { ino, size, mtimeNs, ctimeNs } = await fs.stat(await fileFor(path), { bigint: true });
  const real = await fs.realpath(path);
  const stamp = createHash("sha256").update([hostname(), real, ino, size, mtimeNs, ctimeNs].join());
  const words = basename(real)
    .toLowerCase()
    .match(/[a-z0-9]+/g) ?? ["image"];
  const name = words.join("-").slice(0, 60).replace(/-$/, "");
  return `imported/${name}:${stamp.digest("hex").slice(0, 16)}`;
}

export async function archiveAt(given: string | URL): Promise<AsyncIterable<Uint8Array>> {
  const path = pathOf(given);
  return (await fileFor(path)) === path ? piecesOf(path) : tarOf(path);
}

/** What .dockerignore leaves out never leaves this machine. */
export async function buildFiles(
  given: { folder?: string | URL | undefined; file?: string | URL | undefined },
  text: string | undefined,
): Promise<{ dockerfile: string; context?: AsyncIterable<Uint8Array> }> {
  const folder = given.folder === undefined ? undefined : pathOf(given.folder);
  let file = given.file === undefined ? undefined : pathOf(given.file);
  if (file && text !== undefined) {
    throw new errors.InvalidArgumentError("give `file` or `dockerfile`, and not both");
  }
  if (folder && !(await fs.stat(folder).catch(localError)).isDirectory()) {
    const hint = "Give the folder that COPY takes files from.";
    throw new errors.FileError(`${folder} is not a folder`, hint);
  }
  if (text === undefined && !file) {
    if (!folder)
      throw new errors.InvalidArgumentError("a build needs a folder, a file or a dockerfile");
    const usual = ["Dockerfile", "dockerfile", "Containerfile"];
    file = await firstFile(usual.map((name) => join(folder, name)));
    if (!file)
      throw new errors.PathNotFoundError(`${folder} has no Dockerfile`, "Name it: `file`.");
  }
  const dockerfile = text ?? (await readText(file!, errors.BuildError));
  if (!folder) return { dockerfile };
  const beside = file ? [`${file}.dockerignore`] : [];
  const ignore = await firstFile([...beside, join(folder, ".dockerignore")]);
  const lines = ignore ? (await readText(ignore, errors.BuildError)).split("\n") : [];
  return { dockerfile, context: tarOf(folder, new Patterns(lines)) };
}
