/** A TCP connection into a sandbox, by way of the API. */

import type { ReadOptions } from "./terminal.js";
import { type Data, toBytes } from "./transport/bytes.js";
import { bare, checked } from "./transport/options.js";
import type { Socket } from "./transport/socket.js";

/** One caller may read while another writes. A break is a ServerUnavailableError. */
export class Tunnel implements AsyncDisposable, AsyncIterable<Uint8Array> {
  readonly #socket: Socket;
  #hasEnded = false;
  #wroteAll = false;

  constructor(socket: Socket) {
    this.#socket = socket;
  }

  /** The next piece, or null at the end. */
  async read(options: ReadOptions = {}): Promise<Uint8Array | null> {
    const { timeout, ...rest } = checked(options);
    const data = this.#hasEnded ? "" : await this.#socket.receive(timeout, bare(rest).signal);
    this.#hasEnded = !data.length;
    return this.#hasEnded ? null : toBytes(data);
  }

  async write(data: Data): Promise<void> {
    const bytes = toBytes(data);
    if (bytes.length) await this.#socket.send(bytes);
  }

  /** Say that no more will be written. The answer can still be read. */
  async end(): Promise<void> {
    await this.#socket.send(new Uint8Array());
    this.#wroteAll = true;
  }

  /** Unless both sides have ended, the program in the sandbox sees a reset. */
  async close(): Promise<void> {
    await this.#socket.close(this.#hasEnded && this.#wroteAll);
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Uint8Array, void> {
    for (let data; (data = await this.read());) yield data;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
