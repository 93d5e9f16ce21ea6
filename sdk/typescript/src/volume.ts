/** Volumes. */

import { VolumeNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { Changing, getAll, getOne, take } from "./resource.js";
import { type Connection, connect } from "./transport/connection.js";
import {
  asBody,
  bare,
  type CallOptions,
  type Fields,
  type ServerOptions,
} from "./transport/options.js";

const ALL = "/v1/volumes";

export interface Volume extends Readonly<api.VolumeInfo> {}

/** Files that outlive sandboxes. Give it, its id or its name to create(), in `volumes`. */
export class Volume extends Changing {
  constructor(connection: Connection, info: api.VolumeInfo) {
    super(connection, `${ALL}/${info.id}`);
    take(this, info);
  }

  /** `sizeMib` is a ceiling: it takes only the room that its files do. */
  static async create(
    name: string,
    options: Fields<api.VolumeOptions, "name"> & ServerOptions = {},
  ): Promise<Volume> {
    const [connection, rest] = connect(options);
    return new Volume(connection, await connection.call("POST", ALL, asBody(rest, { name })));
  }

  static async get(idOrName: string, options: ServerOptions = {}): Promise<Volume> {
    return getOne(Volume, ALL, idOrName, options);
  }

  static async list(options: ServerOptions = {}): Promise<Volume[]> {
    return getAll(Volume, ALL, options);
  }

  /** Throws InUseError while a sandbox has it. */
  async resize(sizeMib: number, options: CallOptions = {}): Promise<void> {
    take(this, await this.connection.call("PATCH", this.route, asBody(options, { sizeMib })));
  }

  /** Throws InUseError while a sandbox has it. Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, VolumeNotFoundError, bare(options));
  }
}
