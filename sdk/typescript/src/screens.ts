/** The plain values that a sandbox's desktop and browser give back. */

import type * as api from "./generated/schemas.js";
import { platform } from "./transport/platform.js";

/** The screen after an action. `cursor` is in the scale that was asked for. */
export class Observation {
  readonly mediaType: "image/png" | "image/jpeg";
  readonly width: number;
  readonly height: number;
  readonly cursor: [number, number];
  readonly #base64: string;

  constructor({ format, width, height, cursor, screenshot }: api.Acted) {
    this.mediaType = `image/${format}`;
    this.width = width;
    this.height = height;
    this.cursor = cursor;
    this.#base64 = screenshot;
  }

  get screenshot(): Uint8Array {
    return platform.fromBase64(this.#base64);
  }

  get base64(): string {
    return this.#base64;
  }

  get dataUrl(): string {
    return `data:${this.mediaType};base64,${this.#base64}`;
  }
}

/** click() and fill() take it, until the tab goes to another page. */
export type AccessibilityNode = api.Node;

/** Each node is followed by its children. As a string, it is an outline for a model. */
export class AccessibilityTree {
  readonly nodes: AccessibilityNode[];
  readonly truncated: boolean;

  constructor({ nodes, truncated }: api.AccessibilityTree) {
    this.nodes = nodes;
    this.truncated = truncated;
  }

  /** Those of this role whose names hold that text, in any letter case. */
  find(role: string, name = ""): AccessibilityNode[] {
    const ours = this.nodes.filter((each) => each.role === role.toLowerCase());
    return ours.filter((each) => each.name.toLowerCase().includes(name.toLowerCase()));
  }

  toString(): string {
    const lines = this.nodes.map((each) => "  ".repeat(Math.min(each.depth, 40)) + lineFor(each));
    return [...lines, ...(this.truncated ? ["[The rest is over the limit.]"] : [])].join("\n");
  }
}

export function lineFor({ role, name, value, url, states, ref }: AccessibilityNode): string {
  const quoted = (label: string, text: string | null) => text && label + JSON.stringify(text);
  const words = [role, quoted("", name), quoted("value=", value), quoted("url=", url), ...states];
  return [...words, ref !== null && `[ref=${ref}]`].filter(Boolean).join(" ");
}
