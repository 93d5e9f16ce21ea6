/** A fleet's hosts and replicas. Seeing and managing them takes the operator. */

import { CapacityError, HostNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { Changing, getAll, getOne, take } from "./resource.js";
import type { Connection } from "./transport/connection.js";
import { bare, type CallOptions, type ServerOptions } from "./transport/options.js";
import { sleep } from "./transport/waiting.js";

const ALL = "/v1/hosts";

export interface Host extends Readonly<api.HostInfo> {}

export class Host extends Changing {
  constructor(connection: Connection, info: api.HostInfo) {
    super(connection, `${ALL}/${info.id}`);
    take(this, info);
  }

  static async get(idOrName: string, options: ServerOptions = {}): Promise<Host> {
    return getOne(Host, ALL, idOrName, options);
  }

  /** A server that is alone has none. */
  static async list(options: ServerOptions = {}): Promise<Host[]> {
    return getAll(Host, ALL, options);
  }

  /** It moves its sandboxes. The wait throws CapacityError if one can't be moved now. */
  async drain({ wait = true, ...options }: { wait?: boolean } & CallOptions = {}): Promise<void> {
    take(this, await this.connection.call("PUT", `${this.route}/drain`, bare(options)));
    while (wait && this.sandboxes && this.state !== "ready") {
      if (this.stuck) throw new CapacityError(`the drain is stuck at ${this.stuck}`);
      await sleep(0.2, options.signal);
      await this.refresh(options);
    }
  }

  async undrain(options: CallOptions = {}): Promise<void> {
    take(this, await this.connection.call("DELETE", `${this.route}/drain`, bare(options)));
  }

  /** Takes one that is lost off the list. Forgetting twice is no error. */
  async forget(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, HostNotFoundError, bare(options));
  }
}
