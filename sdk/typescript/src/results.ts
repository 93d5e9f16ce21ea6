/** What a command gives back. */

import { CommandFailedError } from "./generated/errors.js";
import type { ProcessInfo } from "./generated/schemas.js";
import { joined, toText } from "./transport/bytes.js";

const MAX_RESULT_BYTES = 256 << 20;
const CHUNK_COST = 200;

export type Stream = "stdout" | "stderr";

/** A piece of output. */
export interface Chunk {
  stream: Stream;
  data: Uint8Array;
  /** As UTF-8. A character that two pieces share is in the second. */
  text: string;
  /** Counts the bytes of both streams before it. */
  offset: number;
  /** So many bytes before it are no longer kept. A piece with no data says only that. */
  skipped: number;
}

/** Both streams, as UTF-8 and exactly. */
export class Written {
  readonly stdout: string;
  readonly stderr: string;
  readonly #bytes: Record<Stream, Uint8Array>;

  constructor(pieces: readonly { stream: Stream; data: Uint8Array }[]) {
    const of = (stream: Stream) =>
      joined(pieces.filter((each) => each.stream === stream).map((each) => each.data));
    this.#bytes = { stdout: of("stdout"), stderr: of("stderr") };
    this.stdout = toText(this.#bytes.stdout);
    this.stderr = toText(this.#bytes.stderr);
  }

  get stdoutBytes(): Uint8Array {
    return this.#bytes.stdout;
  }

  get stderrBytes(): Uint8Array {
    return this.#bytes.stderr;
  }
}

/** How a command ended, and what it wrote. */
export class Result extends Written {}

export interface Result {
  readonly processId: string;
  /** After a signal, 128 + `signal`. */
  readonly exitCode: number;
  readonly signal: number | null;
  /** "exited", "signaled", "killed", "timeout", "out_of_memory" or "process_limit". */
  readonly endReason: string;
  /** The output lacks its beginning. */
  readonly truncated: boolean;
}

/** Gathers output for a Result. Past the limit it keeps the end, where errors are. */
export class Collector {
  offset = 0;
  #chunks: Omit<Chunk, "text">[] = [];
  #size = 0;
  #truncated = false;

  add(chunk: Omit<Chunk, "text">): void {
    this.#chunks.push(chunk);
    this.offset = chunk.offset + chunk.data.length;
    this.#size += chunk.data.length + CHUNK_COST;
    this.#truncated ||= chunk.skipped > 0;
    while (this.#size > MAX_RESULT_BYTES) {
      this.#size -= this.#chunks.shift()!.data.length + CHUNK_COST;
      this.#truncated = true;
    }
  }

  result({ id, cmd, exitCode, signal, endReason }: ProcessInfo, check?: boolean): Result {
    const result = Object.assign(new Result(this.#chunks), {
      ...{ exitCode: exitCode!, signal, endReason: endReason! },
      ...{ truncated: this.#truncated, processId: id },
    });
    if (!check || !exitCode) return result;
    const said = result.stderr.slice(-1000).trim();
    const ending = `${JSON.stringify(cmd)} ended with code ${exitCode} (${endReason})`;
    throw Object.assign(new CommandFailedError(said ? `${ending}: ${said}` : ending), { result });
  }
}
