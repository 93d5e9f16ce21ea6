/** Starts commands, and reads their output. */

import { ServerUnavailableError, WrongStateError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { type Chunk, Collector, type Result, type Stream } from "./results.js";
import { type Data, sliced, toBytes } from "./transport/bytes.js";
import { type Connection, newKey } from "./transport/connection.js";
import { asBody, type CallOptions, checked, type Fields } from "./transport/options.js";
import { platform } from "./transport/platform.js";
import { Patience } from "./transport/waiting.js";

const INPUT_PIECE = 4 << 20;

/** A string is a line for bash. An array is an argv, which no shell sees. */
export type Command = string | readonly string[];

export interface CommandOptions
  extends Fields<api.CommandOptions, "cmd" | "stdin" | "pty">, CallOptions {}

export interface RunOptions extends CommandOptions {
  stdin?: Data | undefined;
  /** Any exit code but 0 throws CommandFailedError. */
  check?: boolean | undefined;
}

export interface StartOptions extends CommandOptions, Fields<api.TerminalSize> {
  /** True keeps it open for write(). */
  stdin?: Data | boolean | undefined;
  pty?: boolean | undefined;
}

type Line =
  | { type: "start" | "exit"; process: api.ProcessInfo }
  | { type: "output"; stream: Stream; offset: number; data: string }
  | { type: "cut"; offset: number; size: number };

/** One command on the server. It has no `info` until it has started. */
export class Running {
  info!: api.ProcessInfo;

  constructor(
    readonly connection: Connection,
    readonly sandboxPath: string,
  ) {}

  get path(): string {
    return `${this.sandboxPath}/processes/${this.info.id}`;
  }

  /** After a broken connection it goes on from its offset: nothing is lost or repeated. */
  async *chunks(
    { offset, follow, signal }: { offset: number; follow: boolean } & CallOptions,
    body?: object,
  ): AsyncGenerator<Omit<Chunk, "text">, void> {
    const [key, patience] = [newKey(), new Patience()];
    while (true) {
      const query = { offset, follow };
      const lines = this.info
        ? this.connection.events<Line>("GET", `${this.path}/output`, { query, signal })
        : this.connection.events<Line>("POST", `${this.sandboxPath}/run`, { body, key, signal });
      try {
        for await (const line of lines) {
          patience.renew();
          if (line.type === "start" || line.type === "exit") {
            this.info = line.process;
            follow &&= line.type !== "exit";
          } else if (line.type === "cut") {
            offset = line.offset + line.size;
            yield { stream: "stdout", data: new Uint8Array(), offset, skipped: line.size };
          } else if (line.type === "output") {
            const data = platform.fromBase64(line.data);
            offset = line.offset + data.length;
            yield { stream: line.stream, data, offset: line.offset, skipped: 0 };
          }
        }
        if (!follow) return;
        throw new ServerUnavailableError("the output ended before the command did");
      } catch (error) {
        if (!this.info) throw error;
        await patience.bear(error, signal);
      }
    }
  }

  async collect(into: Collector, follow: boolean, signal?: AbortSignal, body?: object) {
    for await (const chunk of this.chunks({ offset: into.offset, follow, signal }, body)) {
      into.add(chunk);
    }
  }

  async start(body: object, signal?: AbortSignal): Promise<void> {
    const path = `${this.sandboxPath}/processes`;
    this.info = await this.connection.call("POST", path, { body, signal });
  }

  async write(data: Uint8Array, signal?: AbortSignal, afterEach?: () => unknown): Promise<void> {
    for (const content of sliced(data, INPUT_PIECE)) {
      await this.connection.call("POST", `${this.path}/stdin`, { content, signal });
      await afterEach?.();
    }
  }

  async closeStdin(signal?: AbortSignal): Promise<void> {
    await this.connection.call("POST", `${this.path}/stdin`, { query: { close: true }, signal });
  }

  /** For input that is too large to go in the request. A command need not read it. */
  async feed(body: object, input: Uint8Array, signal?: AbortSignal, afterEach?: () => unknown) {
    await this.start({ ...body, stdin: true }, signal);
    try {
      await this.write(input, signal, afterEach);
      await this.closeStdin(signal);
    } catch (error) {
      if (!(error instanceof WrongStateError)) throw error;
    }
  }
}

export async function start(running: Running, cmd: Command, options: StartOptions): Promise<void> {
  const { stdin, pty, rows, cols, ...rest } = checked(options);
  const { body, signal } = asBody(rest, {
    cmd,
    ...(pty ? { pty: { rows, cols } } : { rows, cols }),
  });
  if (stdin === undefined || typeof stdin === "boolean") {
    return running.start({ ...body, stdin }, signal);
  }
  const input = toBytes(stdin);
  if (input.length > INPUT_PIECE) return running.feed(body, input, signal);
  return running.start({ ...body, stdin: platform.toBase64(input) }, signal);
}

export async function run(running: Running, cmd: Command, options: RunOptions): Promise<Result> {
  const { stdin, check, ...rest } = checked(options);
  const { body, signal } = asBody(rest, { cmd });
  const [collector, input] = [new Collector(), stdin === undefined ? stdin : toBytes(stdin)];
  if (input && input.length > INPUT_PIECE) {
    // Output is taken as input is given, because the server keeps only so much.
    await running.feed(body, input, signal, () => running.collect(collector, false, signal));
    await running.collect(collector, true, signal);
  } else {
    const whole = { ...body, stdin: input && platform.toBase64(input) };
    await running.collect(collector, true, signal, whole);
  }
  return collector.result(running.info, check);
}
