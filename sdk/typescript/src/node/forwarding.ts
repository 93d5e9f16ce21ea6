/** Listens on this machine, and carries each connection through a tunnel of its own. */

import { once } from "node:events";
import { type AddressInfo, createServer, type Socket } from "node:net";

import { ClocheError } from "../error.js";
import { InUseError, InvalidArgumentError } from "../generated/errors.js";
import type { Tunnel } from "../tunnel.js";

const MAX_CONNECTIONS = 512;

export async function listen(
  address: string,
  port: number,
  open: () => Promise<Tunnel>,
  onError?: (error: ClocheError) => unknown,
): Promise<{ address: string; port: number; close(): Promise<void> }> {
  if (!Number.isInteger(port) || port < 0 || port > 65535) {
    throw new InvalidArgumentError(`${port} is not a port`, "Give 0, or 1 to 65535.");
  }
  const clients = new Set<Socket>();
  const server = createServer({ allowHalfOpen: true, noDelay: true }, (client) => {
    clients.add(client);
    // Its reads and writes report its errors.
    client.on("error", () => {}).on("close", () => clients.delete(client));
    open().then(
      (tunnel) => carry(client, tunnel),
      (error: unknown) => {
        reset(client);
        if (error instanceof ClocheError) onError?.(error);
      },
    );
  });
  server.maxConnections = MAX_CONNECTIONS;
  await once(server.listen(port, address), "listening").catch((error: NodeJS.ErrnoException) => {
    const message = `port ${port} of ${address} can't be used: ${error.code}`;
    throw new InUseError(message, "Choose another, or 0 for any free one.");
  });
  return {
    ...(server.address() as AddressInfo),
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        clients.forEach((client) => client.destroy());
      }),
  };
}

function reset(client: Socket): void {
  if (!client.destroyed) client.writableEnded ? client.destroy() : client.resetAndDestroy();
}

async function carry(client: Socket, tunnel: Tunnel): Promise<void> {
  const send = async () => {
    for await (const data of client.iterator({ destroyOnReturn: false })) await tunnel.write(data);
    await tunnel.end();
    if (!client.writableEnded && !client.destroyed) await once(client, "close");
    if (!client.writableEnded) throw new Error("the client has gone");
  };
  const receive = async () => {
    for await (const data of tunnel) {
      await new Promise<void>((resolve, reject) =>
        client.write(data, (error) => (error ? reject(error) : resolve())),
      );
    }
    client.end();
  };
  await Promise.all([send(), receive()]).catch(() => reset(client));
  await tunnel.close();
}
