/** A sandbox's previews. */

import type * as api from "./generated/schemas.js";
import { Part } from "./resource.js";
import { portSegment } from "./transport/messages.js";
import { asBody, bare, type CallOptions, checked, type Fields } from "./transport/options.js";

export type Preview = api.PreviewInfo;

/** A browser or curl opens `url`. A program sends `headers` to paths under `baseUrl`. */
export type Link = api.Link & { token: string; expiresAt: number };

export interface UrlOptions extends Fields<api.LinkOptions>, CallOptions {}

export interface RevokeOptions extends CallOptions {
  link?: string | Link | undefined;
  port?: number | undefined;
}

/** None of this wakes the sandbox. A change cuts what it no longer allows. */
export class Previews extends Part {
  /** As Sandbox.url(), with what a program needs. */
  async link(port: number, options: Omit<UrlOptions, "public"> = {}): Promise<Link> {
    const request = asBody(options, { public: false });
    return this.connection.call("POST", `${this.#of(port)}/links`, request);
  }

  async list(options: CallOptions = {}): Promise<Preview[]> {
    return this.connection.items(this.route, bare(options));
  }

  async update(port: number, options: Fields<api.PreviewChanges> & CallOptions): Promise<Preview> {
    return this.connection.call("PATCH", this.#of(port), asBody(options));
  }

  /** One `link` or token, or all of a `port`'s, or with neither, all of the sandbox's. */
  async revoke(options: RevokeOptions = {}): Promise<void> {
    const { link, ...rest } = checked(options);
    const request = asBody(rest, { link: typeof link === "object" ? link.token : link });
    await this.connection.call("POST", `${this.route}/revoke`, request);
  }

  /** It is no longer public, and its links are void. */
  async close(port: number, options: CallOptions = {}): Promise<void> {
    await this.connection.call("DELETE", this.#of(port), bare(options));
  }

  #of(port: number): string {
    return `${this.route}/${portSegment(port)}`;
  }
}
