/** Which server to talk to, and as whom. */

import { InvalidArgumentError } from "../generated/errors.js";
import type { ServerOptions } from "./options.js";
import { platform } from "./platform.js";

export interface Endpoint {
  url: string;
  apiKey?: string;
  /** CLOCHE_HOME, for this user's own server. */
  home?: string;
  team?: string;
}

const PRINTABLE = /^[ -~]*$/;

export function endpointFor({ url, apiKey, team }: ServerOptions): Endpoint {
  // An empty one is a mistake, and must not fall back to another server or to wider rights.
  for (const [name, value] of Object.entries({ url, apiKey })) {
    if (value !== undefined && (typeof value !== "string" || !value.trim())) {
      throw new InvalidArgumentError(`${name} is empty, or is not text`);
    }
  }
  const found = platform.findServer(url?.trim().replace(/\/+$/, ""));
  const key = apiKey?.trim() ?? found.apiKey;
  const chosen = team?.trim() || platform.variable("CLOCHE_TEAM");
  if (!isWebAddress(found.url)) {
    const name = url ? "url" : "CLOCHE_URL";
    throw new InvalidArgumentError(`${name} is "${found.url}", not an http:// or https:// address`);
  }
  if (!PRINTABLE.test(key ?? "")) {
    const name = apiKey ? "apiKey" : "CLOCHE_API_KEY";
    throw new InvalidArgumentError(`${name} holds characters that no key has`);
  }
  if (!PRINTABLE.test(chosen)) {
    throw new InvalidArgumentError(`${JSON.stringify(chosen)} is not a team's name`);
  }
  return { ...found, apiKey: key, team: chosen };
}

function isWebAddress(text: string): boolean {
  return /^https?:\/\/[^/?#][^?#]*$/i.test(text) && URL.canParse(text);
}

export function headersFor({ apiKey, home, team }: Endpoint): Record<string, string> {
  return {
    ...(team && { "Cloche-Team": team }),
    ...(apiKey &&
      (home ? { "Cloche-On-Behalf-Of": apiKey } : { Authorization: `Bearer ${apiKey}` })),
  };
}

export function describe({ home, url }: Endpoint): string {
  return home ? `the server for ${home}` : url;
}

export function chosenEngine(): string | undefined {
  return platform.variable("CLOCHE_ENGINE").toLowerCase() || undefined;
}
