/** The patterns of .dockerignore, read as the server reads them. */

import { posix } from "node:path";

import { InvalidArgumentError } from "../generated/errors.js";

const MAX_PATTERNS = 10_000;
const MAX_LINE = 4096;
const TOKEN = /\\.|\[(?:[!^].|[^!^])[^\]]*\]|./gsu;

type Token = "*" | ((letter: string) => boolean);
type Part = "**" | Token[];

function tokenOf(text: string): Token {
  const [first, ...rest] = text;
  if (text === "*") return text;
  if (text === "?") return () => true;
  if (first !== "[" || !rest.length) return (letter) => letter === (rest[0] ?? first);
  const [, not, members = ""] = /^\[([!^]?)(.*)\]$/su.exec(text)!;
  const ranges = [...members.matchAll(/\\?(.)(?:-\\?(.))?/gsu)];
  const code = (letter: string) => letter.codePointAt(0)!;
  return (letter) =>
    !not ===
    ranges.some(([, low, high = low]) => code(low!) <= code(letter) && code(letter) <= code(high!));
}

/** Without backtracking, so that no pattern is slow. */
function matches(tokens: Token[], name: string): boolean {
  const letters = [...name];
  let reached = [true, ...letters.map(() => false)];
  for (const token of tokens) {
    const [before, first] = [reached, reached.indexOf(true)];
    if (first < 0) return false;
    reached = before.map((_, at) =>
      token === "*" ? at >= first : at > 0 && before[at - 1]! && token(letters[at - 1]!),
    );
  }
  return reached.at(-1)!;
}

/** Whether the rule matches the path or a folder above it, and whether it may match below. */
function follow(parts: Part[], path: string): { hasMatched: boolean; mayYet: boolean } {
  let places = new Set([0]);
  for (const name of path.split("/")) {
    const onward = new Set<number>();
    for (const place of places) {
      const part = parts[place]!;
      if (part === "**") onward.add(place);
      if (part === "**" && place + 1 < parts.length) places.add(place + 1);
      if (part === "**" || matches(part, name)) onward.add(place + 1);
    }
    if (onward.has(parts.length)) return { hasMatched: true, mayYet: false };
    places = onward;
  }
  return { hasMatched: false, mayYet: places.size > 0 };
}

/** The last that matches a path, or a folder above it, decides. ! makes an exception. */
export class Patterns {
  readonly #rules: { excludes: boolean; parts: Part[] }[] = [];

  constructor(lines: string[]) {
    for (const line of lines) {
      if (this.#rules.length > MAX_PATTERNS || line.length > MAX_LINE) {
        const most = `${MAX_PATTERNS} patterns of ${MAX_LINE} characters`;
        throw new InvalidArgumentError(`.dockerignore can have ${most}`);
      }
      const text = line.startsWith("#") ? "" : line.trim();
      // **.log is any name that ends so, at any depth.
      const spelt = text.replace(/^!\s*/, "").replace(/(^|\/)\*\*(?=[^/])/g, "$1**/*");
      const names = posix.normalize(`/${spelt}`).split("/").filter(Boolean);
      const parts = names.map((name) => (name === "**" ? name : name.match(TOKEN)!.map(tokenOf)));
      if (parts.length) this.#rules.push({ excludes: !text.startsWith("!"), parts });
    }
  }

  #last(path: string): number {
    return this.#rules.findLastIndex(({ parts }) => follow(parts, path).hasMatched);
  }

  excludes(path: string): boolean {
    return this.#rules[this.#last(path)]?.excludes ?? false;
  }

  maySpareWithin(folder: string): boolean {
    const later = this.#rules.slice(this.#last(folder) + 1);
    return later.some(({ excludes, parts }) => !excludes && follow(parts, folder).mayYet);
  }
}
