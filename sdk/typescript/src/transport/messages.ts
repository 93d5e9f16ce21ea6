/** Requests and answers as data. Names are camelCase here, and snake_case on the wire. */

import { ClocheError } from "../error.js";
import * as errors from "../generated/errors.js";
import { KEYED } from "../generated/schemas.js";
import { toBytes } from "./bytes.js";
import { kindOf } from "./options.js";

/** These hold a program's or a model's own JSON, at any depth. */
const OPAQUE = new Set(["action", "data", "input", "value"]);

const camel = (name: string) => name.replace(/(?<=.)_([a-z])/g, (_, next) => next.toUpperCase());
const snake = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

function respelt(value: unknown, spell: (name: string) => string, keepsKeys = false): unknown {
  if (Array.isArray(value)) return value.map((each) => respelt(each, spell));
  if (typeof value !== "object" || value === null) return value;
  if (Object.prototype.toString.call(value) !== "[object Object]") return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, each]) => {
      if (keepsKeys) return [key, respelt(each, spell)];
      return [spell(key), OPAQUE.has(key) ? each : respelt(each, spell, KEYED.has(camel(key)))];
    }),
  );
}

export function decode<T>(text: string): T {
  return respelt(JSON.parse(text), camel) as T;
}

export function encode(body: object): Uint8Array {
  try {
    return toBytes(JSON.stringify(respelt(body, snake), refuseLoss));
  } catch (error) {
    throw new errors.InvalidArgumentError(`an argument can't be sent: ${(error as Error).message}`);
  }
}

/** JSON.stringify would make null of NaN and {} of a Map, and leave a function out. */
function refuseLoss(name: string, value: unknown): unknown {
  if (typeof value === "number" && !Number.isFinite(value)) throw new Error(`${name} is ${value}`);
  const kind = Object.prototype.toString.call(value);
  if (!/ (Object|Array|String|Number|Boolean|Null|Undefined)]/.test(kind)) {
    throw new Error(`${name} is ${kindOf(value)}, not text, a number, an array or a plain object`);
  }
  return value;
}

function escaped(text: string): string {
  const bytes = Array.from(toBytes(text), (byte) => {
    const letter = String.fromCharCode(byte);
    return /[\w~-]/.test(letter) ? letter : `%${byte.toString(16).padStart(2, "0").toUpperCase()}`;
  });
  return bytes.join("");
}

/** Users' text as one part of a URL's path, whatever dots and slashes it has. */
export function segment(reference: string): string {
  // A browser would take even an escaped ".." for a step up.
  if (typeof reference !== "string" || /^\.{0,2}$/.test(reference)) {
    throw new errors.InvalidArgumentError(`${JSON.stringify(reference)} is not an id or a name`);
  }
  // A server decodes %2F before it routes, so a slash is escaped twice.
  return escaped(reference.replaceAll("/", "%2F"));
}

export function portSegment(port: number): string {
  if (Number.isInteger(port) && port > 0 && port < 65536) return String(port);
  const hint = "Give a number from 1 to 65535.";
  throw new errors.InvalidArgumentError(`${JSON.stringify(port)} is not a port`, hint);
}

export function target(path: string, query: object = {}): string {
  const pairs = Object.entries(query).flatMap(([name, given]) =>
    [given ?? []].flat().map((value: unknown) => {
      if (typeof value === "object" || typeof value === "function") {
        throw new errors.InvalidArgumentError(`${name} can't be ${kindOf(value)}`);
      }
      return `${escaped(snake(name))}=${escaped(String(value))}`;
    }),
  );
  return pairs.length ? `${path}?${pairs.join("&")}` : path;
}

export interface Problem {
  code: string;
  detail: string;
  hint: string;
}

/** A code from a newer release gives the base class. */
export function errorIn({ code, detail, hint }: Problem): ClocheError {
  const Kind = Object.values(errors).find((each) => each.code === code) ?? ClocheError;
  return Object.assign(new Kind(detail, hint), { code });
}

export function errorOf(status: number, text: string): ClocheError {
  try {
    const problem: Problem = JSON.parse(text);
    if (problem.code && problem.detail && problem.hint) return errorIn(problem);
  } catch {
    // Then it is no problem document either.
  }
  return new errors.ServerUnavailableError(`the answer, ${status}, is not from a Cloche server`);
}
