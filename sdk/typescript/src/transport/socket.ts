/** One of the API's WebSockets. Once it has broken, it throws ServerUnavailableError. */

import { ServerUnavailableError, WaitTimeoutError } from "../generated/errors.js";
import { sliced } from "./bytes.js";
import type { Connection, Request } from "./connection.js";
import type { Listener, Message, RawSocket } from "./platform.js";
import { deadlineIn, now, unlessAborted } from "./waiting.js";

const PIECE = 256 << 10;
const MAX_UNREAD = 1 << 20;
const MESSAGE_COST = 200;
const LINGER = 300;

export class Socket {
  #raw: RawSocket | undefined;
  #unread: Message[] = [];
  #size = 0;
  #isCut = false;
  #sending: Promise<unknown> = Promise.resolve();
  readonly #readers = new Set<() => void>();

  static async open(connection: Connection, path: string, request: Request): Promise<Socket> {
    const socket = new Socket();
    socket.#raw = await connection.socket(path, socket.#listener(), request);
    return socket;
  }

  #listener(): Listener {
    const wake = () => this.#readers.forEach((reader) => reader());
    return {
      onMessage: (message) => {
        if (this.#isCut) return;
        this.#unread.push(message);
        this.#count(message.length + MESSAGE_COST);
        wake();
      },
      onClose: () => {
        this.#isCut = true;
        wake();
      },
    };
  }

  #count(bytes: number): void {
    this.#size += bytes;
    this.#raw?.hold(this.#size > MAX_UNREAD && !this.#isCut);
  }

  /** At `timeout` or the signal it throws, and has taken nothing. */
  async receive(timeout = Infinity, signal?: AbortSignal): Promise<Message> {
    for (const deadline = deadlineIn(timeout); ;) {
      signal?.throwIfAborted();
      const message = this.#unread.shift();
      if (message !== undefined) {
        this.#count(-message.length - MESSAGE_COST);
        return message;
      }
      if (this.#isCut) throw new ServerUnavailableError("the connection was cut");
      if (now() > deadline)
        throw new WaitTimeoutError(`nothing came for ${timeout} s`, "Read again.");
      let wake = () => {};
      const woken = new Promise<void>((resolve) => this.#readers.add((wake = resolve)));
      const timer = setTimeout(wake, Math.min(deadline - now(), 3600) * 1000);
      await unlessAborted(woken, signal).finally(() => {
        clearTimeout(timer);
        this.#readers.delete(wake);
      });
    }
  }

  /** Messages go in the order of the calls, even if those are not awaited. */
  async send(message: Message): Promise<void> {
    const isWhole = typeof message === "string" || !message.length;
    const sent = this.#sending.then(async () => {
      for (const piece of isWhole ? [message] : sliced(message, PIECE))
        await this.#raw!.send(piece);
    });
    this.#sending = sent.catch(() => {});
    await sent.catch((cause: unknown) => {
      throw new ServerUnavailableError("the connection was cut", undefined, { cause });
    });
  }

  /** If `patiently`, it waits for the server to have read all that was sent. */
  async close(patiently = false): Promise<void> {
    this.#listener().onClose();
    this.#raw!.hold(false);
    await this.#raw!.close(patiently ? LINGER : 2);
  }
}
