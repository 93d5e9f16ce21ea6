/** Teams. Managing them takes the operator. */

import { TeamNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import type { Policy } from "./network.js";
import { getAll, getOne, Part, take } from "./resource.js";
import { type Connection, connect } from "./transport/connection.js";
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
    return getOne(Team, ALL, idOrName, options);
  }

  static async list(options: ServerOptions = {}): Promise<Team[]> {
    return getAll(Team, ALL, options);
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
