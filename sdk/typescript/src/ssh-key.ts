/** Registered SSH keys. */

import { SshKeyNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { getAll, getOne, Part, take } from "./resource.js";
import { type Connection, connect } from "./transport/connection.js";
import { asBody, bare, type CallOptions, type ServerOptions } from "./transport/options.js";

const ALL = "/v1/ssh/keys";

export interface SshKey extends Readonly<api.SshKeyInfo> {}

/** A public key that may log in to any of the team's sandboxes, at the server's SSH port. */
export class SshKey extends Part {
  constructor(connection: Connection, info: api.SshKeyInfo) {
    super(connection, `${ALL}/${info.id}`);
    take(this, info);
  }

  /** `publicKey` is the text of a .pub file. */
  static async create(
    name: string,
    publicKey: string,
    options: ServerOptions = {},
  ): Promise<SshKey> {
    const [connection, rest] = connect(options);
    return new SshKey(
      connection,
      await connection.call("POST", ALL, asBody(rest, { name, publicKey })),
    );
  }

  static async get(idOrName: string, options: ServerOptions = {}): Promise<SshKey> {
    return getOne(SshKey, ALL, idOrName, options);
  }

  static async list(options: ServerOptions = {}): Promise<SshKey[]> {
    return getAll(SshKey, ALL, options);
  }

  /** Where keys and certificates log in, and the host key to expect there. */
  static async server(options: ServerOptions = {}): Promise<api.SshServer> {
    const [connection, rest] = connect(options);
    return connection.call("GET", "/v1/ssh", bare(rest));
  }

  /** Connections that logged in with it are cut. Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, SshKeyNotFoundError, bare(options));
  }
}
