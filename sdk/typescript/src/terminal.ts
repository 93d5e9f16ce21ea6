/** A view of a command's terminal. */

import { ServerUnavailableError, WrongStateError } from "./generated/errors.js";
import type { ProcessInfo } from "./generated/schemas.js";
import { type Data, toBytes } from "./transport/bytes.js";
import type { Connection } from "./transport/connection.js";
import { decode, encode, errorIn, type Problem } from "./transport/messages.js";
import { bare, type CallOptions, checked } from "./transport/options.js";
import type { Message } from "./transport/platform.js";
import { Socket } from "./transport/socket.js";
import { Patience, unlessAborted } from "./transport/waiting.js";

export interface AttachOptions extends CallOptions {
  /** How many of its last bytes to begin with: 256 KiB by default. */
  scrollback?: number | undefined;
  offset?: number | undefined;
  readOnly?: boolean | undefined;
}

export interface ReadOptions extends CallOptions {
  /** In seconds. Then it throws WaitTimeoutError, and has taken nothing. */
  timeout?: number | undefined;
}

type Notice =
  | { type: "start"; offset: number }
  | { type: "cut"; offset: number; size: number }
  | { type: "exit"; process: ProcessInfo }
  | ({ type: "error" } & Problem);

type Open = (offset: number | undefined, signal?: AbortSignal) => Promise<[Socket, number]>;

export async function attach(connection: Connection, processPath: string, options: AttachOptions) {
  const { scrollback, offset, readOnly = false, ...rest } = checked(options);
  const open: Open = async (offset, signal) => {
    const query = { offset, scrollback, readOnly };
    const socket = await Socket.open(connection, `${processPath}/terminal`, { query, signal });
    try {
      const first = decode<Notice>((await socket.receive(undefined, signal)) as string);
      if (first.type === "error") throw errorIn(first);
      return [socket, (first as { offset: number }).offset];
    } catch (error) {
      await socket.close();
      throw error;
    }
  };
  const first = await open(offset, bare(rest).signal);
  return new Terminal(processPath.split("/").at(-1)!, readOnly, open, first);
}

/** Closing it leaves the command running. After a dropped link it goes on from its `offset`. */
export class Terminal implements AsyncDisposable, AsyncIterable<Uint8Array> {
  offset: number;
  exitCode: number | null = null;
  readonly #isReadOnly: boolean;
  readonly #open: Open;
  readonly #closing = new AbortController();
  #socket: Socket;
  #replacing: Promise<void> | undefined;

  constructor(
    readonly processId: string,
    isReadOnly: boolean,
    open: Open,
    [socket, offset]: [Socket, number],
  ) {
    this.#isReadOnly = isReadOnly;
    this.#open = open;
    this.#socket = socket;
    this.offset = offset;
  }

  /** The next piece of output. At the end it is null, and `exitCode` is set. */
  async read(options: ReadOptions = {}): Promise<Uint8Array | null> {
    const { timeout, ...rest } = checked(options);
    const { signal } = bare(rest);
    while (this.exitCode === null && !this.#closing.signal.aborted) {
      const socket = this.#socket;
      const message = await socket.receive(timeout, signal).catch((error: unknown) => {
        return unlessAborted(this.#replace(socket, error), signal);
      });
      // A writer may be replacing it meanwhile, and then this will come again.
      const data = message && socket === this.#socket && !this.#replacing && this.#take(message);
      if (data) return data;
    }
    return null;
  }

  /** Type it. What is on its way when the link drops may be lost. */
  async write(data: Data): Promise<void> {
    await this.#send(toBytes(data));
  }

  /** For all of its viewers. */
  async resize(rows: number, cols: number): Promise<void> {
    await this.#send(new TextDecoder().decode(encode({ type: "resize", rows, cols })));
  }

  async close(): Promise<void> {
    this.#closing.abort();
    await this.#socket.close();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Uint8Array, void> {
    for (let data; (data = await this.read());) yield data;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  #take(message: Message): Uint8Array | undefined {
    if (typeof message !== "string") {
      this.offset += message.length;
      return message;
    }
    const notice = decode<Notice>(message);
    if (notice.type === "error") throw errorIn(notice);
    if (notice.type === "cut") this.offset = notice.offset + notice.size;
    if (notice.type === "exit") this.exitCode = notice.process.exitCode;
  }

  async #send(message: Message): Promise<void> {
    if (this.#isReadOnly || this.#closing.signal.aborted || this.exitCode !== null) {
      const state = this.#isReadOnly ? "read-only" : "closed";
      throw new WrongStateError(`the terminal is ${state}`, "Attach to one that runs.");
    }
    const socket = this.#socket;
    await socket.send(message).catch(async (error: unknown) => {
      await this.#replace(socket, error);
      await this.#socket.send(message);
    });
  }

  async #replace(broken: Socket, error: unknown): Promise<undefined> {
    if (!(error instanceof ServerUnavailableError)) throw error;
    if (this.#socket !== broken) return;
    await (this.#replacing ??= this.#reopen().finally(() => (this.#replacing = undefined)));
  }

  async #reopen(): Promise<void> {
    const { signal } = this.#closing;
    for (const patience = new Patience(); !signal.aborted;) {
      try {
        [this.#socket, this.offset] = await this.#open(this.offset, signal);
        return signal.aborted ? this.#socket.close() : undefined;
      } catch (error) {
        if (!signal.aborted) await patience.bear(error);
      }
    }
  }
}
