/** A sandbox's network. */

import type * as api from "./generated/schemas.js";
import { Part } from "./resource.js";
import type { Request } from "./transport/connection.js";
import { asBody, asQuery, bare, type CallOptions, checked } from "./transport/options.js";

/** `[METHODS ][SCHEME://]HOST[:PORTS][/PATH]`, or the same as an object. */
export type Rule =
  | string
  | {
      host: string;
      ports?: number | string | (number | string)[];
      methods?: string | string[];
      path?: string;
      handler?: string;
    };

export type Policy =
  | "none"
  | "packages"
  | "public"
  | { allow?: Rule[]; deny?: Rule[]; maxConnections?: number; maxMbPerS?: number };

export type Explanation = api.Explanation & { allowed: boolean };
export type NetworkEntry = api.LogbookEntry & { allowed: boolean };

type Rules = Rule | readonly Rule[];

const judged = <T extends { verdict: string }>(it: T) => ({
  ...it,
  allowed: it.verdict === "allowed",
});

/** A change is in force when its call resolves. One that is refused changes nothing. */
export class Network extends Part {
  async get(options: CallOptions = {}): Promise<Policy> {
    return this.#policy("GET", bare(options));
  }

  async set(policy: Policy, options: CallOptions = {}): Promise<Policy> {
    return this.#policy("PUT", asBody(options, { policy }));
  }

  /** Add these to the policy. */
  async allow(rules: Rules, options: CallOptions = {}): Promise<Policy> {
    return this.#policy("PATCH", { ...bare(options), body: { allow: [rules].flat() } });
  }

  /** Add these to the policy. */
  async deny(rules: Rules, options: CallOptions = {}): Promise<Policy> {
    return this.#policy("PATCH", { ...bare(options), body: { deny: [rules].flat() } });
  }

  /** Take these out of the policy, whether they allow or deny. */
  async remove(rules: Rules, options: CallOptions = {}): Promise<Policy> {
    const body = { remove: [rules].flat() };
    return this.#policy("PATCH", { ...bare(options), body, repeatable: false });
  }

  /** What the gateway would do. Nothing is sent to the URL. */
  async explain(
    url: string,
    options: CallOptions & { method?: string | undefined } = {},
  ): Promise<Explanation> {
    const [path, request] = [`${this.route}/explain`, asQuery(options, { url })];
    return judged(await this.connection.call<api.Explanation>("GET", path, request));
  }

  /** The oldest first, open connections too. */
  async log(options: CallOptions = {}): Promise<NetworkEntry[]> {
    const found = await this.connection.items<api.LogbookEntry>(`${this.route}/log`, bare(options));
    return found.map(judged);
  }

  /** The smallest allowlist that covers the log, with what lacked a rule or without. */
  async suggest(options: CallOptions & { refused?: boolean | undefined } = {}): Promise<Policy> {
    const { refused = true, ...rest } = checked(options);
    return this.#policy("GET", asQuery(rest, { refused }), "/suggestion");
  }

  async #policy(method: string, request: Request, part = ""): Promise<Policy> {
    const path = this.route + part;
    return (await this.connection.call<{ policy: Policy }>(method, path, request)).policy;
  }
}
