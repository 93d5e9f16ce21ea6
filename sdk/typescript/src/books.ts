/** Usage, and the audit log. */

import type * as api from "./generated/schemas.js";
import { toText } from "./transport/bytes.js";
import { connect } from "./transport/connection.js";
import { asQuery, bare, checked, type Fields, type ServerOptions } from "./transport/options.js";
import { local } from "./transport/platform.js";

const PAGE = 1000;

/** Times are seconds since 1970, or dates. */
export interface PeriodOptions extends ServerOptions {
  since?: number | Date | undefined;
  until?: number | Date | undefined;
}

/** The times are this month's by default. */
export interface UsageOptions extends PeriodOptions {
  by?: "team" | "key" | "sandbox" | `tag:${string}` | undefined;
  /** Picks one group of those. */
  of?: string | undefined;
  interval?: "day" | "hour" | undefined;
  allTeams?: boolean | undefined;
}

/** `server` takes the log of requests that were no team's, which is the operator's. */
type OfLog = Fields<{ server: boolean }>;

export interface AuditOptions
  extends
    PeriodOptions,
    OfLog,
    Fields<Pick<api.AuditEntry, "actor" | "operation" | "target" | "outcome">> {
  /** 100 by default. */
  limit?: number | undefined;
}

function inPeriod(options: PeriodOptions, own: object = {}) {
  const [connection, { since, until, ...rest }] = connect(options);
  const seconds = (time?: number | Date) => (time instanceof Date ? time.getTime() / 1000 : time);
  const request = asQuery(rest, { since: seconds(since), until: seconds(until), ...own });
  return [connection, request] as const;
}

export class Usage {
  private constructor() {}

  static async report(options: UsageOptions = {}): Promise<api.UsageRow[]> {
    const [connection, request] = inPeriod(options, { format: "json" });
    return connection.items("/v1/usage", request);
  }

  static async csv(options: UsageOptions = {}): Promise<string> {
    const [connection, request] = inPeriod(options, { format: "csv" });
    return toText(await connection.read("/v1/usage", request));
  }

  /** The team's and the key's limits, and what is used of them. */
  static async allowance(options: ServerOptions = {}): Promise<api.Allowance> {
    const [connection, rest] = connect(options);
    return connection.call("GET", "/v1/usage/allowance", bare(rest));
  }
}

export class Audit {
  private constructor() {}

  /** The newest first. */
  static async list(options: AuditOptions = {}): Promise<api.AuditEntry[]> {
    const { limit = 100, ...rest } = checked(options);
    const [connection, request] = inPeriod(rest, { limit: Math.min(limit, PAGE) });
    return connection.items("/v1/audit", request, limit);
  }

  /** As JSON lines, or as CSV if its name ends so. The file appears whole or not at all. */
  static async export(path: string | URL, options: PeriodOptions & OfLog = {}): Promise<void> {
    const format = /\.csv$/i.test(String(path)) ? "csv" : "json";
    const [connection, request] = inPeriod(options, { format });
    await (await local("export()")).save(path, connection.pieces("/v1/audit/export", request));
  }

  /** The server's chain, or with no server that of the export at `path`. `expect` is an earlier `head`. */
  static async verify(
    options: Fields<{ path: string | URL; expect: string }> & OfLog & ServerOptions = {},
  ): Promise<api.Verification> {
    const { path, expect, ...others } = checked(options);
    if (path !== undefined) {
      bare(others).signal?.throwIfAborted();
      return (await local("an export's check")).verifyExport(path, expect);
    }
    const [connection, rest] = connect(others);
    return connection.call("GET", "/v1/audit/verification", asQuery(rest, { expect }));
  }
}
