/** CLOCHE_HOME: the saved login, and this user's own server. */

import { execFile } from "node:child_process";
import { existsSync, openSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";

import { ConfigError, ServerUnavailableError } from "../generated/errors.js";
import type { Endpoint } from "../transport/endpoint.js";

const folders = new Map<string, number>();
const starting = new Map<string, Promise<boolean>>();

export function variable(name: string): string {
  return process.env[name]?.trim() ?? "";
}

export function expanded(path: string): string {
  return resolve(path.replace(/^~(?=$|[/\\])/, homedir));
}

function homeFolder(): string {
  const { CLOCHE_HOME: chosen, XDG_DATA_HOME: data } = process.env;
  return chosen ? expanded(chosen) : resolve(data || join(homedir(), ".local", "share"), "cloche");
}

/** A key goes only to the server that it was set or saved for. */
export function findServer(chosen: string | undefined): Endpoint {
  const home = homeFolder();
  const named = variable("CLOCHE_URL").replace(/\/+$/, "");
  const url = chosen ?? named;
  const apiKey = (!named || url === named ? variable("CLOCHE_API_KEY") : "") || undefined;
  const login = url && apiKey ? undefined : savedLogin(home);
  if (login && (!url || url === login.url)) return { ...login, ...(apiKey && { apiKey }) };
  if (url) return { url, apiKey };
  if (process.platform === "linux") return { url: "http://cloche", home };
  const hint = "Run `cloche serve` in WSL2 or a Linux VM, and set CLOCHE_URL and CLOCHE_API_KEY.";
  throw new ServerUnavailableError("sandboxes run on Linux", hint);
}

function savedLogin(home: string): Endpoint | undefined {
  const path = join(home, "login.json");
  if (!existsSync(path)) return undefined;
  try {
    const { format, url, api_key: apiKey } = JSON.parse(readFileSync(path, "utf8"));
    if (format === 1 && typeof url === "string" && typeof apiKey === "string") {
      return { url, apiKey };
    }
  } catch {
    // Reported as any other damage is.
  }
  throw new ConfigError(`${path} is damaged, or from a newer Cloche`, "Run `cloche logout`.");
}

/** The socket's path, by way of an open folder if it won't fit sun_path's 108 bytes. */
export function socketAddress(home: string): string {
  const path = join(home, "server.sock");
  if (Buffer.byteLength(path) < 100) return path;
  if (!folders.has(home)) folders.set(home, openSync(home, "r"));
  return `/proc/self/fd/${folders.get(home)}/server.sock`;
}

export function startServer(home: string): Promise<boolean> {
  if (!starting.has(home))
    starting.set(
      home,
      launch(home).finally(() => starting.delete(home)),
    );
  return starting.get(home)!;
}

function launch(home: string): Promise<boolean> {
  const env = { ...process.env, CLOCHE_HOME: home };
  return new Promise((done, fail) => {
    execFile("cloche", ["server", "start"], { env }, (error, _, said) => {
      if (!error || error.code === "ENOENT") return done(!error);
      const [why, hint = "Run `cloche doctor`."] = said.trim().split("\n  hint: ");
      const reason = why?.replace(/^cloche: /, "").slice(-2000) || error.message;
      fail(new ServerUnavailableError(`the server did not start: ${reason}`, hint));
    });
  });
}
