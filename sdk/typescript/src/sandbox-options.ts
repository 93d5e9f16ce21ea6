/** What a sandbox's calls take and give. Times are in seconds. */

import type { CodeOptions } from "./code.js";
import type { Context } from "./contexts.js";
import type * as api from "./generated/schemas.js";
import type { Image } from "./image.js";
import type { Policy } from "./network.js";
import type { Snapshot } from "./snapshot.js";
import type { Template } from "./template.js";
import type { CallOptions, Fields, ServerOptions } from "./transport/options.js";
import type { Volume } from "./volume.js";

export interface MachineOptions {
  /** A name, a registry's reference, or the path of an archive or an OCI layout. */
  image?: string | URL | Image | undefined;
  snapshot?: string | Snapshot | undefined;
  /** "packages" by default. */
  network?: Policy | undefined;
}

/** A volume, or a folder of the host's. */
export type Mount =
  | string
  | Volume
  | { volume: string | Volume; readOnly?: boolean }
  | { folder: string; readOnly?: boolean };

/** What is left out stays as it is, and false or null takes a setting away. */
export interface UpdateOptions
  extends Fields<Pick<api.SandboxChanges, "tags" | "onExpiry">>, CallOptions {
  /** Seconds from now, after which `onExpiry` is done. */
  lifetime?: number | false | null | undefined;
  /** Seconds of idleness, after which it is paused. */
  idleTimeout?: number | false | null | undefined;
  /** A number alone is the interval. */
  autoSnapshots?: number | api.AutoSnapshots | false | null | undefined;
}

type Reshaped = keyof MachineOptions | keyof api.SandboxChanges | "template" | "volumes";

export interface SandboxOptions
  extends Fields<api.SandboxOptions, Reshaped>, MachineOptions, UpdateOptions, ServerOptions {
  template?: string | Template | undefined;
  /** By path. */
  volumes?: Record<string, Mount> | undefined;
}

export interface ListOptions extends ServerOptions {
  /** It has all of these. */
  tags?: Record<string, string> | undefined;
  /** It is in any of these. */
  state?: api.SandboxInfo["state"] | readonly api.SandboxInfo["state"][] | undefined;
}

export interface RunCodeOptions extends CodeOptions, Fields<Pick<api.CodeOptions, "language">> {
  /** It is made when its name is first used. Each language has one by default. */
  context?: string | Context | undefined;
}

export interface DiffOptions extends CallOptions {
  /** Only those under this absolute path. */
  path?: string | undefined;
  patch?: boolean | undefined;
}

export interface Change {
  change: "added" | "changed" | "removed";
  path: string;
  kind: api.FileEntry["kind"];
  /** A unified diff, if one was asked for and the file is text of up to 1 MiB. */
  patch: string | null;
}

export interface TokenOptions extends Fields<api.TokenOptions, "scopes">, CallOptions {
  scopes?: string | readonly string[] | undefined;
}
