/** Commands in a sandbox. */

import type { Running } from "./commands.js";
import { InvalidArgumentError, WaitTimeoutError } from "./generated/errors.js";
import type { ProcessInfo } from "./generated/schemas.js";
import { take } from "./resource.js";
import { type Chunk, Collector, type Result } from "./results.js";
import { type AttachOptions, attach, type Terminal } from "./terminal.js";
import { type Data, toBytes } from "./transport/bytes.js";
import { asBody, bare, type CallOptions, checked } from "./transport/options.js";
import { deadlineIn, now } from "./transport/waiting.js";

const SIGNALS = {
  SIGHUP: 1,
  SIGINT: 2,
  SIGQUIT: 3,
  SIGKILL: 9,
  SIGUSR1: 10,
  SIGUSR2: 12,
  SIGTERM: 15,
  SIGCONT: 18,
  SIGSTOP: 19,
};

export interface OutputOptions extends CallOptions {
  offset?: number | undefined;
  /** False gives only what there is now. */
  follow?: boolean | undefined;
}

export interface WaitOptions extends CallOptions {
  /** In seconds. Then it throws WaitTimeoutError, and the command goes on. */
  timeout?: number | undefined;
  check?: boolean | undefined;
}

export interface Process extends Readonly<Omit<ProcessInfo, "signal">> {}

/** A command, running or ended. Its fields are as of the last call that learnt them. */
export class Process {
  readonly #running: Running;
  #writing: Promise<unknown> = Promise.resolve();

  constructor(running: Running) {
    this.#running = running;
    take(this, running.info);
  }

  /** Until the command ends. A broken connection loses and repeats nothing. */
  async *output(options: OutputOptions = {}): AsyncGenerator<Chunk, void> {
    const { offset = 0, follow = true, ...rest } = checked(options);
    const decoder = () => new TextDecoder("utf-8", { ignoreBOM: true });
    const decoders = { stdout: decoder(), stderr: decoder() };
    for await (const chunk of this.#running.chunks({ offset, follow, ...bare(rest) })) {
      yield { ...chunk, text: decoders[chunk.stream].decode(chunk.data, { stream: true }) };
    }
    take(this, this.#running.info);
  }

  /** The command's end, with its output. */
  async wait(options: WaitOptions = {}): Promise<Result> {
    const { timeout, check, ...rest } = checked(options);
    const [{ signal }, running, collector] = [bare(rest), this.#running, new Collector()];
    const deadline = deadlineIn(timeout ?? Infinity);
    while (timeout !== undefined && running.info.state === "running") {
      const query = { wait: Math.min(Math.max(deadline - now(), 0), 30) };
      running.info = await running.connection.call("GET", running.path, { query, signal });
      take(this, running.info);
      if (this.state === "running" && now() >= deadline) {
        throw new WaitTimeoutError(`${JSON.stringify(this.cmd)} has not ended after ${timeout} s`);
      }
    }
    await running.collect(collector, true, signal);
    take(this, running.info);
    return collector.result(running.info, check);
  }

  /** View its terminal, beside any other viewers. */
  async attach(options: AttachOptions = {}): Promise<Terminal> {
    return attach(this.#running.connection, this.#running.path, options);
  }

  /** Resolves when the command's pipe or terminal has taken the data. Writes keep their order. */
  async write(data: Data, options: CallOptions = {}): Promise<void> {
    const [bytes, { signal }] = [toBytes(data), bare(options)];
    await this.#inTurn(() => this.#running.write(bytes, signal));
  }

  /** On a terminal this types Ctrl-D. */
  async closeStdin(options: CallOptions = {}): Promise<void> {
    const { signal } = bare(options);
    await this.#inTurn(() => this.#running.closeStdin(signal));
  }

  async resize(rows: number, cols: number, options: CallOptions = {}): Promise<void> {
    const { connection, path } = this.#running;
    await connection.call("POST", `${path}/resize`, asBody(options, { rows, cols }));
  }

  /** Send a Linux signal to the command's process group. */
  async signal(which: number | keyof typeof SIGNALS, options: CallOptions = {}): Promise<void> {
    const { connection, path } = this.#running;
    if (typeof which === "string" && !Object.hasOwn(SIGNALS, which)) {
      throw new InvalidArgumentError(
        `${which} is not a signal's name`,
        "Give its number on Linux.",
      );
    }
    const body = { signal: typeof which === "string" ? SIGNALS[which] : which };
    await connection.call("POST", `${path}/signal`, { ...bare(options), body, repeatable: false });
  }

  /** Kill all that descends from the command, daemons too, even after it has ended. */
  async kill(options: CallOptions = {}): Promise<void> {
    await this.#running.connection.call("POST", `${this.#running.path}/kill`, bare(options));
  }

  #inTurn(step: () => Promise<void>): Promise<void> {
    const done = this.#writing.then(step);
    this.#writing = done.catch(() => {});
    return done;
  }
}
