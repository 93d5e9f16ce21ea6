/** Text as editors and shells save it: UTF-8, or UTF-16 with its mark, with any line ends. */

import type { ClocheError } from "../error.js";
import { piecesOf } from "./local-files.js";

const MAX_BYTES = 4 << 20;

export function encodingOf([first, second]: Uint8Array): string {
  if (first === 0xff && second === 0xfe) return "utf-16le";
  return first === 0xfe && second === 0xff ? "utf-16be" : "utf-8";
}

export async function readText(path: string, Failure: typeof ClocheError): Promise<string> {
  let data = Buffer.alloc(0);
  for await (const piece of piecesOf(path)) {
    data = Buffer.concat([data, piece]);
    if (data.length > MAX_BYTES) throw new Failure(`${path} is over 4 MiB`, "Check the path.");
  }
  try {
    return new TextDecoder(encodingOf(data), { fatal: true }).decode(data).replace(/\r\n?/g, "\n");
  } catch {
    throw new Failure(`${path} is not UTF-8 text`, "Save it as UTF-8.");
  }
}
