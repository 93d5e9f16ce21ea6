/** HTTP to one server: starting it, retrying while it is away, and errors as exceptions. */

import type { ClocheError } from "../error.js";
import { RateLimitError, ServerUnavailableError } from "../generated/errors.js";
import { Broken, reasonOf } from "./broken.js";
import { gathered, joined, linesIn, toText } from "./bytes.js";
import { describe, type Endpoint, endpointFor, headersFor } from "./endpoint.js";
import { decode, encode, errorIn, errorOf, type Problem, target } from "./messages.js";
import { type CallOptions, checked, type ServerOptions } from "./options.js";
import { type Content, type Listener, platform, type RawSocket, type Reply } from "./platform.js";
import { now, PATIENCE, sleep, unlessAborted } from "./waiting.js";

const WHEN_LIMITED = 300;
/** Event streams carry a heartbeat every 15 s. Other requests take as long as they take. */
const SILENCE = 120;
const warned = new Set<string>();

export interface Request extends CallOptions {
  query?: object;
  body?: object;
  content?: Content;
  key?: string;
  /** If false, it is tried again only if it was never sent. */
  repeatable?: boolean;
}

export interface Page<T> {
  items: T[];
  nextCursor: string | null;
}

export function newKey(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(4)), (n) => n.toString(36)).join("-");
}

/** The connection that these options choose, and the rest of them. */
export function connect<T extends ServerOptions>(options: T) {
  const { url, apiKey, team, ...rest } = checked(options);
  const connection = new Connection(endpointFor({ url, apiKey, team }));
  return [connection, rest as typeof rest & CallOptions] as const;
}

export class Connection {
  readonly #endpoint: Endpoint;

  constructor(endpoint: Endpoint) {
    this.#endpoint = endpoint;
  }

  async call<T = void>(method: string, path: string, request: Request = {}): Promise<T> {
    const reply = await this.#open(method, path, request);
    const text = await this.#text(reply, request.signal);
    try {
      return decode(text || "{}");
    } catch {
      throw errorOf(reply.status, text);
    }
  }

  async *pieces(path: string, request: Request): AsyncGenerator<Uint8Array, void> {
    yield* this.#body(await this.#open("GET", path, request), request.signal);
  }

  async read(path: string, request: Request): Promise<Uint8Array> {
    return joined(await gathered(this.pieces(path, request)));
  }

  async delete(path: string, alreadyGone: typeof ClocheError, request: Request): Promise<void> {
    await this.call("DELETE", path, request).catch((error: unknown) => {
      if (!(error instanceof alreadyGone)) throw error;
    });
  }

  async items<T>(path: string, request: Request, most = Infinity): Promise<T[]> {
    const found: T[] = [];
    for (let query = request.query; ;) {
      const page = await this.call<Page<T>>("GET", path, { ...request, query });
      found.push(...page.items);
      if (!page.nextCursor || found.length >= most) return found.slice(0, most);
      query = { ...query, cursor: page.nextCursor };
    }
  }

  async *events<T>(method: string, path: string, request: Request): AsyncGenerator<T, void> {
    const reply = await this.#open(method, path, request);
    for await (const line of linesIn(this.#body(reply, request.signal, SILENCE))) {
      request.signal?.throwIfAborted();
      const event = decode<T & Problem & { type: string }>(line);
      if (event.type === "error") throw errorIn(event);
      yield event as T;
    }
  }

  socket(path: string, listener: Listener, { query, signal }: Request): Promise<RawSocket> {
    const open = () => platform.openSocket(this.#endpoint, target(path, query), listener, signal);
    return this.#accepted(open, { signal }) as Promise<RawSocket>;
  }

  #open(method: string, path: string, request: Request): Promise<Reply> {
    const headers: Record<string, string> = { Prefer: "no-setup", ...headersFor(this.#endpoint) };
    if (/^(1|true|yes)$/i.test(platform.variable("CLOCHE_ALLOW_EMULATION"))) {
      headers["Cloche-Allow-Emulation"] = "1";
    }
    if (method === "POST") headers["Idempotency-Key"] = request.key ?? newKey();
    if (request.body) headers["Content-Type"] = "application/json";
    const { signal, repeatable = true } = request;
    const content = request.body ? encode(request.body) : request.content;
    const all = {
      method,
      target: target(path, request.query),
      headers,
      content,
      repeatable,
      signal,
    };
    return this.#accepted(() => platform.send(this.#endpoint, all), request);
  }

  async #accepted<T extends Reply | RawSocket>(send: () => Promise<T>, request: Request) {
    const canResend = !request.content || request.content instanceof Uint8Array;
    for (const giveUp = now() + WHEN_LIMITED; ;) {
      const reply = await this.#answered(send, request);
      if (!("status" in reply)) return reply;
      const warning = reply.header("cloche-warning");
      if (warning && !warned.has(warning) && warned.add(warning)) platform.warn(warning);
      if (reply.status < 300) return reply;
      const error = errorOf(reply.status, await this.#text(reply, request.signal));
      const pause = Math.max(Number(reply.header("retry-after")?.match(/^\d{1,9}$/)) || 1, 1);
      if (error instanceof RateLimitError) error.retryAfter = pause;
      if (reply.status !== 429 || !canResend || now() + pause > giveUp) throw error;
      // A little longer, so that those who were refused together don't return together.
      await sleep(pause + Math.random() / 4, request.signal);
    }
  }

  async #answered<T>(send: () => Promise<T>, { signal, repeatable = true }: Request): Promise<T> {
    const { home } = this.#endpoint;
    for (let giveUp = 0, wasSent = false; ;) {
      signal?.throwIfAborted();
      try {
        return await send();
      } catch (error) {
        signal?.throwIfAborted();
        if (!(error instanceof Broken)) throw error;
        wasSent ||= error.wasSent;
        giveUp ||= now() + PATIENCE;
        let message = `${describe(this.#endpoint)} did not answer: ${error.message}`;
        let hint: string | undefined;
        if (now() <= giveUp && (repeatable || !wasSent)) {
          if (home && !error.wasSent) {
            if (await unlessAborted(platform.startServer!(home), signal)) continue;
            message = `no server runs for ${home}, and there is no \`cloche\` command on PATH`;
            hint = "Install Cloche and run `cloche server start`, or set CLOCHE_URL.";
          }
          // A server that was never reached is more likely a wrong address.
          if (wasSent) {
            await sleep(0.1, signal);
            continue;
          }
        }
        throw new ServerUnavailableError(message, hint, { cause: error.cause });
      }
    }
  }

  async #text(reply: Reply, signal: AbortSignal | undefined): Promise<string> {
    return toText(joined(await gathered(this.#body(reply, signal))));
  }

  /** Only the server's silence is timed, and not a slow reader. */
  async *#body(reply: Reply, signal?: AbortSignal, silence?: number): AsyncGenerator<Uint8Array> {
    const listen = () => (silence ? setTimeout(() => reply.close(), silence * 1000) : undefined);
    let timer = listen();
    try {
      for await (const piece of reply.body) {
        clearTimeout(timer);
        yield piece;
        timer = listen();
      }
    } catch (cause) {
      signal?.throwIfAborted();
      const message = `the connection to ${describe(this.#endpoint)} broke: ${reasonOf(cause)}`;
      throw new ServerUnavailableError(message, undefined, { cause });
    } finally {
      clearTimeout(timer);
      reply.close();
    }
  }
}
