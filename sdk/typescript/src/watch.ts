import type { Connection, Request } from "./transport/connection.js";

/** A rename is a removal and a creation. */
export interface FileEvent {
  kind: "created" | "modified" | "removed";
  path: string;
}

type Lines = AsyncGenerator<{ type: FileEvent["kind"]; path: string }, void>;

export async function watch(connection: Connection, path: string, request: Request) {
  const closing = new AbortController();
  const signal = request.signal
    ? AbortSignal.any([request.signal, closing.signal])
    : closing.signal;
  const lines: Lines = connection.events("GET", path, { ...request, signal });
  await lines.next();
  return new Watch(lines, closing);
}

/** Changes under a path, from the moment that watch() resolved. Leaving its loop closes it. */
export class Watch implements AsyncDisposable, AsyncIterableIterator<FileEvent> {
  readonly #lines: Lines;
  readonly #closing: AbortController;

  constructor(lines: Lines, closing: AbortController) {
    this.#lines = lines;
    this.#closing = closing;
  }

  async next(): Promise<IteratorResult<FileEvent, undefined>> {
    const line = await this.#lines.next().catch((error: unknown) => {
      if (!this.#closing.signal.aborted) throw error;
    });
    if (!line?.value) return { done: true, value: undefined };
    return { done: false, value: { kind: line.value.type, path: line.value.path } };
  }

  async return(): Promise<IteratorResult<FileEvent, undefined>> {
    await this.close();
    return { done: true, value: undefined };
  }

  /** A loop that is waiting on it ends. */
  async close(): Promise<void> {
    this.#closing.abort();
    await this.#lines.return();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
