/** A browser's fetch and WebSocket. */

import { InvalidArgumentError } from "../generated/errors.js";
import { Broken } from "./broken.js";
import { piecesIn } from "./bytes.js";
import type { Content, Platform, RawSocket } from "./platform.js";

const STEP = 0x8000;
const MAX_BUFFERED = 1 << 20;
/** fetch() does not say whether a request left, so one to a server that has answered may have. */
const answered = new Set<string>();

export const web: Platform = {
  variable: () => "",

  findServer(url) {
    if (url) return { url };
    throw new InvalidArgumentError("no server is named", "Give the options `url` and `apiKey`.");
  },

  async send({ url }, { method, target, headers, content, signal }) {
    const body = content && (await whole(content));
    const closing = new AbortController();
    const response = await fetch(url + target, {
      ...{ method, headers, body, cache: "no-store", credentials: "omit", redirect: "manual" },
      signal: signal ? AbortSignal.any([signal, closing.signal]) : closing.signal,
    }).catch((error: unknown) => {
      throw new Broken(error, answered.has(url));
    });
    answered.add(url);
    return {
      status: response.status || 300,
      header: (name) => response.headers.get(name) ?? undefined,
      body: piecesIn(response.body),
      close: () => closing.abort(),
    };
  },

  openSocket({ url, apiKey }, target, listener, signal) {
    const key = btoa(apiKey ?? "")
      .replaceAll("=", "")
      .replaceAll("+", "-")
      .replaceAll("/", "_");
    const offers = ["cloche", `cloche.key.${key}`];
    const socket = new WebSocket(url.replace(/^http/i, "ws") + target, offers);
    const abort = () => socket.close();
    signal?.addEventListener("abort", abort);
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) =>
      listener.onMessage(typeof data === "string" ? data : new Uint8Array(data));
    return new Promise<RawSocket>((resolve, reject) => {
      socket.onclose = () => reject(new Broken("it is away, or refused the WebSocket", false));
      socket.onopen = () => {
        socket.onclose = listener.onClose;
        resolve(opened(socket));
      };
    }).finally(() => signal?.removeEventListener("abort", abort));
  },

  toBase64(data) {
    let text = "";
    for (let start = 0; start < data.length; start += STEP) {
      text += String.fromCharCode(...data.subarray(start, start + STEP));
    }
    return btoa(text);
  },

  fromBase64(text) {
    const letters = atob(text);
    return new Uint8Array(letters.length).map((_, index) => letters.charCodeAt(index));
  },

  log: (text) => console.info(text.trimEnd()),
  warn: (text) => console.warn(text),
};

function opened(socket: WebSocket): RawSocket {
  return {
    async send(message) {
      while (socket.readyState === socket.OPEN && socket.bufferedAmount > MAX_BUFFERED) {
        await new Promise((resolve) => setTimeout(resolve, 10));
      }
      if (socket.readyState !== socket.OPEN) throw new Error("the WebSocket is closed");
      socket.send(message as string | Uint8Array<ArrayBuffer>);
    },
    hold() {},
    close: async () => socket.close(),
  };
}

/** Browsers stream a request only over HTTP/2, if at all. */
async function whole(content: Content): Promise<Blob> {
  const parts: Blob[] = [];
  for await (const piece of content instanceof Uint8Array ? [content] : content) {
    parts.push(new Blob([piece as Uint8Array<ArrayBuffer>]));
  }
  return new Blob(parts);
}
