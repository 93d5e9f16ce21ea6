/** The webhooks that events are sent to. */

import { WebhookNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { getAll, getOne, Part, take } from "./resource.js";
import { type Connection, connect } from "./transport/connection.js";
import {
  asBody,
  bare,
  type CallOptions,
  type Fields,
  type ServerOptions,
} from "./transport/options.js";

const ALL = "/v1/webhooks";

export interface Webhook extends Readonly<api.WebhookInfo & { secret?: string }> {}

/** A URL that is sent events. Only the one that create() gives has its `secret`. */
export class Webhook extends Part {
  constructor(connection: Connection, info: api.WebhookInfo) {
    super(connection, `${ALL}/${info.id}`);
    take(this, info);
  }

  /** It is sent the events from now on: all, or those of these `states`. */
  static async create(
    url: string,
    options: Fields<api.WebhookOptions, "url"> & ServerOptions = {},
  ): Promise<Webhook> {
    const [connection, rest] = connect(options);
    return new Webhook(connection, await connection.call("POST", ALL, asBody(rest, { url })));
  }

  static async get(id: string, options: ServerOptions = {}): Promise<Webhook> {
    return getOne(Webhook, ALL, id, options);
  }

  static async list(options: ServerOptions = {}): Promise<Webhook[]> {
    return getAll(Webhook, ALL, options);
  }

  /** Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, WebhookNotFoundError, bare(options));
  }
}
