/** The package's entry for Node. */

import { toBytes } from "../transport/bytes.js";
import { usePlatform } from "../transport/platform.js";
import { findServer, startServer, variable } from "./home.js";
import { send } from "./http.js";

export * from "../index.js";

usePlatform({
  variable,
  findServer,
  startServer,
  send,
  openSocket: async (...given) => (await import("./websocket.js")).openSocket(...given),
  toBase64: (data) => Buffer.from(data.buffer, data.byteOffset, data.length).toString("base64"),
  fromBase64: (text) => toBytes(Buffer.from(text, "base64")),
  log: (text) => void process.stderr.write(text),
  warn: (text) => process.emitWarning(text, "SpendWarning"),
  local: () => import("./local.js"),
});
