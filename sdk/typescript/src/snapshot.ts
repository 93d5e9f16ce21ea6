/** Snapshots. */

import { SnapshotNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { upload } from "./providing.js";
import { getOne, Part, take } from "./resource.js";
import { type Connection, connect } from "./transport/connection.js";
import {
  asBody,
  asQuery,
  bare,
  type CallOptions,
  type Fields,
  type ServerOptions,
} from "./transport/options.js";
import { local } from "./transport/platform.js";

const ALL = "/v1/snapshots";

export interface Snapshot extends Readonly<api.SnapshotInfo> {}

/** A saved sandbox. Give it, its id or its name to create(), diff() or rewind(). */
export class Snapshot extends Part {
  constructor(connection: Connection, info: api.SnapshotInfo) {
    super(connection, `${ALL}/${info.id}`);
    take(this, info);
  }

  static async get(idOrName: string, options: ServerOptions = {}): Promise<Snapshot> {
    return getOne(Snapshot, ALL, idOrName, options);
  }

  /** The oldest first: all, or those of a `sandbox` that is given by id or name. */
  static async list(
    options: Fields<{ sandbox: string }> & ServerOptions = {},
  ): Promise<Snapshot[]> {
    const [connection, rest] = connect(options);
    const found = await connection.items<api.SnapshotInfo>(ALL, asQuery(rest));
    return found.map((info) => new Snapshot(connection, info));
  }

  /** Import a file that export() wrote. `memory: false` takes its files alone. */
  static async load(
    path: string | URL,
    options: Fields<api.SnapshotImport, "upload"> & Fields<{ region: string }> & ServerOptions = {},
  ): Promise<Snapshot> {
    const [connection, { region, ...rest }] = connect(options);
    const pieces = await (await local("load()")).fileAt(path);
    const id = await upload(connection, pieces, rest.signal, region);
    const request = { ...asBody(rest, { upload: id }), query: { region } };
    return new Snapshot(connection, await connection.call("POST", `${ALL}/import`, request));
  }

  /** Write it and its image to one file, which appears whole or not at all. */
  async export(
    path: string | URL,
    options: Fields<{ memory: boolean }> & CallOptions = {},
  ): Promise<void> {
    const { save } = await local("export()");
    await save(path, this.connection.pieces(`${this.route}/export`, asQuery(options)));
  }

  /** Sandboxes that were created from it are not harmed. Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, SnapshotNotFoundError, bare(options));
  }
}
