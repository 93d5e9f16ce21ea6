/** Gets an image to the server, and shows on standard error how that goes. */

import {
  ImageNotFoundError,
  PullPendingError,
  ServerUnavailableError,
  SetupPendingError,
} from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { idOf } from "./resource.js";
import type { Connection } from "./transport/connection.js";
import { chosenEngine } from "./transport/endpoint.js";
import { segment } from "./transport/messages.js";
import type { CallOptions } from "./transport/options.js";
import { local, platform } from "./transport/platform.js";

export type Logins = Record<string, api.LoginInput>;

interface Machine extends CallOptions {
  image?: string | URL | { id: string } | undefined;
  snapshot?: string | { id: string } | undefined;
  engine?: string | undefined;
  logins?: Logins | undefined;
}

type Line =
  | { type: "progress"; step: string }
  | { type: "step"; line: number; text: string; cached: boolean }
  | { type: "log"; text: string }
  | { type: "image"; image: api.ImageInfo };

/** Imports an image that is a path. Shows the set-up or the pull, if one is needed. */
export async function create<T>(
  connection: Connection,
  path: string,
  options: Machine,
  more: object = {},
): Promise<T> {
  const { signal, image: given, snapshot, engine = chosenEngine(), ...rest } = options;
  const image = await nameFor(connection, given, signal);
  const machine = { ...rest, image, snapshot: idOf(snapshot), engine };
  const attempt = () => connection.call<T>("POST", path, { body: { ...machine, ...more }, signal });
  let { logins } = options;
  try {
    return await attempt();
  } catch (pending) {
    if (!(pending instanceof SetupPendingError)) throw pending;
    if (pending instanceof PullPendingError)
      logins ??= await loginsFor(connection, [image ?? ""], signal);
    else platform.log("cloche: first use of this engine or image, so it is being set up.\n");
  }
  const [show, body] = [display(), { ...machine, logins }];
  for await (const line of connection.events<Line>("POST", "/v1/setup", { body, signal }))
    show(line);
  return attempt();
}

async function nameFor(connection: Connection, image: Machine["image"], signal?: AbortSignal) {
  if (typeof image !== "string" && !(image instanceof URL)) return idOf(image);
  const here = await platform.local?.();
  const path = await here?.pathIn(image);
  if (!here || !path) return String(image);
  const name = await here.importName(path);
  await connection
    .call("GET", `/v1/images/${segment(name)}`, { signal })
    .catch((error: unknown) => {
      if (!(error instanceof ImageNotFoundError)) throw error;
      return importImage(connection, path, { name }, signal);
    });
  return name;
}

export async function loginsFor(
  connection: Connection,
  references: string[],
  signal?: AbortSignal,
): Promise<Logins> {
  if (!platform.local) return {};
  const server = await connection.call<api.ServerInfo>("GET", "/v1/server", { signal });
  return (await platform.local()).loginsFor(references, server.defaultRegistry);
}

export async function importImage(
  connection: Connection,
  path: string | URL,
  body: object,
  signal?: AbortSignal,
) {
  const pieces = await (await local("an image's path")).archiveAt(path);
  const id = await upload(connection, pieces, signal);
  return imageFrom(connection, "import", { ...body, upload: id }, signal);
}

export async function upload(
  connection: Connection,
  content: AsyncIterable<Uint8Array>,
  signal?: AbortSignal,
  region?: string,
): Promise<string> {
  const request = { content, signal, query: { region }, repeatable: false };
  return (await connection.call<api.UploadInfo>("POST", "/v1/uploads", request)).id;
}

export async function imageFrom(
  connection: Connection,
  job: string,
  body: object,
  signal?: AbortSignal,
  onLog?: (text: string) => unknown,
): Promise<api.ImageInfo> {
  const [show, request] = [display(onLog), { body, signal, repeatable: false }];
  for await (const line of connection.events<Line>("POST", `/v1/images/${job}`, request)) {
    if (line.type === "image") return line.image;
    await show(line);
  }
  throw new ServerUnavailableError(`the server went away before the ${job} was over`, "Try again.");
}

/** `onLog` takes a build's log, and then nothing else is shown. */
function display(onLog?: (text: string) => unknown): (line: Line) => unknown {
  const seen = new Set<string>();
  let isInALine = false;
  const log = (text: string) => {
    isInALine = !text.endsWith("\n");
    return (onLog ?? platform.log)(text);
  };
  const say = (text: string) => log(`${isInALine ? "\n" : ""}${text}\n`);
  return (line) => {
    if (line.type === "log") return line.text && log(line.text);
    if (line.type === "step")
      return say(`[line ${line.line}] ${line.text}${line.cached ? " (cached)" : ""}`);
    if (line.type === "progress" && !onLog && !seen.has(line.step)) {
      seen.add(line.step);
      return say(`cloche: ${line.step}`);
    }
  };
}
