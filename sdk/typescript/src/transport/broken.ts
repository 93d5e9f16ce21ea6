/** A request got no answer. Unless it `wasSent`, the server knows nothing of it. */
export class Broken extends Error {
  constructor(
    cause: unknown,
    readonly wasSent: boolean,
  ) {
    super(reasonOf(cause), { cause });
  }
}

export function reasonOf(error: unknown): string {
  const { message, code } = error as { message?: string; code?: string };
  return message || code || String(error);
}
