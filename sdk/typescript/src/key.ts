/** Keys, and sandboxes' tokens. */

import { KeyNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { getAll, getOne, listOf, Part, take } from "./resource.js";
import { type Connection, connect } from "./transport/connection.js";
import {
  asBody,
  bare,
  type CallOptions,
  type Fields,
  type ServerOptions,
} from "./transport/options.js";

const ALL = "/v1/keys";

export type Identity = api.CallerInfo;

export interface KeyOptions extends Fields<api.KeyOptions, "name" | "scopes">, ServerOptions {
  /** These narrow its role. */
  scopes?: string | readonly string[] | undefined;
}

/** A key that has just been made. Its `secret` is never given again. */
export type NewKey = Key & { readonly secret: string };

function pathOf({ id, sandboxId }: api.KeyInfo): string {
  return sandboxId ? `/v1/sandboxes/${sandboxId}/tokens/${id}` : `${ALL}/${id}`;
}

export interface Key extends Readonly<api.KeyInfo & { secret?: string }> {}

/** A key, a sandbox's token, a login or a session. */
export class Key extends Part {
  constructor(connection: Connection, info: api.KeyInfo) {
    super(connection, pathOf(info));
    take(this, info);
  }

  static async create(name: string, options: KeyOptions = {}): Promise<NewKey> {
    const [connection, { scopes, ...rest }] = connect(options);
    const request = asBody(rest, { name, scopes: listOf(scopes) });
    return new Key(connection, await connection.call("POST", ALL, request)) as NewKey;
  }

  static async get(idOrName: string, options: ServerOptions = {}): Promise<Key> {
    return getOne(Key, ALL, idOrName, options);
  }

  /** With people's logins and sessions. */
  static async list(options: ServerOptions = {}): Promise<Key[]> {
    return getAll(Key, ALL, options);
  }

  static async whoami(options: ServerOptions = {}): Promise<Identity> {
    const [connection, rest] = connect(options);
    return connection.call("GET", "/v1/me", bare(rest));
  }

  /** What is left out stays, and null removes a limit. */
  async update(options: api.KeyChanges & CallOptions): Promise<void> {
    take(this, await this.connection.call("PATCH", this.route, asBody(options)));
  }

  /** What it has open is cut. Revoking twice is no error. */
  async revoke(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, KeyNotFoundError, bare(options));
  }
}
