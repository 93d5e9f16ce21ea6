/** Secrets. */

import { SecretNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { getAll, getOne, listOf, Part, take } from "./resource.js";
import { type Connection, connect } from "./transport/connection.js";
import { segment } from "./transport/messages.js";
import {
  asBody,
  bare,
  type CallOptions,
  type Fields,
  type ServerOptions,
} from "./transport/options.js";

const ALL = "/v1/secrets";

export interface SecretOptions
  extends Fields<api.SecretOptions, "values" | "hosts" | "aws">, ServerOptions {
  /** With none, an existing secret gets new values and keeps all else. */
  host?: string | readonly string[] | undefined;
  aws?: boolean | api.Aws | undefined;
}

export interface Secret extends Readonly<api.SecretInfo> {}

/** A value that the gateway puts in sandboxes' requests. It can never be read back. */
export class Secret extends Part {
  constructor(connection: Connection, info: api.SecretInfo) {
    super(connection, `${ALL}/${segment(info.name)}`);
    take(this, info);
  }

  /** Make it, or replace it for running sandboxes too. Several values fail over. */
  static async set(
    name: string,
    value: string | readonly string[],
    options: SecretOptions = {},
  ): Promise<Secret> {
    const [connection, { host, aws, ...rest }] = connect(options);
    const own = {
      values: listOf(value),
      hosts: listOf(host),
      aws: aws === true ? {} : aws || undefined,
    };
    const path = `${ALL}/${segment(name)}`;
    return new Secret(connection, await connection.call("PUT", path, asBody(rest, own)));
  }

  static async get(name: string, options: ServerOptions = {}): Promise<Secret> {
    return getOne(Secret, ALL, name, options);
  }

  static async list(options: ServerOptions = {}): Promise<Secret[]> {
    return getAll(Secret, ALL, options);
  }

  /** Sandboxes that have it lose it at once. Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, SecretNotFoundError, bare(options));
  }
}

/** The secrets that one sandbox has. Each call gives their names. */
export class Secrets extends Part {
  async list(options: CallOptions = {}): Promise<string[]> {
    return this.#names("GET", this.route, options);
  }

  /** Commands that start from now on have its placeholder. */
  async add(name: string, options: CallOptions = {}): Promise<string[]> {
    return this.#names("PUT", `${this.route}/${segment(name)}`, options);
  }

  /** Requests under way that bear it are cut. */
  async remove(name: string, options: CallOptions = {}): Promise<string[]> {
    return this.#names("DELETE", `${this.route}/${segment(name)}`, options);
  }

  async #names(method: string, path: string, options: CallOptions): Promise<string[]> {
    return (await this.connection.call<api.GivenSecrets>(method, path, bare(options))).secrets;
  }
}
