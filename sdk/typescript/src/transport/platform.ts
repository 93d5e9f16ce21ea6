/** What differs between a browser and Node. The package's entry for Node replaces the default. */

import { UnsupportedError } from "../generated/errors.js";
import type * as onThisMachine from "../node/local.js";
import type { Endpoint } from "./endpoint.js";
import { web } from "./web.js";

export type Content = Uint8Array | AsyncIterable<Uint8Array>;
export type Message = Uint8Array | string;

export interface Outgoing {
  method: string;
  target: string;
  headers: Record<string, string>;
  content: Content | undefined;
  repeatable: boolean;
  signal: AbortSignal | undefined;
}

export interface Reply {
  status: number;
  header(name: string): string | undefined;
  body: AsyncIterable<Uint8Array>;
  /** Frees the connection, and fails a read that waits. */
  close(): void;
}

export interface Listener {
  onMessage(message: Message): void;
  onClose(): void;
}

export interface RawSocket {
  send(message: Message): Promise<void>;
  hold(isHeld: boolean): void;
  close(seconds: number): Promise<void>;
}

export interface Platform {
  variable(name: string): string;
  /** The server that the environment names, or its key for `url`. */
  findServer(url: string | undefined): Omit<Endpoint, "team">;
  /** False if there is no `cloche` command to do it with. */
  startServer?(home: string): Promise<boolean>;
  /** These two throw Broken if no answer comes. A refusal of a WebSocket is a Reply. */
  send(endpoint: Endpoint, request: Outgoing): Promise<Reply>;
  openSocket(
    endpoint: Endpoint,
    target: string,
    listener: Listener,
    signal: AbortSignal | undefined,
  ): Promise<RawSocket | Reply>;
  toBase64(data: Uint8Array): string;
  fromBase64(text: string): Uint8Array;
  log(text: string): void;
  warn(text: string): void;
  local?(): Promise<typeof onThisMachine>;
}

export let platform: Platform = web;

export function usePlatform(chosen: Platform): void {
  platform = chosen;
}

export async function local(call: string): Promise<typeof onThisMachine> {
  if (platform.local) return platform.local();
  throw new UnsupportedError(`${call} needs Node`, "In a browser, use files.read() and write().");
}
