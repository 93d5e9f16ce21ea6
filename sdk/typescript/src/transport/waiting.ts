/** Time, in seconds. */

import { InvalidArgumentError, ServerUnavailableError } from "../generated/errors.js";

export const PATIENCE = 30;

export const now = () => performance.now() / 1000;

export function deadlineIn(timeout: number): number {
  if (typeof timeout === "number" && timeout >= 0) return now() + timeout;
  throw new InvalidArgumentError(`timeout is ${timeout}, not a number of seconds`);
}

/** Stops waiting at the signal. The work goes on. */
export async function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  let abort = () => {};
  const aborted = new Promise<never>((_, reject) => (abort = () => reject(signal?.reason)));
  signal?.aborted ? abort() : signal?.addEventListener("abort", abort);
  try {
    return await Promise.race([aborted, work]);
  } finally {
    signal?.removeEventListener("abort", abort);
  }
}

export async function sleep(seconds: number, signal?: AbortSignal): Promise<void> {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const passed = new Promise((resolve) => (timer = setTimeout(resolve, seconds * 1000)));
  await unlessAborted(passed, signal).finally(() => clearTimeout(timer));
}

/** Bears with a server that is away, for a while after it was last heard. */
export class Patience {
  #giveUp = 0;

  renew(): void {
    this.#giveUp = 0;
  }

  /** Returns when it is time to try again, or throws the error. */
  async bear(error: unknown, signal?: AbortSignal): Promise<void> {
    this.#giveUp ||= now() + PATIENCE;
    if (!(error instanceof ServerUnavailableError) || now() > this.#giveUp) throw error;
    await sleep(0.1, signal);
  }
}
