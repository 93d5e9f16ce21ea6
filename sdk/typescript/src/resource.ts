import { connect, type Connection } from "./transport/connection.js";
import { segment } from "./transport/messages.js";
import { bare, type CallOptions, type ServerOptions } from "./transport/options.js";

/** Something under one path of the API. */
export abstract class Part {
  readonly #connection: Connection;
  readonly #path: string;

  constructor(connection: Connection, path: string) {
    this.#connection = connection;
    this.#path = path;
  }

  protected get connection(): Connection {
    return this.#connection;
  }

  protected get route(): string {
    return this.#path;
  }
}

/** A part whose fields can change on the server. */
export abstract class Changing extends Part {
  async refresh(options: CallOptions = {}): Promise<void> {
    take(this, await this.connection.call("GET", this.route, bare(options)));
  }
}

/** Makes the server's fields an object's own. None can hide a method, even from a newer server. */
export function take(target: object, info: object): void {
  const methods: object = Object.getPrototypeOf(target);
  for (const [name, value] of Object.entries(info)) {
    if (!(name in methods)) Object.assign(target, { [name]: value });
  }
}

/** An id or a name, or the object that has the id. */
export function idOf(given: string | { id: string }): string;
export function idOf(given: string | { id: string } | undefined): string | undefined;
export function idOf(given: string | { id: string } | undefined): string | undefined {
  return typeof given === "object" && given?.id ? given.id : (given as string | undefined);
}

export function listOf<T extends string>(given: T | readonly T[] | undefined) {
  return typeof given === "string" ? [given] : given;
}

type Kind<Info, T> = new (connection: Connection, info: Info) => T;

/** The one of that id or name, among those under the path `all`. */
export async function getOne<Info, T>(
  kind: Kind<Info, T>,
  all: string,
  reference: string,
  options: ServerOptions,
): Promise<T> {
  const [connection, rest] = connect(options);
  const path = `${all}/${segment(reference)}`;
  return new kind(connection, await connection.call<Info>("GET", path, bare(rest)));
}

export async function getAll<Info, T>(
  kind: Kind<Info, T>,
  all: string,
  options: ServerOptions,
): Promise<T[]> {
  const [connection, rest] = connect(options);
  const found = await connection.items<Info>(all, bare(rest));
  return found.map((info) => new kind(connection, info));
}
