/** Runs one piece of code, and gathers its events. */

import { Display, Execution, type Output } from "./executions.js";
import { CommandFailedError, ServerUnavailableError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import type { Stream } from "./results.js";
import { toBytes, toText } from "./transport/bytes.js";
import type { Connection } from "./transport/connection.js";
import { segment } from "./transport/messages.js";
import { asBody, type CallOptions, checked } from "./transport/options.js";
import { Patience } from "./transport/waiting.js";

export interface CodeOptions extends CallOptions {
  /** Seconds, after which the code is interrupted. */
  timeout?: number | undefined;
  /** An `error`, or a shell's exit code, throws CommandFailedError. */
  check?: boolean | undefined;
  onOutput?: ((output: Output) => unknown) | undefined;
  onResult?: ((result: Display) => unknown) | undefined;
}

type Start = { type: "start" } & Pick<api.Execution, "id" | "context" | "restartReason">;
type End = { type: "end" } & Pick<api.Execution, "endReason" | "error" | "exitCode">;
type Line =
  | Start
  | End
  | { type: "output"; stream: Stream; text: string }
  | ({ type: "result" } & api.Shown)
  | { type: "cut" };

/** After a broken connection it reads the events again, and passes over those that it has. */
async function* linesOf(connection: Connection, path: string, body: object, signal?: AbortSignal) {
  let lines = connection.events<Line>("POST", `${path}/code`, { body, signal });
  let [count, start, hasEnded] = [0, undefined as Start | undefined, false];
  for (const patience = new Patience(); ;) {
    let toSkip = count;
    try {
      for await (const line of lines) {
        patience.renew();
        if (toSkip-- > 0) continue;
        if (line.type === "start") start = line;
        hasEnded ||= line.type === "end";
        count += 1;
        yield line;
      }
      if (hasEnded) return;
      throw new ServerUnavailableError("the output ended before the code did");
    } catch (error) {
      if (!start) throw error;
      await patience.bear(error, signal);
    }
    const again = `${path}/contexts/${segment(start.context)}/executions/${start.id}`;
    lines = connection.events("GET", again, { query: { stream: true }, signal });
  }
}

export async function runCode(
  connection: Connection,
  path: string,
  options: CodeOptions,
  own: object,
): Promise<Execution> {
  const { check, onOutput, onResult, ...rest } = checked(options);
  const { body, signal } = asBody(rest, { ...own, stream: true });
  const [outputs, results] = [[] as Output[], [] as Display[]];
  let [facts, truncated] = [{} as Omit<Start, "type"> & Omit<End, "type">, false];
  for await (const line of linesOf(connection, path, body, signal)) {
    if (line.type === "output") {
      const data = toBytes(line.text, false);
      outputs.push({ stream: line.stream, data, text: toText(data) });
      await onOutput?.(outputs.at(-1)!);
    } else if (line.type === "result") {
      results.push(new Display(line));
      await onResult?.(results.at(-1)!);
    } else if (line.type === "start" || line.type === "end") {
      const { type: _, ...fields } = line;
      facts = { ...facts, ...fields };
    }
    truncated ||= line.type === "cut";
  }
  const text = results.findLast((each) => each.main)?.text ?? null;
  const execution = Object.assign(new Execution(outputs), { text, results, truncated }, facts);
  if (check && (execution.error || execution.exitCode)) throw failureOf(execution);
  return execution;
}

function failureOf(execution: Execution): CommandFailedError {
  const { error, exitCode, stderr } = execution;
  const parts = error
    ? [error.name, error.value.slice(0, 1000)]
    : [`the command ended with code ${exitCode}`, stderr.slice(-1000).trim()];
  const hint = "The error's `execution` holds the output, and any traceback.";
  const failure = new CommandFailedError(parts.filter(Boolean).join(": "), hint);
  return Object.assign(failure, { execution });
}
