// Limits, in a form and in a list.

import { amount, field } from "./dialogs.js";
import { h } from "./dom.js";
import { number } from "./format.js";
import { tags } from "./parts.js";

const LIMITS = {
  running: ["Running sandboxes", "running"],
  cpus: ["CPUs", "CPUs"],
  memory_mib: ["Memory, in MiB", "MiB of memory"],
  storage_mib: ["Storage, in MiB", "MiB stored"],
  requests_per_minute: ["Requests a minute", "requests a minute"],
  spend: ["Spend a month", "a month"],
};

export function limitFields(limits = {}) {
  const one = ([name, [label]]) => field(label, name, { type: "number", min: 0, step: name === "spend" ? "any" : 1, value: limits[name], placeholder: "No limit" });
  return h("div.tiles", Object.entries(LIMITS).map(one));
}

export const limitsFrom = (values) => Object.fromEntries(Object.keys(LIMITS).map((name) => [name, amount(values[name])]));

export function limitTags(limits) {
  const set = Object.entries(LIMITS).filter(([name]) => limits[name] != null);
  return set.length ? tags(set.map(([name, [, unit]]) => `${number(limits[name])} ${unit}`)) : h("span.quiet", "None");
}
