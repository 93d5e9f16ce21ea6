/** Teams. Managing them takes the operator. */

import { TeamNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import type { Policy } from "./network.js";
import { Part, take } from "./resource.js";
import { type Connection, connect } from "./transport/connection.js";
import { segment } from "./transport/messages.js";
import {
  asBody,
  bare,
  type CallOptions,
  type Fields,
  type ServerOptions,
} from "./transport/options.js";

const ALL = "/v1/teams";

export interface TeamOptions extends Fields<api.TeamChanges, "network">, CallOptions {
  /** The ceiling on its sandboxes' policies. False removes it. */
  network?: Policy | false | undefined;
}

export interface Team extends Readonly<api.TeamInfo> {}

/** Everything belongs to one team. */
export class Team extends Part {
  constructor(connection: Connection, info: api.TeamInfo) {
    super(connection, `${ALL}/${info.id}`);
    take(this, info);
  }

  static async create(name: string, options: TeamOptions & ServerOptions = {}): Promise<Team> {
    const [connection, rest] = connect(options);
    return new Team(connection, await connection.call("POST", ALL, asBody(rest, { name })));
  }

  static async get(idOrName: string, options: ServerOptions = {}): Promise<Team> {
    const [connection, rest] = connect(options);
    const path = `${ALL}/${segment(idOrName)}`;
    return new Team(connection, await connection.call("GET", path, bare(rest)));
  }

  static async list(options: ServerOptions = {}): Promise<Team[]> {
    const [connection, rest] = connect(options);
    const found = await connection.items<api.TeamInfo>(ALL, bare(rest));
    return found.map((info) => new Team(connection, info));
  }

  /** What is left out stays. A setting of null removes that. */
  async update(options: TeamOptions): Promise<void> {
    take(this, await this.connection.call("PATCH", this.route, asBody(options)));
  }

  /** Throws InUseError while it has anything but keys. Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, TeamNotFoundError, bare(options));
  }
}
