/** Templates. */

import { TemplateNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { create } from "./providing.js";
import { Changing, getAll, getOne, take } from "./resource.js";
import type { MachineOptions } from "./sandbox-options.js";
import { type Connection, connect } from "./transport/connection.js";
import {
  asBody,
  bare,
  type CallOptions,
  type Fields,
  type ServerOptions,
} from "./transport/options.js";

const ALL = "/v1/templates";

export interface TemplateOptions
  extends
    Fields<api.TemplateOptions, "name" | keyof MachineOptions>,
    MachineOptions,
    ServerOptions {}

export interface Template extends Readonly<api.TemplateInfo> {}

/** One version of a sandbox that was saved when it was ready. Give it to create() as `template`. */
export class Template extends Changing {
  constructor(connection: Connection, info: api.TemplateInfo) {
    super(connection, `${ALL}/${info.id}`);
    take(this, info);
  }

  /**
   * Start a sandbox, wait until it is ready, and save it as the name's next version.
   * With no check, it is ready when `start` has ended. `timeout` is 300 s unless it is given.
   */
  static async create(name: string, options: TemplateOptions = {}): Promise<Template> {
    const [connection, rest] = connect(options);
    const { start, ready, readyPort, readyOutput, timeout, poolSize, entrypoint, ...machine } =
      rest;
    const own = { name, start, ready, readyPort, readyOutput, timeout, poolSize, entrypoint };
    return new Template(connection, await create(connection, ALL, machine, own));
  }

  /** This team's own copy of a template that another has shared. */
  static async claim(
    code: string,
    options: Fields<api.Claim, "code"> & ServerOptions = {},
  ): Promise<Template> {
    const [connection, rest] = connect(options);
    const request = asBody(rest, { code });
    return new Template(connection, await connection.call("POST", `${ALL}/claim`, request));
  }

  /** NAME:VERSION, or NAME for the latest. */
  static async get(idOrName: string, options: ServerOptions = {}): Promise<Template> {
    return getOne(Template, ALL, idOrName, options);
  }

  /** Every version, the oldest first. */
  static async list(options: ServerOptions = {}): Promise<Template[]> {
    return getAll(Template, ALL, options);
  }

  async setPoolSize(poolSize: number, options: CallOptions = {}): Promise<void> {
    take(this, await this.connection.call("PATCH", this.route, asBody(options, { poolSize })));
  }

  /** A code by which any team can claim its memory and files. An earlier one stops working. */
  async share(options: CallOptions = {}): Promise<string> {
    return (await this.connection.call<api.Share>("POST", `${this.route}/share`, bare(options)))
      .code;
  }

  async unshare(options: CallOptions = {}): Promise<void> {
    await this.connection.call("DELETE", `${this.route}/share`, bare(options));
  }

  /** This version. Sandboxes from it are not harmed. Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, TemplateNotFoundError, bare(options));
  }
}
