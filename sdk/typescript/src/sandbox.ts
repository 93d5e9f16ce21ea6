/** Sandboxes. */

import { Agent, type AgentOptions } from "./agent.js";
import { Browser } from "./browser.js";
import { runCode } from "./code.js";
import {
  type Command,
  run,
  Running,
  type RunOptions,
  start,
  type StartOptions,
} from "./commands.js";
import { type Context, type ContextOptions, Contexts } from "./contexts.js";
import { Desktop } from "./desktop.js";
import type { Execution } from "./executions.js";
import { Files } from "./files.js";
import { NameTakenError, SandboxNotFoundError } from "./generated/errors.js";
import type * as api from "./generated/schemas.js";
import { Key, type NewKey } from "./key.js";
import { Network } from "./network.js";
import { Ports, waitForPort } from "./ports.js";
import { Previews, type UrlOptions } from "./previews.js";
import { Process } from "./process.js";
import { create } from "./providing.js";
import { Changing, getOne, idOf, listOf, take } from "./resource.js";
import type { Result } from "./results.js";
import type {
  Change,
  DiffOptions,
  ListOptions,
  Mount,
  RunCodeOptions,
  SandboxOptions,
  TokenOptions,
  UpdateOptions,
} from "./sandbox-options.js";
import { Secrets } from "./secret.js";
import { Snapshot } from "./snapshot.js";
import type { Terminal } from "./terminal.js";
import { gathered } from "./transport/bytes.js";
import { type Connection, connect, type Page, type Request } from "./transport/connection.js";
import { portSegment, segment } from "./transport/messages.js";
import {
  asBody,
  asQuery,
  bare,
  type CallOptions,
  checked,
  type Options,
  type ServerOptions,
} from "./transport/options.js";
import { sleep } from "./transport/waiting.js";

const ALL = "/v1/sandboxes";
const SHELL = 'exec "$SHELL" -l';

export interface Sandbox extends Readonly<Omit<api.SandboxInfo, "network" | "secrets" | "state">> {
  readonly state: api.Event["state"];
}

/**
 * A Linux machine. With `await using`, it is deleted on the way out.
 * Its fields are as of when it was last fetched, refreshed or changed through this object.
 */
export class Sandbox extends Changing implements AsyncDisposable {
  readonly #browser = new Browser(this.connection, `${this.route}/browser`);

  constructor(connection: Connection, info: api.SandboxInfo) {
    super(connection, `${ALL}/${info.id}`);
    take(this, info);
  }

  /** Resolves when it is running. The server refuses by name any option that it lacks. */
  static async create(options: SandboxOptions = {}): Promise<Sandbox> {
    const [connection, { template, volumes, ...rest }] = connect(options);
    const mounts = volumes && Object.entries(volumes).map(([path, it]) => [path, byId(it)]);
    const all = {
      ...rest,
      template: idOf(template),
      volumes: mounts && Object.fromEntries(mounts),
    };
    return new Sandbox(connection, await create(connection, ALL, all));
  }

  static async get(idOrName: string, options: ServerOptions = {}): Promise<Sandbox> {
    return getOne(Sandbox, ALL, idOrName, options);
  }

  /** The options are create()'s, for when no sandbox, failed or not, has the name. */
  static async getOrCreate(
    name: string,
    options: Omit<SandboxOptions, "name"> = {},
  ): Promise<Sandbox> {
    const { url, apiKey, team, signal } = checked(options);
    const unless = (Kind: typeof NameTakenError) => (error: unknown) => {
      if (!(error instanceof Kind)) throw error;
    };
    for (; ; await sleep(0.02, signal)) {
      const box =
        (await Sandbox.get(name, { url, apiKey, team, signal }).catch(
          unless(SandboxNotFoundError),
        )) ?? (await Sandbox.create({ ...options, name }).catch(unless(NameTakenError)));
      if (box && box.state !== "creating" && box.state !== "deleting") return box;
    }
  }

  /** The oldest first. */
  static async list(options: ListOptions = {}): Promise<Sandbox[]> {
    const [connection, { tags = {}, ...rest }] = connect(options);
    const tag = Object.entries(tags).map(([key, value]) => `${key}=${value}`);
    const found = await connection.items<api.SandboxInfo>(ALL, asQuery(rest, { tag }));
    return found.map((info) => new Sandbox(connection, info));
  }

  get browser(): Browser {
    return this.#browser;
  }

  get contexts(): Contexts {
    return new Contexts(this.connection, this.route);
  }

  get desktop(): Desktop {
    return new Desktop(this.connection, `${this.route}/desktop`);
  }

  get files(): Files {
    return new Files(this.connection, `${this.route}/files`);
  }

  get network(): Network {
    return new Network(this.connection, `${this.route}/network`);
  }

  get ports(): Ports {
    return new Ports(this.connection, this.route);
  }

  get previews(): Previews {
    return new Previews(this.connection, `${this.route}/previews`);
  }

  get secrets(): Secrets {
    return new Secrets(this.connection, `${this.route}/secrets`);
  }

  async update(options: UpdateOptions): Promise<void> {
    take(this, await this.connection.call("PATCH", this.route, asBody(options)));
  }

  /** Keep its memory and files on disk, and free its CPU and RAM. Any use wakes it. */
  async pause(options: CallOptions = {}): Promise<void> {
    take(this, await this.#post("pause", bare(options)));
  }

  /** End its processes and keep its files. Any use starts it again. */
  async stop(options: CallOptions = {}): Promise<void> {
    take(this, await this.#post("stop", bare(options)));
  }

  /** Wake it now, or bring a failed one back. The options need one that is stopped. */
  async resume(options: Options<api.ResumeOptions> = {}): Promise<void> {
    take(this, await this.#post("resume", asBody(options)));
  }

  /** Go back to a snapshot, as the same sandbox. `memory: false` takes its files alone. */
  async rewind(
    snapshot: string | Snapshot,
    options: Options<api.RewindOptions, "snapshot"> = {},
  ): Promise<void> {
    take(this, await this.#post("rewind", asBody(options, { snapshot: idOf(snapshot) })));
  }

  /** Resolves when what it has written to its volumes is safe on disk. */
  async syncVolumes(options: CallOptions = {}): Promise<void> {
    take(this, await this.#post("sync", bare(options)));
  }

  /** The files that differ from a snapshot's. */
  async diff(snapshot: string | Snapshot, options: DiffOptions = {}): Promise<Change[]> {
    type Line = Omit<Change, "change"> & { type: Change["change"] };
    const request = asQuery(options, { snapshot: idOf(snapshot) });
    const lines = await gathered(
      this.connection.events<Line>("GET", `${this.route}/diff`, request),
    );
    return lines.map(({ type, ...rest }) => ({ change: type, ...rest }));
  }

  /** Its changes of state, the oldest first. */
  async events(options: Options<{ after: number }> = {}): Promise<api.Event[]> {
    return this.connection.items("/v1/events", asQuery(options, { sandbox: this.id }));
  }

  /**
   * Resolves when all that it held is free. Deleting twice is no error.
   * The volumes that it writes are saved first, unless it is forced.
   */
  async delete(options: Options<{ force: boolean }> = {}): Promise<void> {
    await this.connection.delete(this.route, SandboxNotFoundError, asQuery(options));
    take(this, { state: "deleted" });
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.delete();
  }

  /** Run a shell line or an argv to its end. At `timeout` seconds its whole process tree is killed. */
  async run(cmd: Command, options: RunOptions = {}): Promise<Result> {
    return run(new Running(this.connection, this.route), cmd, options);
  }

  /** Start a command in the background. `stdin: true`, or a terminal, allows write(). */
  async start(cmd: Command, options: StartOptions = {}): Promise<Process> {
    const running = new Running(this.connection, this.route);
    await start(running, cmd, options);
    return new Process(running);
  }

  async process(id: string, options: CallOptions = {}): Promise<Process> {
    const path = `${this.route}/processes/${segment(id)}`;
    return this.#process(await this.connection.call("GET", path, bare(options)));
  }

  /** The oldest first, ended ones too. */
  async processes(options: CallOptions = {}): Promise<Process[]> {
    const found = await this.#items<api.ProcessInfo>("processes", options);
    return found.map((info) => this.#process(info));
  }

  /** Start a shell, or `cmd`, on a terminal, and attach to it. */
  async terminal(
    options: Omit<StartOptions, "pty" | "stdin"> & { cmd?: Command | undefined } = {},
  ): Promise<Terminal> {
    const { cmd = SHELL, ...rest } = checked(options);
    const process = await this.start(cmd, { ...rest, pty: true });
    return process.attach({ offset: 0, signal: rest.signal });
  }

  /** Run Python, or another `language`, in an interpreter that keeps its state. */
  async runCode(code: string, options: RunCodeOptions = {}): Promise<Execution> {
    const { context, ...rest } = checked(options);
    const own = { code, context: typeof context === "object" ? context?.name : context };
    return runCode(this.connection, this.route, rest, own);
  }

  /** A shell whose directory, variables and functions last from one run() to the next. */
  async session(options: Omit<ContextOptions, "language"> = {}): Promise<Context> {
    const { body, signal } = asBody(options, { language: "shell" });
    return this.contexts.create({ ...body, signal });
  }

  /** Start a coding agent, or take the one that has been. `name` is for a second of a kind. */
  async agent(agent: string, options: AgentOptions = {}): Promise<Agent> {
    const info = await this.#post<api.AgentInfo>("agents", asBody(options, { agent }));
    return new Agent(this.connection, this.route, info);
  }

  /** Those that have been started in it, ended ones too. */
  async agents(options: CallOptions = {}): Promise<Agent[]> {
    const found = await this.#items<api.AgentInfo>("agents", options);
    return found.map((info) => new Agent(this.connection, this.route, info));
  }

  /** A private link to a port, good for a day by default. `public` opens the port to anyone. */
  async url(port: number, options: UrlOptions = {}): Promise<string> {
    return (await this.#post<api.Link>(`previews/${portSegment(port)}/links`, asBody(options))).url;
  }

  /** Until something in the sandbox accepts a connection on it, for up to 60 s by default. */
  async waitForPort(port: number, options: Options<{ timeout: number }> = {}): Promise<void> {
    const { timeout = 60, ...rest } = checked(options);
    await waitForPort(this.connection, this.route, port, timeout, bare(rest));
  }

  /** Lets the key's holder log in to this sandbox, for an hour by default. */
  async sshCertificate(
    publicKey: string,
    options: Options<api.CertificateOptions, "publicKey"> = {},
  ): Promise<api.SshCertificate> {
    return this.#post("ssh/certificates", asBody(options, { publicKey }));
  }

  /** What it uses now, as measured on the host. It is not woken. */
  async stats(options: CallOptions = {}): Promise<api.Stats> {
    return this.connection.call("GET", `${this.route}/stats`, bare(options));
  }

  /** Its `secret` serves this sandbox alone, for an hour by default, from a browser too. */
  async token(options: TokenOptions = {}): Promise<NewKey> {
    const { scopes, ...rest } = checked(options);
    const request = asBody(rest, { scopes: listOf(scopes) });
    return new Key(this.connection, await this.#post("tokens", request)) as NewKey;
  }

  async tokens(options: CallOptions = {}): Promise<Key[]> {
    const found = await this.#items<api.KeyInfo>("tokens", options);
    return found.map((info) => new Key(this.connection, info));
  }

  /** Resolves when it is safe on disk. `memory: false` keeps the files alone. */
  async snapshot(options: Options<api.SnapshotOptions> = {}): Promise<Snapshot> {
    return new Snapshot(this.connection, await this.#post("snapshots", asBody(options)));
  }

  /** Copies of this sandbox as it is now, with its memory and processes. All, or none. */
  async fork(count = 1, options: Options<api.ForkOptions, "count"> = {}): Promise<Sandbox[]> {
    const page = await this.#post<Page<api.SandboxInfo>>("fork", asBody(options, { count }));
    return page.items.map((info) => new Sandbox(this.connection, info));
  }

  #post<T>(part: string, request: Request): Promise<T> {
    return this.connection.call("POST", `${this.route}/${part}`, request);
  }

  #items<T>(part: string, options: CallOptions): Promise<T[]> {
    return this.connection.items(`${this.route}/${part}`, bare(options));
  }

  #process(info: api.ProcessInfo): Process {
    return new Process(Object.assign(new Running(this.connection, this.route), { info }));
  }
}

function byId(mount: Mount): unknown {
  if (typeof mount !== "object" || mount === null) return mount;
  return "id" in mount
    ? mount.id
    : "volume" in mount
      ? { ...mount, volume: idOf(mount.volume) }
      : mount;
}
