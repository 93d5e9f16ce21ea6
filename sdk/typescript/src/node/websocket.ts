/** WebSockets by `ws`. Node's own can't reach a Unix socket, hold a sender up, or show a refusal. */

import { connect } from "node:net";
import WebSocket from "ws";

import { Broken } from "../transport/broken.js";
import { toBytes } from "../transport/bytes.js";
import { headersFor } from "../transport/endpoint.js";
import type { Platform, RawSocket, Reply } from "../transport/platform.js";
import { replyOf, socketOf } from "./http.js";

const PING = 20_000;
const MAX_MESSAGE = 4 << 20;

export const openSocket: Platform["openSocket"] = (endpoint, target, listener, signal) => {
  signal?.throwIfAborted();
  const path = socketOf(endpoint);
  const socket = new WebSocket(endpoint.url.replace(/^http/i, "ws") + target, {
    ...{ headers: headersFor(endpoint), perMessageDeflate: false, maxPayload: MAX_MESSAGE },
    ...(path && { createConnection: (() => connect(path)) as typeof connect }),
  });
  const abort = () => socket.terminate();
  signal?.addEventListener("abort", abort);
  socket.on("message", (data: Buffer, isBinary) =>
    listener.onMessage(isBinary ? toBytes(data) : data.toString()),
  );
  return new Promise<RawSocket | Reply>((resolve, reject) => {
    socket.on("error", (error) => reject(new Broken(error, false)));
    socket.on("unexpected-response", (request, response) => resolve(replyOf(request, response)));
    socket.on("open", () => resolve(opened(socket.on("close", listener.onClose))));
  }).finally(() => signal?.removeEventListener("abort", abort));
};

function opened(socket: WebSocket): RawSocket {
  // An end that is being held back answers no ping. TCP notices if pings go nowhere.
  const pinging = setInterval(() => socket.ping(), PING).unref();
  const closed = new Promise((resolve) => socket.on("close", resolve));
  socket.on("close", () => clearInterval(pinging));
  return {
    send: (message) =>
      new Promise((resolve, reject) =>
        socket.send(message, (error) => (error ? reject(error) : resolve())),
      ),
    hold: (isHeld) => (isHeld ? socket.pause() : socket.resume()),
    async close(seconds) {
      const timer = setTimeout(() => socket.terminate(), seconds * 1000);
      socket.close(1000);
      await closed;
      clearTimeout(timer);
    },
  };
}
