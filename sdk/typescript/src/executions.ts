/** What runCode() gives back. */

import type { CodeError, Execution as Whole, Shown } from "./generated/schemas.js";
import { type Stream, Written } from "./results.js";
import { platform } from "./transport/platform.js";

/** A piece of what the code wrote. */
export interface Output {
  stream: Stream;
  data: Uint8Array;
  text: string;
}

/** A value or a picture, in each format that it has. One that it lacks is null. */
export class Display {
  /** It is the last expression's. */
  readonly main: boolean;
  /** By media type, with binary ones in base64. */
  readonly data: Record<string, unknown>;

  constructor({ main, data }: Shown) {
    this.main = main;
    this.data = data;
  }

  get text(): string | null {
    return this.#text("text/plain");
  }

  get html(): string | null {
    return this.#text("text/html");
  }

  get markdown(): string | null {
    return this.#text("text/markdown");
  }

  get svg(): string | null {
    return this.#text("image/svg+xml");
  }

  get png(): Uint8Array | null {
    return this.#bytes("image/png");
  }

  get jpeg(): Uint8Array | null {
    return this.#bytes("image/jpeg");
  }

  get json(): unknown {
    return this.data["application/json"] ?? null;
  }

  #text(mediaType: string): string | null {
    const found = this.data[mediaType];
    return typeof found === "string" ? found : null;
  }

  #bytes(mediaType: string): Uint8Array | null {
    const text = this.#text(mediaType);
    try {
      return text ? platform.fromBase64(text) : null;
    } catch {
      return null;
    }
  }
}

/** All that a piece of code gave back. */
export class Execution extends Written {}

export interface Execution extends Readonly<Pick<Whole, "id" | "context" | "endReason">> {
  /** The value of the last expression. */
  readonly text: string | null;
  readonly results: Display[];
  /** What the code raised, or why it was stopped. */
  readonly error: CodeError | null;
  /** A shell's. */
  readonly exitCode: number | null;
  /** The middle of the output, or some results, were over the limit. */
  readonly truncated: boolean;
  /** Why the context had lost its state before this code ran. */
  readonly restartReason: string | null;
}
