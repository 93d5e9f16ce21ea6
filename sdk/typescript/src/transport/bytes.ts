/** Text and bytes. As on the server, a byte that is not UTF-8 is a lone surrogate in text. */

import { InvalidArgumentError } from "../generated/errors.js";
import { kindOf } from "./options.js";

export type Data = string | Uint8Array | ArrayBuffer;

const LONE = /(\p{Surrogate})/u;
const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

/** Unless `strict`, half of a character becomes U+FFFD. */
export function toBytes(data: Data, strict = true): Uint8Array {
  if (ArrayBuffer.isView(data))
    return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (data instanceof ArrayBuffer) return new Uint8Array(data);
  if (typeof data !== "string") {
    throw new InvalidArgumentError(`only text or bytes can be sent here, not ${kindOf(data)}`);
  }
  if (!LONE.test(data)) return encoder.encode(data);
  return joined(
    data.split(LONE).map((part, index) => {
      const unit = part.charCodeAt(0);
      if (index % 2 && unit >= 0xdc80 && unit <= 0xdcff) return Uint8Array.of(unit - 0xdc00);
      if (index % 2 && strict) throw new InvalidArgumentError("text has half of a character");
      return encoder.encode(part);
    }),
  );
}

export function toText(data: Uint8Array): string {
  return decoder.decode(data);
}

export function joined(pieces: readonly Uint8Array[]): Uint8Array {
  const all = new Uint8Array(pieces.reduce((size, piece) => size + piece.length, 0));
  let offset = 0;
  for (const piece of pieces) {
    all.set(piece, offset);
    offset += piece.length;
  }
  return all;
}

export function* sliced(data: Uint8Array, size: number): Generator<Uint8Array> {
  for (let start = 0; start < data.length; start += size) yield data.subarray(start, start + size);
}

export async function gathered<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export async function* linesIn(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const stream = new TextDecoder();
  let rest = "";
  for await (const piece of pieces) {
    const lines = stream.decode(piece, { stream: true }).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop()!;
    yield* lines.filter(Boolean);
  }
}

/** Not every browser can iterate over a stream. */
export async function* piecesIn<T>(stream: ReadableStream<T> | null): AsyncGenerator<T> {
  const reader = stream?.getReader();
  try {
    for (let next; (next = await reader?.read()) && !next.done;) yield next.value;
  } finally {
    await reader?.cancel().catch(() => {});
  }
}
