/** The base of all errors. `message` says what went wrong and `hint` says what to do. */
export class ClocheError extends Error {
  static code = "internal";
  static status = 500;
  static defaultHint = "See server.log under CLOCHE_HOME.";

  override name = "ClocheError";
  /** Stable, and the same as over REST and in Python. */
  code: string;
  readonly status: number;
  readonly hint: string;

  constructor(message: string, hint?: string, options?: { cause?: unknown }) {
    super(message, options);
    this.code = new.target.code;
    this.status = new.target.status;
    this.hint = hint || new.target.defaultHint;
  }

  override toString(): string {
    return `${this.name}: ${this.message} (hint: ${this.hint})`;
  }
}
