/** Raw TCP into a sandbox. */

import type { ClocheError } from "./error.js";
import { WaitTimeoutError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { listOf, Part } from "./resource.js";
import type { Connection } from "./transport/connection.js";
import { portSegment } from "./transport/messages.js";
import { asBody, bare, type CallOptions, checked } from "./transport/options.js";
import { local } from "./transport/platform.js";
import { Socket } from "./transport/socket.js";
import { deadlineIn, now } from "./transport/waiting.js";
import { Tunnel } from "./tunnel.js";

export type PublishedPort = Required<api.PublishedInfo>;

export interface ForwardOptions {
  /** By default, a free one. */
  localPort?: number | undefined;
  address?: string | undefined;
  /** Is told why a connection could not be carried, and was reset. */
  onError?: ((error: ClocheError) => unknown) | undefined;
}

export interface PublishOptions extends CallOptions {
  /** On an address of the sandbox's own. */
  dedicated?: "ipv4" | "ipv6" | undefined;
  /** Limits it to these addresses or ranges. */
  allowFrom?: string | readonly string[] | undefined;
}

/** A port of this machine that leads into the sandbox. Closing it cuts its connections. */
export interface Forward extends AsyncDisposable {
  readonly address: string;
  readonly port: number;
  close(): Promise<void>;
}

/** A connection wakes the sandbox, and a pause cuts it. */
export class Ports extends Part {
  /** Throws NotListeningError if nothing is there. */
  async connect(port: number, options: CallOptions = {}): Promise<Tunnel> {
    const path = `${this.route}/ports/${portSegment(port)}/tunnel`;
    return new Tunnel(await Socket.open(this.connection, path, bare(options)));
  }

  /** Listen on this machine, by default on 127.0.0.1. */
  async forward(port: number, options: ForwardOptions = {}): Promise<Forward> {
    const { localPort = 0, address = "127.0.0.1", onError, ...rest } = checked(options);
    bare(rest).signal?.throwIfAborted();
    portSegment(port);
    const { listen } = await local("forward()");
    const made = await listen(address, localPort, () => this.connect(port), onError);
    return {
      address: made.address,
      port: made.port,
      close: made.close,
      [Symbol.asyncDispose]: made.close,
    };
  }

  /** On a port of the server's. It asks for no credential. */
  async publish(port: number, options: PublishOptions = {}): Promise<PublishedPort> {
    const { allowFrom, ...rest } = checked(options);
    const request = asBody(rest, { allowFrom: listOf(allowFrom) });
    return this.connection.call("PUT", `${this.route}/published/${portSegment(port)}`, request);
  }

  async unpublish(port: number, options: CallOptions = {}): Promise<void> {
    const path = `${this.route}/published/${portSegment(port)}`;
    await this.connection.call("DELETE", path, bare(options));
  }

  async published(options: CallOptions = {}): Promise<PublishedPort[]> {
    return this.connection.items(`${this.route}/published`, bare(options));
  }
}

export async function waitForPort(
  connection: Connection,
  sandboxPath: string,
  port: number,
  timeout: number,
  { signal }: CallOptions,
): Promise<void> {
  const path = `${sandboxPath}/ports/${portSegment(port)}`;
  const deadline = deadlineIn(timeout);
  do {
    const query = { wait: Math.min(Math.max(deadline - now(), 0), 30) };
    if ((await connection.call<api.PortState>("GET", path, { query, signal })).listening) return;
  } while (now() < deadline);
  const hint = "Read the server's output, with `cloche logs`, or wait longer.";
  throw new WaitTimeoutError(`nothing listens on port ${port} after ${timeout} s`, hint);
}
