/** Events. */

import type { Event } from "./generated/schemas.js";
import { connect } from "./transport/connection.js";
import { asQuery, type ServerOptions } from "./transport/options.js";
import { Patience, sleep } from "./transport/waiting.js";

export interface EventOptions extends ServerOptions {
  /** An id or a name. */
  sandbox?: string | undefined;
  /** An event's id. */
  after?: number | undefined;
}

type Line = { type: "ready"; after: number } | ({ type: "event" } & Event);

/** Every change of state of the team's sandboxes, or of one. */
export class Events {
  private constructor() {}

  /** The oldest first. */
  static async list(options: EventOptions = {}): Promise<Event[]> {
    const [connection, rest] = connect(options);
    return connection.items("/v1/events", asQuery(rest));
  }

  /** Without end, from its first read or `after`. A broken connection loses and repeats nothing. */
  static async *follow(options: EventOptions = {}): AsyncGenerator<Event, void> {
    const [connection, { after: first, ...rest }] = connect(options);
    for (let after = first, patience: Patience | undefined; ;) {
      const lines = connection.events<Line>("GET", "/v1/events/stream", asQuery(rest, { after }));
      try {
        for await (const line of lines) {
          patience = new Patience();
          if (line.type === "ready") after = line.after;
          if (line.type !== "event") continue;
          const { type: _, ...event } = line;
          after = event.id;
          yield event;
        }
        await sleep(0.1, rest.signal);
      } catch (error) {
        if (!patience) throw error;
        await patience.bear(error, rest.signal);
      }
    }
  }
}
