/** A call's options. Those that the SDK does not know go to the server, which refuses by name. */

import { InvalidArgumentError } from "../generated/errors.js";

export interface CallOptions {
  /** Ends the call with the signal's reason. What the server has begun goes on. */
  signal?: AbortSignal | undefined;
}

/** By default these come from CLOCHE_URL, CLOCHE_API_KEY and CLOCHE_TEAM. */
export interface ServerOptions extends CallOptions {
  url?: string | undefined;
  apiKey?: string | undefined;
  /** For the operator, who can act in any team. */
  team?: string | undefined;
}

/** Some of a request's fields, as options. */
export type Fields<T, Without extends keyof T = never> = {
  [K in keyof T as Exclude<K, Without>]?: Exclude<T[K], null> | undefined;
};

export type Options<T, Without extends keyof T = never> = Fields<T, Without> & CallOptions;

export function checked<T extends object>(options: T): T {
  const isObject = typeof options === "object" && options !== null;
  if (!isObject || Symbol.iterator in options || options instanceof AbortSignal) {
    const hint = "Give them by name, as in { timeout: 5 } or { signal }.";
    throw new InvalidArgumentError(`the options must be an object, not ${kindOf(options)}`, hint);
  }
  return options;
}

export function kindOf(value: unknown): string {
  return value === null || value === undefined ? String(value) : value.constructor?.name;
}

export function asBody(options: CallOptions, own: object = {}) {
  const { signal, ...fields } = checked(options);
  for (const name of Object.keys(own)) refuse(name, (fields as Record<string, unknown>)[name]);
  return { signal, body: { ...fields, ...own } };
}

export function asQuery(options: CallOptions, own: object = {}) {
  const { signal, body } = asBody(options, own);
  return { signal, query: body };
}

/** For a call that has no more options than `signal`. */
export function bare(options: CallOptions): CallOptions {
  const { signal, ...others } = checked(options);
  for (const [name, value] of Object.entries(others)) refuse(name, value);
  return { signal };
}

function refuse(name: string, value: unknown): void {
  if (value !== undefined) {
    throw new InvalidArgumentError(`${name} is not an option of this call`, "Leave it out.");
  }
}
