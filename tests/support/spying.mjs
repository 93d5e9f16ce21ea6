// Notes which of a client's public methods are called, and prints both lists at the end.
import { readFileSync } from "node:fs";

const listed = new Set(), called = new Set();
const HIDDEN = /\b(?:private|protected)(?: static| async| readonly)* (\w+)/g;

/** `declarations` are the .d.ts files that say which methods are not public. */
export function spyOn(classes, ...declarations) {
  const text = declarations.map((path) => readFileSync(path, "utf8")).join("\n");
  for (const [name, kind] of Object.entries(classes)) {
    const own = kind.name.replace(/^_|\d$/g, "");
    const bodies = text.match(new RegExp(`^(?:export )?declare class ${own}\\b[^]*?^}`, "gm")) ?? [];
    const hidden = [...bodies.join().matchAll(HIDDEN)].map((each) => each[1]);
    for (const holder of [kind, kind.prototype]) {
      for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(holder))) {
        if (typeof value !== "function" || /^(_|constructor$)/.test(key) || hidden.includes(key)) {
          continue;
        }
        listed.add(`${name}.${key}`);
        holder[key] = function (...given) {
          called.add(`${name}.${key}`);
          return value.apply(this, given);
        };
      }
    }
  }
}

process.on("exit", () => console.log(JSON.stringify([[...listed], [...called]])));
