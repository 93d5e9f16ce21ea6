/** Coding agents, driven from outside their sandbox. */

import { type AgentEvent, type TurnResult, turnsIn } from "./agent-events.js";
import { AgentNotFoundError, NotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import type { OutputOptions } from "./process.js";
import { Changing, idOf, Part, take } from "./resource.js";
import { gathered } from "./transport/bytes.js";
import { type Connection, connect } from "./transport/connection.js";
import { segment } from "./transport/messages.js";
import {
  asBody,
  bare,
  type CallOptions,
  checked,
  type Fields,
  type ServerOptions,
} from "./transport/options.js";
import { now, PATIENCE, Patience } from "./transport/waiting.js";

const DEFINITIONS = "/v1/agents";

export type AgentDefinition = Required<api.DefinitionInfo>;

export interface AgentOptions extends Fields<api.AgentOptions, "agent">, CallOptions {}

export interface RegisterOptions extends Fields<api.Definition, "command" | "keys">, ServerOptions {
  /** It needs one of these secrets. Each has its usual hosts, or those and its header. */
  keys?: Record<string, string[] | api.Key> | undefined;
}

/** After a broken connection it goes on from its offset: nothing is lost or repeated. */
async function* eventsOf(
  connection: Connection,
  path: string,
  options: OutputOptions,
  turn?: string,
): AsyncGenerator<AgentEvent, void> {
  let { offset = 0, follow = true, ...rest } = checked(options);
  for (const [{ signal }, patience] = [bare(rest), new Patience()]; ;) {
    const [request, began] = [{ query: { offset, follow, turn }, signal }, now()];
    try {
      for await (const event of connection.events<AgentEvent>("GET", `${path}/events`, request)) {
        patience.renew();
        offset = event.offset;
        yield event;
      }
      return;
    } catch (error) {
      // An idle agent says nothing, so a stream that has lasted counts as an answer.
      if (now() > began + 2 * PATIENCE) patience.renew();
      await patience.bear(error, signal);
    }
  }
}

/** A prompt, and the work that it began. That goes on whether or not anyone reads it. */
export class Turn extends Part {
  readonly id: string;
  readonly #offset: number;

  constructor(connection: Connection, agentPath: string, { id, offset }: api.TurnInfo) {
    super(connection, agentPath);
    this.id = id;
    this.#offset = offset;
  }

  /** From its beginning, or from `offset`, to its end. */
  async *events(options: Omit<OutputOptions, "follow"> = {}): AsyncGenerator<AgentEvent, void> {
    const { offset = this.#offset, ...rest } = checked(options);
    yield* eventsOf(this.connection, this.route, { ...bare(rest), offset }, this.id);
  }

  async wait(options: CallOptions = {}): Promise<TurnResult> {
    const [turn] = turnsIn(await gathered(this.events(bare(options))));
    if (turn) return turn;
    throw new NotFoundError(`the agent keeps nothing of the turn ${this.id}`, "Prompt it again.");
  }
}

export interface Agent extends Readonly<api.AgentInfo> {}

/** From Sandbox.agent(). Its fields are as of when it was last fetched or refreshed. */
export class Agent extends Changing {
  readonly sandboxId: string;

  constructor(connection: Connection, sandboxPath: string, info: api.AgentInfo) {
    super(connection, `${sandboxPath}/agents/${segment(info.name)}`);
    this.sandboxId = sandboxPath.split("/").at(-1)!;
    take(this, info);
  }

  /** `command` speaks the Agent Client Protocol, and `terminal` is its interface for people. */
  static async register(
    name: string,
    command: readonly string[],
    options: RegisterOptions = {},
  ): Promise<AgentDefinition> {
    const [connection, rest] = connect(options);
    return connection.call("PUT", `${DEFINITIONS}/${segment(name)}`, asBody(rest, { command }));
  }

  static async unregister(name: string, options: ServerOptions = {}): Promise<void> {
    const [connection, rest] = connect(options);
    await connection.call("DELETE", `${DEFINITIONS}/${segment(name)}`, bare(rest));
  }

  static async definition(name: string, options: ServerOptions = {}): Promise<AgentDefinition> {
    const [connection, rest] = connect(options);
    return connection.call("GET", `${DEFINITIONS}/${segment(name)}`, bare(rest));
  }

  /** The built-in agents, and the team's own. */
  static async definitions(options: ServerOptions = {}): Promise<AgentDefinition[]> {
    const [connection, rest] = connect(options);
    return connection.items(DEFINITIONS, bare(rest));
  }

  /** Resolves at once. It waits behind earlier turns. An agent that has ended is restarted. */
  async prompt(text: string, options: CallOptions = {}): Promise<Turn> {
    return this.#say("prompt", text, options);
  }

  /** Add to the turn that runs, and get the rest of that. If none runs, it begins one. */
  async steer(text: string, options: CallOptions = {}): Promise<Turn> {
    return this.#say("steer", text, options);
  }

  /** Ask it to end the turn that runs, and drop those that wait. */
  async cancel(options: CallOptions = {}): Promise<void> {
    await this.connection.call("POST", `${this.route}/cancel`, bare(options));
  }

  /** True allows it once, and false denies it once. A string is one of its options' ids. */
  async answer(
    request: string | { id: string },
    wish: boolean | string,
    options: CallOptions = {},
  ): Promise<void> {
    const option = wish === true ? "allow" : wish === false ? "deny" : wish;
    const path = `${this.route}/requests/${segment(idOf(request))}`;
    await this.connection.call("POST", path, asBody(options, { option }));
  }

  /** Those after `offset`, until the agent ends. */
  events(options: OutputOptions = {}): AsyncGenerator<AgentEvent, void> {
    return eventsOf(this.connection, this.route, options);
  }

  turn(id: string): Turn {
    return new Turn(this.connection, this.route, { id, offset: 0 });
  }

  /** Its turns so far, the oldest first. */
  async history(options: CallOptions = {}): Promise<TurnResult[]> {
    return turnsIn(await gathered(this.events({ ...bare(options), follow: false })));
  }

  /** Kill it, with all that it started. The new one takes up its session, if it can. */
  async restart(options: CallOptions = {}): Promise<void> {
    take(this, await this.connection.call("POST", `${this.route}/restart`, bare(options)));
  }

  /** Kill it, with all that it started, and forget its events. Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, AgentNotFoundError, bare(options));
  }

  async #say(how: string, text: string, options: CallOptions): Promise<Turn> {
    const [path, request] = [`${this.route}/${how}`, asBody(options, { text })];
    return new Turn(this.connection, this.route, await this.connection.call("POST", path, request));
  }
}
