/** Interpreters in a sandbox that keep their state. */

import { type CodeOptions, runCode } from "./code.js";
import type { Execution } from "./executions.js";
import { ContextNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { Changing, Part, take } from "./resource.js";
import type { Connection } from "./transport/connection.js";
import { segment } from "./transport/messages.js";
import { asBody, bare, type CallOptions, type Fields } from "./transport/options.js";

export interface ContextOptions extends Fields<api.ContextOptions>, CallOptions {}

export interface Context extends Readonly<api.ContextInfo> {}

/** One interpreter. With `await using`, it is deleted on the way out. */
export class Context extends Changing implements AsyncDisposable {
  readonly #sandboxPath: string;

  constructor(connection: Connection, sandboxPath: string, info: api.ContextInfo) {
    super(connection, `${sandboxPath}/contexts/${segment(info.name)}`);
    this.#sandboxPath = sandboxPath;
    take(this, info);
  }

  /** As Sandbox.runCode(). */
  async run(code: string, options: CodeOptions = {}): Promise<Execution> {
    const own = { code, context: this.name, language: this.language };
    return runCode(this.connection, this.#sandboxPath, options, own);
  }

  /** Stop the code that runs, and any that waits its turn. Variables stay. */
  async interrupt(options: CallOptions = {}): Promise<void> {
    const request = { ...bare(options), repeatable: false };
    await this.connection.call("POST", `${this.route}/interrupt`, request);
  }

  /** Kill it, with all that it started, and begin again as it was created. */
  async restart(options: CallOptions = {}): Promise<void> {
    take(this, await this.connection.call("POST", `${this.route}/restart`, bare(options)));
  }

  /** Kill it, with all that it started. Deleting twice is no error. */
  async delete(options: CallOptions = {}): Promise<void> {
    await this.connection.delete(this.route, ContextNotFoundError, bare(options));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.delete();
  }
}

export class Contexts extends Part {
  /** Resolves when it is ready. One that has the name and the same options is left as it is. */
  async create(options: ContextOptions = {}): Promise<Context> {
    return this.#of(await this.connection.call("POST", `${this.route}/contexts`, asBody(options)));
  }

  async get(name: string, options: CallOptions = {}): Promise<Context> {
    const path = `${this.route}/contexts/${segment(name)}`;
    return this.#of(await this.connection.call("GET", path, bare(options)));
  }

  async list(options: CallOptions = {}): Promise<Context[]> {
    const path = `${this.route}/contexts`;
    const found = await this.connection.items<api.ContextInfo>(path, bare(options));
    return found.map((info) => this.#of(info));
  }

  #of(info: api.ContextInfo): Context {
    return new Context(this.connection, this.route, info);
  }
}
