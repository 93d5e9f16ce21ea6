/** Reads a tar stream that a hostile guest made. Names are bytes, held as Latin-1 text. */

import { GuestError } from "../generated/errors.js";
import { BLOCK, padding } from "./tar-writing.js";

const MAX_EXTENDED_HEADER = 1 << 18;

export interface Member {
  name: string;
  type: string;
  link: string;
  mode: number;
  modified: number;
  /** To be read before the next member is asked for, or never. */
  content: AsyncIterable<Uint8Array>;
}

export function badArchive(why: string): GuestError {
  return new GuestError(`the sandbox sent a bad archive: ${why}`);
}

class Reader {
  position = 0;
  #held: Uint8Array = new Uint8Array();

  constructor(private readonly source: AsyncIterator<Uint8Array>) {}

  async *until(end: number): AsyncGenerator<Uint8Array> {
    while (this.position < end) {
      if (!this.#held.length) {
        const next = await this.source.next();
        if (next.done) throw badArchive("it is cut short");
        this.#held = next.value;
      }
      const piece = this.#held.subarray(0, end - this.position);
      this.#held = this.#held.subarray(piece.length);
      this.position += piece.length;
      yield piece;
    }
  }

  async take(size: number): Promise<Buffer> {
    const pieces: Uint8Array[] = [];
    for await (const piece of this.until(this.position + size)) pieces.push(piece);
    return Buffer.concat(pieces);
  }
}

export async function* membersOf(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<Member> {
  const source = pieces[Symbol.asyncIterator]();
  const reader = new Reader(source);
  try {
    let extended: Record<string, string | undefined> = {};
    for (let block; (block = await reader.take(BLOCK)).some(Boolean);) {
      const own = headerIn(block);
      if ("xgLK".includes(own.type)) {
        if (own.size > MAX_EXTENDED_HEADER) throw badArchive("an oversized header");
        const text = (await reader.take(own.size + padding(own.size))).toString(
          "latin1",
          0,
          own.size,
        );
        if (own.type === "x") Object.assign(extended, recordsIn(text));
        if (own.type === "L") extended.path = text.split("\0")[0];
        if (own.type === "K") extended.linkpath = text.split("\0")[0];
        continue;
      }
      const { path: name = own.name, linkpath: link = own.link, mtime, size: stated } = extended;
      const size = "123456".includes(own.type) ? 0 : Number(stated ?? own.size);
      if (!Number.isSafeInteger(size) || size < 0) throw badArchive("a size that can't be");
      if (own.type === "S" || extended.sparse) throw badArchive("a file is not stored whole");
      const end = reader.position + size;
      const modified = Number(mtime ?? own.modified);
      yield { ...own, name, link, modified, content: reader.until(end) };
      for await (const _ of reader.until(end + padding(size)));
      extended = {};
    }
    // A download that failed is cut off before its last HTTP chunk.
    while (!(await source.next()).done);
  } finally {
    await source.return?.();
  }
}

function headerIn(block: Buffer) {
  const text = (start: number, size: number) =>
    block.toString("latin1", start, start + size).split("\0")[0]!;
  const number = (start: number, size: number) => {
    const field = block.subarray(start, start + size);
    // GNU's form for a large or a negative number is binary.
    if (field[0] === 0x80) return field.subarray(1).reduce((sum, byte) => sum * 256 + byte, 0);
    if (field[0] === 0xff) return -1 - field.reduce((sum, byte) => sum * 256 + 255 - byte, 0);
    if (!/^ *[0-7]* *$/.test(text(start, size))) throw badArchive("a header is damaged");
    return parseInt(text(start, size).trim() || "0", 8);
  };
  const sum = block.reduce((sum, byte, at) => sum + (at >= 148 && at < 156 ? 32 : byte), 0);
  if (number(148, 8) !== sum || number(124, 12) < 0) throw badArchive("a header is damaged");
  const prefix = text(257, 6) === "ustar" ? text(345, 155) : "";
  return {
    name: (prefix && `${prefix}/`) + text(0, 100),
    type: text(156, 1) || "0",
    link: text(157, 100),
    mode: number(100, 8),
    size: number(124, 12),
    modified: number(136, 12),
  };
}

function recordsIn(text: string): Record<string, string> {
  const found: Record<string, string> = {};
  const opening = /(\d{1,7}) ([^=]{1,1000})=/y;
  for (let start = 0; start < text.length;) {
    opening.lastIndex = start;
    const [, length, key = ""] = opening.exec(text) ?? [];
    start += Number(length);
    if (!(start > opening.lastIndex) || text[start - 1] !== "\n") {
      throw badArchive("an extended header is damaged");
    }
    if (key.startsWith("GNU.sparse.")) found.sparse = key;
    if (/^(path|linkpath|size|mtime)$/.test(key))
      found[key] = text.slice(opening.lastIndex, start - 1);
  }
  return found;
}
