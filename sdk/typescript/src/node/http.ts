/** Node's own HTTP client. Its fetch() reaches no Unix socket, and gives up after 300 s. */

import http from "node:http";
import https from "node:https";
import { setImmediate } from "node:timers/promises";

import { Broken } from "../transport/broken.js";
import { toBytes } from "../transport/bytes.js";
import type { Endpoint } from "../transport/endpoint.js";
import type { Content, Outgoing, Reply } from "../transport/platform.js";
import { socketAddress } from "./home.js";

const TO_CONNECT = 20_000;
// An agent's `timeout` ends only idle connections, and does so before the server's.
const POOL = { keepAlive: true, keepAliveMsecs: 30_000, maxFreeSockets: 16, timeout: 60_000 };
const plain = new http.Agent(POOL);
const secure = new https.Agent(POOL);

export function socketOf({ home }: Endpoint): string | undefined {
  try {
    return home && socketAddress(home);
  } catch (error) {
    throw new Broken(error, false);
  }
}

export async function send(endpoint: Endpoint, outgoing: Outgoing): Promise<Reply> {
  const { method, content, signal } = outgoing;
  if (!outgoing.repeatable) {
    // A whole turn of the loop, in which the pool drops connections that the server has closed.
    await setImmediate();
    await setImmediate();
    signal?.throwIfAborted();
  }
  const base = new URL(endpoint.url);
  const isTls = base.protocol === "https:";
  const request = (isTls ? https : http).request(base, {
    ...{ method, headers: outgoing.headers, agent: isTls ? secure : plain },
    path: base.pathname.replace(/\/$/, "") + outgoing.target,
    socketPath: socketOf(endpoint),
  });
  const abort = () => request.destroy(new Error("aborted"));
  const timer = setTimeout(() => request.destroy(new Error("no connection in 20 s")), TO_CONNECT);
  signal?.addEventListener("abort", abort);
  request.on("close", () => {
    clearTimeout(timer);
    signal?.removeEventListener("abort", abort);
  });
  return new Promise((resolve, reject) => {
    let wasSent = false;
    // Content that can be read only once is not touched until there is a connection.
    const begin = () => {
      clearTimeout(timer);
      wasSent = true;
      write(request, content).catch((error: unknown) => {
        reject(error);
        request.destroy();
      });
    };
    request.on("socket", (socket) =>
      request.reusedSocket ? begin() : socket.once(isTls ? "secureConnect" : "connect", begin),
    );
    request.on("error", (error) => reject(new Broken(error, wasSent)));
    request.on("response", (response) => resolve(replyOf(request, response)));
  });
}

async function write(request: http.ClientRequest, content: Content | undefined): Promise<void> {
  if (!content || content instanceof Uint8Array) return void request.end(content);
  for await (const piece of content) {
    if (request.destroyed) return;
    if (!piece.length) continue;
    // To its end, since the caller may fill the same buffer again.
    await new Promise<void>((resolve) => {
      const next = () => (request.off("close", next), resolve());
      request.on("close", next).write(piece, next);
    });
  }
  request.end();
}

export function replyOf(request: http.ClientRequest, response: http.IncomingMessage): Reply {
  return {
    status: response.statusCode!,
    header: (name) => response.headers[name]?.toString(),
    body: (async function* () {
      for await (const piece of response) yield toBytes(piece);
    })(),
    close() {
      if (!response.readableEnded || !request.writableEnded) request.destroy();
    },
  };
}
