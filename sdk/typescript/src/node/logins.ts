/** The caller's logins for registries, from Docker's credential file and its helpers. */

import { execFile } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";

import { ConfigError } from "../generated/errors.js";
import type { LoginInput as Login } from "../generated/schemas.js";
import { statusOf } from "./local-files.js";
import { readText } from "./text-files.js";

const REGISTRY = /^(localhost|[a-z0-9-]+[.:][a-z0-9.:-]+|\[[0-9a-f:]+\](:\d+)?)(?=\/|$)/;
const [HUB, HUB_FOR_HELPERS] = ["docker.io", "https://index.docker.io/v1/"];
const MOST = 90;

interface Config {
  auths?: Record<string, Record<string, string>>;
  credHelpers?: Record<string, string>;
  credsStore?: string;
}

/** Of the default registry, and of those that these start with. No other login is read. */
export async function loginsFor(references: string[], usual: string | null) {
  const path = join(process.env.DOCKER_CONFIG || join(homedir(), ".docker"), "config.json");
  const logins: Record<string, Login> = {};
  if (!(await statusOf(path))) return logins;
  const named = references.flatMap((each) => REGISTRY.exec(each.toLowerCase())?.[0] ?? []);
  const text = await readText(path, ConfigError);
  try {
    const config: Config = JSON.parse(text.trim() || "{}");
    for (const registry of new Set([usual ?? HUB, ...named.slice(0, MOST)])) {
      const host = hostOf(registry);
      const helper = entryFor(config.credHelpers, host) ?? config.credsStore;
      const login = (helper && (await ask(helper, host))) || stored(entryFor(config.auths, host));
      if (Object.values(login).some(Boolean)) logins[registry] = login;
    }
  } catch {
    const hint = "Mend it, or point DOCKER_CONFIG at another folder.";
    throw new ConfigError(`${path} is not a credential file that can be read`, hint);
  }
  return logins;
}

function hostOf(address: string): string {
  const host = address.toLowerCase().replace(/^https?:\/\/|\/.*/g, "");
  return host === `index.${HUB}` ? HUB : host;
}

function entryFor<T>(entries: Record<string, T> | undefined, host: string): T | undefined {
  return Object.entries(entries ?? {}).findLast(([address]) => hostOf(address) === host)?.[1];
}

function stored(entry: Record<string, string> = {}): Login {
  const fields = Object.entries(entry).map(([name, value]) => [
    name.toLowerCase(),
    value || undefined,
  ]);
  let { auth, username, password, identitytoken: identityToken } = Object.fromEntries(fields);
  if (auth)
    [, username, password] = /^([^:]*):(.*)$/s.exec(Buffer.from(auth, "base64").toString())!;
  return { username, password, identityToken };
}

/** A helper that is missing or locked must not stop the pull of a public image. */
function ask(helper: string, host: string): Promise<Login | undefined> {
  return new Promise((resolve) => {
    const child = execFile(`docker-credential-${helper}`, ["get"], (error, said) => {
      try {
        const { Username: username, Secret: password } = JSON.parse(said);
        if (error || !password) return resolve(undefined);
        resolve(username === "<token>" ? { identityToken: password } : { username, password });
      } catch {
        resolve(undefined);
      }
    });
    child.stdin?.on("error", () => {}).end(host === HUB ? HUB_FOR_HELPERS : host);
  });
}
