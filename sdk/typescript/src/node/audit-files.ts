/** Checks an exported audit log's hash chain, with no server. */

import { createHash } from "node:crypto";

import { InvalidArgumentError } from "../generated/errors.js";
import type { Verification } from "../generated/schemas.js";
import { pathOf, piecesOf } from "./local-files.js";
import { encodingOf } from "./text-files.js";

const FORMAT = 1;
const MAX_LINE = 1 << 20;
const HASHED = `team_id id time actor_id actor address operation target detail outcome status code
  request_id previous`.split(/\s+/);

type Entry = Record<string, unknown> & { id: number; hash: string; previous: string };

/** Of the JSON that the server hashed: in ASCII, and with a point in the time. */
function hashOf(entry: Entry): string {
  const fields = HASHED.map((name) => {
    const isWhole = name === "time" && Number.isInteger(entry.time);
    return JSON.stringify(entry[name]).concat(isWhole ? ".0" : "");
  });
  const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const text = `[${FORMAT},${fields.join()}]`.replace(/[^ -~]/g, escape);
  return createHash("sha256").update(text).digest("hex");
}

async function* linesOf(path: string): AsyncGenerator<string> {
  let [decoder, rest] = [undefined as TextDecoder | undefined, ""];
  for await (const piece of piecesOf(path)) {
    decoder ??= new TextDecoder(encodingOf(piece));
    const lines = (rest + decoder.decode(piece, { stream: true })).split("\n");
    rest = lines.at(-1)!.length > MAX_LINE ? "" : lines.pop()!;
    yield* lines;
  }
  yield rest;
}

function faultIn(entry: Entry, last: Entry | undefined): string | null {
  const hash = hashOf(entry);
  if (last && entry.id !== last.id + 1)
    return `entry ${last.id + 1} is missing, or out of its place`;
  if (hash !== entry.hash) return `entry ${entry.id} has been changed`;
  const follows = !last || entry.previous === last.hash;
  return follows ? null : `entry ${entry.id} does not follow from the one before it`;
}

export async function verifyExport(given: string | URL, expect?: string): Promise<Verification> {
  const found: Verification = { ok: true, entries: 0, first: null, head: null, problem: null };
  let [last, number] = [undefined as Entry | undefined, 0];
  let expected = expect?.trim().toLowerCase();
  for await (const line of linesOf(pathOf(given))) {
    number += 1;
    if (!line.trim()) continue;
    try {
      const entry: Entry = JSON.parse(line);
      const fault = faultIn(entry, last);
      found.problem ??= fault;
      last = entry;
    } catch {
      found.problem ??= `line ${number} is not an entry`;
      break;
    }
    found.entries += 1;
    found.first ??= last.id;
    found.head = last.hash;
    if (last.hash === expected) expected = undefined;
  }
  if (!found.entries) {
    const hint = "Export it again, to a file whose name does not end in .csv.";
    throw new InvalidArgumentError(`${given} does not begin with an audit entry in JSON`, hint);
  }
  if (expected) found.problem ??= "no entry has the hash that was expected";
  return { ...found, ok: !found.problem };
}
