// Made by scripts/make_typescript.py. Do not edit.

export interface AccessibilityTree {
  /** Each is followed by its children. */
  nodes: Node[];
  truncated: boolean;
}

export interface ActOptions {
  /** Of Anthropic's or OpenAI's computer-use tool, or a list. */
  action: unknown;
  /** Of the screenshot, and of the action's coordinates. */
  scale?: number;
  format?: "png" | "jpeg";
  /** Of a JPEG. */
  quality?: number;
  /** The most seconds to wait for stillness. */
  settle?: number;
}

export interface Acted {
  width: number;
  height: number;
  /** In a screenshot of the same scale. */
  cursor: [number, number];
  format: "png" | "jpeg";
  /** In base64. */
  screenshot: string;
}

export interface AgentInfo {
  name: string;
  /** The name of its definition. */
  agent: string;
  /** What it calls itself, with its version. */
  program: string | null;
  state: "starting" | "idle" | "working" | "waiting" | "ended";
  /** Why it ended, with its last output. */
  endDetail: string | null;
  /** The one that runs, and then those that wait. */
  turns: string[];
  /** Permission requests that wait for an answer. */
  requests: Question[];
  cwd: string | null;
  permissions: string;
  processId: string;
  /** Seconds since 1970. */
  started: number;
}

export interface AgentOptions {
  /** A definition's name. */
  agent: string;
  /** For a second of a kind. By default, `agent`. */
  name?: string | null;
  cwd?: string | null;
  env?: Record<string, string>;
  user?: string | null;
  permissions?: "allow" | "ask" | "deny";
  /** The agent's own, such as `model`. */
  options?: Record<string, string>;
}

export interface Allowance {
  settings: TeamInfo;
  team: Standing;
  key: Standing | null;
  rates: RateCard;
}

export interface Answer {
  /** `allow` or `deny`, for once, or an option's id. */
  option: string;
}

export interface Approval {
  code: string;
}

export interface AutoSnapshots {
  /** Seconds of running between two. */
  interval: number;
  /** How many of the newest stay. */
  keep?: number;
  /** Seconds after which each goes. */
  maxAge?: number | null;
  memory?: boolean;
}

/** With both, a request that the sandbox has not signed is signed too. */
export interface Aws {
  region?: string | null;
  service?: string | null;
}

export interface Backup {
  /** Running sandboxes that are in it as last saved, if ever. */
  unsaved: string[];
}

export interface BackupOptions {
  /** A new one, on the server's host. */
  folder: string;
}

export interface BuildOptions {
  /** By registry, for images that must be pulled. Not kept. */
  logins?: Record<string, LoginInput>;
  /** `microvm` or `gvisor`. */
  engine?: string | null;
  cpus?: number | null;
  memoryMib?: number | null;
  diskMib?: number | null;
  /** "none", "packages" (the default), "public", or {"allow": [], "deny": []}. */
  network?: unknown;
  /** Names. */
  secrets?: string[] | null;
  name: string;
  upload?: string | null;
  /** Its text, in place of `file`. */
  dockerfile?: string | null;
  /** Its path in the upload. */
  file?: string;
  /** In place of the upload's .dockerignore. */
  ignore?: string | null;
  /** Values for ARG. */
  args?: Record<string, string>;
  /** A stage. By default the last. */
  target?: string | null;
  noCache?: boolean;
  /** Base64, by id, for --mount=type=secret. */
  buildSecrets?: Record<string, string>;
}

export interface CallerInfo {
  name: string;
  role: string;
  team: string;
  teamId: string;
  /** Those that it can act in, or move its session to. */
  teams: string[];
  actions: string[];
  /** Null on the Unix socket. */
  key: KeyInfo | null;
}

export interface CdpOptions {
  /** Seconds. */
  expiresIn?: number;
}

export interface CertificateOptions {
  /** The line in a .pub file. */
  publicKey: string;
  /** Seconds. */
  expiresIn?: number;
}

export interface Changes {
  /** Restored ahead of demand. */
  poolSize: number;
}

export interface Claim {
  code: string;
  /** By default the one that its giver has for it. */
  name?: string | null;
}

export interface Click {
  /** Held meanwhile. */
  keys?: string | null;
  /** By default, where the pointer is. */
  x?: number | null;
  y?: number | null;
  type?: "click";
  button?: "left" | "middle" | "right" | "back" | "forward";
  count?: number;
}

export interface Clipboard {
  text: string;
}

export interface ClipboardText {
  text: string;
}

export interface CodeError {
  name: string;
  value: string;
  traceback: string;
}

export interface CodeOptions {
  code: string;
  /** By default the context's, or Python. */
  language?: "python" | "javascript" | "shell" | null;
  /** Seconds. */
  timeout?: number | null;
  /** Answer with events as they come. */
  stream?: boolean;
  /** It is made at first use. */
  context?: string | null;
}

export interface Collected {
  /** Null until the login is approved. */
  apiKey: string | null;
}

export interface CommandOptions {
  /** `cmd` is for ENTRYPOINT. Empty, it is the CMD. */
  entrypoint?: boolean;
  /** A shell line, or an argv. */
  cmd: string | string[];
  cwd?: string | null;
  env?: Record<string, string>;
  user?: string | null;
  /** Base64 data, or true to keep it open. */
  stdin?: string | boolean;
  /** Seconds. */
  timeout?: number | null;
  pty?: TerminalSize | null;
}

export interface ConsoleEntry {
  id: number;
  /** Seconds since 1970. */
  time: number;
  tab: string;
  level: "debug" | "log" | "info" | "warning" | "error";
  text: string;
  url: string | null;
}

export interface ContextInfo {
  name: string;
  language: string;
  /** Where it starts. */
  cwd: string | null;
  user: string | null;
  /** More code starts an ended one again. */
  state: "running" | "ended";
  /** Why it ended, with its last output. */
  endDetail: string | null;
  processId: string;
  /** Seconds since 1970. */
  started: number;
}

export interface ContextOptions {
  /** By default one is made up. */
  name?: string | null;
  language?: "python" | "javascript" | "shell";
  cwd?: string | null;
  env?: Record<string, string>;
  user?: string | null;
}

export interface Crash {
  part: "screen" | "browser";
  /** Seconds since 1970. */
  time: number;
  cause: string;
  lastOutput: string;
}

export interface Definition {
  /** It speaks ACP on standard input and output. */
  command: string[];
  /** Its own interface, for a person. */
  terminal?: string[] | null;
  /** One that has it. */
  image?: string | null;
  /** It needs one of these secrets. Hosts alone will do for each. */
  keys?: Record<string, Key>;
  env?: Record<string, string>;
  /** The agent's own, such as `model`. */
  options?: Record<string, string>;
  /** For ACP's `authenticate`. */
  authMethod?: string | null;
}

export interface DefinitionInfo {
  /** It speaks ACP on standard input and output. */
  command: string[];
  /** Its own interface, for a person. */
  terminal: string[] | null;
  /** One that has it. */
  image: string | null;
  /** It needs one of these secrets. Hosts alone will do for each. */
  keys: Record<string, Key>;
  env: Record<string, string>;
  /** The agent's own, such as `model`. */
  options: Record<string, string>;
  /** For ACP's `authenticate`. */
  authMethod: string | null;
  name: string;
  builtIn: boolean;
}

export interface DesktopInfo {
  width: number;
  height: number;
  cursor: [number, number];
  /** The file that the screen is recorded to. */
  recording: string | null;
  /** The latest, each restarted. */
  crashes: Crash[];
}

export interface DialogAnswer {
  /** Seconds. */
  timeout?: number;
  accept?: boolean;
  /** For a prompt. */
  text?: string | null;
}

export interface Download {
  name: string;
  path: string;
  size: number;
  /** Seconds since 1970. */
  modified: number;
  done: boolean;
}

export interface Drag {
  /** Held meanwhile. */
  keys?: string | null;
  type?: "drag";
  /** One alone is its end. */
  path: [number, number][];
  button?: "left" | "middle" | "right" | "back" | "forward";
}

export interface Event {
  /** Rises. Give the last one seen as `after`. */
  id: number;
  /** Seconds since 1970. */
  time: number;
  sandboxId: string;
  name: string | null;
  state: "creating" | "running" | "paused" | "stopped" | "failed" | "deleting" | "deleted";
  reason: string;
}

export interface Execution {
  id: string;
  context: string;
  /** Why the context had lost its state, if it had. */
  restartReason: string | null;
  stdout: string;
  stderr: string;
  /** The value of the last expression. */
  text: string | null;
  results: Shown[];
  truncated: boolean;
  endReason: "finished" | "failed" | "interrupted" | "timeout" | "crashed";
  error: CodeError | null;
  /** Of a shell's command. */
  exitCode: number | null;
}

export interface Explanation {
  verdict: "allowed" | "denied";
  /** The one that decides, if one does. */
  rule: string | null;
  reason: string;
  /** How to allow what is denied. */
  hint: string | null;
  /** Those that the gateway would try. */
  addresses: string[];
  /** Why what is allowed can't be reached. */
  error: string | null;
  opensTls: boolean;
  /** The names of those that are for this request. */
  secrets: string[];
  handler: string | null;
}

export interface FileEntry {
  name: string;
  path: string;
  kind: "file" | "directory" | "symlink" | "other";
  size: number;
  mode: number;
  /** Seconds since 1970. */
  modified: number;
  /** Where a symbolic link points. */
  target: string | null;
}

export interface Filling {
  /** Seconds. */
  timeout?: number;
  /** CSS, text=WORDS or ref=NUMBER. */
  selector: string;
  /** For a list, an option's label or value. */
  text: string;
  /** Then press Enter. */
  submit?: boolean;
}

export interface ForkOptions {
  count?: number;
  /** In a fleet: those that its host must have. */
  labels?: Record<string, string> | null;
}

export interface GivenSecrets {
  secrets: string[];
}

export interface Health {
  ok: boolean;
}

export interface Held {
  running: number;
  cpus: number;
  memoryMib: number;
  storageMib: number;
  /** In this month. */
  spend: number;
}

export interface HostInfo {
  id: string;
  name: string;
  role: "host" | "replica";
  state: "ready" | "draining" | "drained" | "restarting" | "silent" | "lost";
  region: string | null;
  labels: Record<string, string>;
  address: string;
  version: string;
  isolations: string[];
  cpus: number;
  memoryMib: number;
  freeMemoryMib: number;
  running: number;
  /** In any state. */
  sandboxes: number;
  /** Of what the bucket has too. */
  cacheBytes: number;
  /** From the bucket, since the server started. */
  fetchedBytes: number;
  /** Seconds since 1970. */
  lastSeen: number;
  /** Why a drain can't go on. */
  stuck: string | null;
}

export interface ImageInfo {
  id: string;
  /** Null once another image has taken it. */
  name: string | null;
  origin: "built-in" | "registry" | "archive" | "build";
  /** Of the root image. Null until a built-in one is built. */
  digest: string | null;
  /** By which its registry knows it. */
  manifestDigest: string | null;
  sizeBytes: number;
  /** Seconds since 1970. */
  created: number | null;
  /** Up to 100 sandboxes, snapshots and templates. */
  usedBy: string[];
  /** Null if its files are missing or damaged. */
  settings: Settings | null;
  /** Those of a built-in image's recipe. */
  packages: string[] | null;
}

export interface ImportOptions {
  /** From POST /v1/uploads. */
  upload: string;
  /** By default the archive's own, if it has one. */
  name?: string | null;
  /** Which of the archive's images. */
  pick?: string | null;
}

export interface Input {
  gestures: (Move | Click | MouseButton | Scroll | Drag | Type | Press | Wait)[];
}

/** How its secret is usually set. This is for the error that says to set it. */
export interface Key {
  hosts?: string[];
  header?: string | null;
}

export interface KeyChanges {
  /** What is left out stays. */
  limits: Limits;
}

export interface KeyInfo {
  id: string;
  /** For a login or a session, the person's. */
  name: string;
  kind: "key" | "token" | "login" | "session";
  role: string;
  /** Null for all that its role allows. */
  scopes: string[] | null;
  limits: Limits;
  sandboxId: string | null;
  /** The credential that it ends with. */
  parentId: string | null;
  expiresAt: number | null;
  lastUsed: number | null;
  /** Seconds since 1970. */
  created: number;
}

export interface KeyOptions {
  name: string;
  role?: "viewer" | "member" | "admin" | "operator";
  /** Actions, such as `files:read` or `files:*`. */
  scopes?: string[] | null;
  /** Seconds. By default it never expires. */
  expiresIn?: number | null;
  limits?: Limits | null;
}

export interface Keys {
  /** A JSON Web Key Set. */
  keys: Record<string, string>[];
}

export interface LaunchOptions {
  cmd: string | string[];
  cwd?: string | null;
  env?: Record<string, string>;
  user?: string | null;
  /** The most seconds to wait for a new window. */
  wait?: number;
}

export interface Launched {
  processId: string;
  /** Null if none came in time. */
  window: Window | null;
}

/** Null is no limit. */
export interface Limits {
  /** Sandboxes that run at once. */
  running?: number | null;
  /** The sum of their sizes. */
  cpus?: number | null;
  /** The sum of their sizes. */
  memoryMib?: number | null;
  /** As measured on the host's disk. */
  storageMib?: number | null;
  requestsPerMinute?: number | null;
  /** In a calendar month, UTC, by the rate card. */
  spend?: number | null;
  /** The share of `spend` at which to warn. By default, 0.8. */
  spendWarning?: number | null;
}

export interface Link {
  /** For a browser or curl. */
  url: string;
  /** For a program, which sends `headers` to it. */
  baseUrl: string;
  headers: Record<string, string>;
  token: string | null;
  /** Seconds since 1970. */
  expiresAt: number | null;
}

export interface LinkOptions {
  /** Seconds. */
  expiresIn?: number;
  /** With any query and fragment. */
  path?: string;
  /** Make the preview public, and give no token. */
  public?: boolean;
}

export interface LocalAuthority {
  /** PEM. */
  certificate: string;
}

/** A user's name and password, or else an identity token. */
export interface LoginInput {
  username?: string;
  password?: string;
  identityToken?: string;
}

export interface LoginOutput {
  url: string;
  /** For the person to type at `url`. */
  code: string;
  /** For collecting the key. */
  secret: string;
  expiresIn: number;
}

export interface Loopback {
  url: string;
  apiKey: string;
}

export interface MkdirOptions {
  path: string;
  user?: string | null;
}

export interface MountInfo {
  /** Null for a host folder, and for a copy of a volume. */
  volume: string | null;
  folder: string | null;
  readOnly: boolean;
  sizeMib: number | null;
}

export interface MountOptions {
  /** A volume's id or name. */
  volume?: string | null;
  /** A path on the server's host. */
  folder?: string | null;
  /** The default is true for a folder alone. */
  readOnly?: boolean | null;
}

export interface MouseButton {
  /** Held meanwhile. */
  keys?: string | null;
  /** By default, where the pointer is. */
  x?: number | null;
  y?: number | null;
  type: "mouse_down" | "mouse_up";
  button?: "left" | "middle" | "right" | "back" | "forward";
}

export interface Move {
  /** Held meanwhile. */
  keys?: string | null;
  x: number;
  y: number;
  type?: "move";
}

export interface MoveOptions {
  path: string;
  user?: string | null;
  to: string;
}

export interface Navigation {
  /** Seconds. */
  timeout?: number;
  url: string;
  newTab?: boolean;
  /** Whether to wait until all of the page has loaded. */
  wait?: boolean;
}

export interface NetworkInfo {
  policy: string | Record<string, unknown>;
}

export interface NetworkOptions {
  /** "none", "packages" (the default), "public", or {"allow": [], "deny": []}. */
  policy: unknown;
}

export interface NewKey {
  id: string;
  /** For a login or a session, the person's. */
  name: string;
  kind: "key" | "token" | "login" | "session";
  role: string;
  /** Null for all that its role allows. */
  scopes: string[] | null;
  limits: Limits;
  sandboxId: string | null;
  /** The credential that it ends with. */
  parentId: string | null;
  expiresAt: number | null;
  lastUsed: number | null;
  /** Seconds since 1970. */
  created: number;
  /** It is shown only now. A retry replaces it. */
  secret: string;
}

export interface NewWebhook {
  id: string;
  url: string;
  /** Null for all. */
  states: ("creating" | "running" | "paused" | "stopped" | "failed" | "deleting" | "deleted")[] | null;
  /** The id of the last event that it took. */
  delivered: number;
  /** Of the event that is being sent. */
  failures: number;
  lastError: string | null;
  /** Seconds since 1970. */
  created: number;
  /** For checking signatures. It is shown only now. */
  secret: string;
}

export interface Node {
  depth: number;
  role: string;
  name: string;
  value: string | null;
  url: string | null;
  states: string[];
  /** For the selector ref=NUMBER, until the page changes. */
  ref: number | null;
}

export interface OAuth {
  tokenUrl: string;
  clientId: string;
  /** Whether a value is the client's secret, or a refresh token. */
  grant?: string;
  scope?: string | null;
  audience?: string | null;
}

export interface PageClick {
  /** Seconds. */
  timeout?: number;
  /** CSS, text=WORDS or ref=NUMBER. */
  selector: string;
  button?: "left" | "middle" | "right";
  count?: number;
}

export interface PageText {
  text: string;
  truncated: boolean;
}

export interface PortState {
  port: number;
  listening: boolean;
}

export interface Press {
  type?: "press";
  /** Such as "enter" or "ctrl+shift+t". */
  keys: string;
  repeat?: number;
  /** Seconds that the keys stay down. */
  hold?: number;
}

export interface PreviewChanges {
  /** Whether anyone may open it, with no link. */
  public?: boolean | null;
  /** Whether the app is given localhost:PORT as Host and Origin. */
  asLocalhost?: boolean | null;
  /** Whether it may have them while private. They can read its links. */
  serviceWorkers?: boolean | null;
}

export interface PreviewInfo {
  port: number;
  /** With no token. */
  url: string;
  public: boolean;
  asLocalhost: boolean;
  serviceWorkers: boolean;
  /** Seconds since 1970. */
  created: number;
}

export interface ProcessInfo {
  id: string;
  cmd: string | string[];
  pty: boolean;
  /** Inside the sandbox. */
  pid: number | null;
  /** `lost`: the sandbox ended first, so there is no exit code. */
  state: "running" | "ended" | "lost";
  /** 128 + the signal's number, after a signal. */
  exitCode: number | null;
  signal: number | null;
  endReason: string | null;
  /** Seconds since 1970. */
  started: number;
  ended: number | null;
  outputBytes: number;
}

export interface Prompt {
  text: string;
}

export interface PruneOptions {
  /** Images that have a name too. */
  all?: boolean;
}

export interface Pruned {
  images: string[];
  freedBytes: number;
}

export interface PublishOptions {
  /** The same port, on the sandbox's address. */
  dedicated?: "ipv4" | "ipv6" | null;
  /** Addresses or ranges. */
  allowFrom?: string[];
}

export interface PublishedInfo {
  /** The same port, on the sandbox's address. */
  dedicated: "ipv4" | "ipv6" | null;
  /** Addresses or ranges. */
  allowFrom: string[];
  port: number;
  /** With `host_port`, what clients connect to. */
  host: string;
  hostPort: number;
  /** Seconds since 1970. */
  created: number;
  /** Why this server could not open it again. */
  error: string | null;
}

export interface PullOptions {
  /** By registry, for images that must be pulled. Not kept. */
  logins?: Record<string, LoginInput>;
  reference: string;
}

export interface Question {
  id: string;
  title: string;
  options: Record<string, string>[];
}

export interface RateCard {
  currency: string;
  cpuHour: number;
  memoryGibHour: number;
  runningHour: number;
  storageGibMonth: number;
  gbIn: number;
  gbOut: number;
}

export interface Recording {
  path: string;
  size: number;
}

export interface RecordingOptions {
  /** A new .mp4 or .webm. */
  path: string;
  fps?: number;
}

export interface Resolution {
  width: number;
  height: number;
}

/** Any of these needs a sandbox that is stopped. */
export interface ResumeOptions {
  cpus?: number | null;
  memoryMib?: number | null;
  diskMib?: number | null;
  engine?: string | null;
  init?: "systemd" | "none" | null;
}

/** Null is the server's setting for the first two, and no limit for the next two. */
export interface Retention {
  auditDays?: number | null;
  usageDays?: number | null;
  snapshotDays?: number | null;
  /** For commands that have ended. */
  outputDays?: number | null;
  /** Leave nothing of a sandbox that is deleted. */
  zero?: boolean | null;
}

export interface Revocation {
  /** One link, or its token. */
  link?: string | null;
  /** All of this port's links. */
  port?: number | null;
}

export interface RewindOptions {
  /** An id or a name. */
  snapshot: string;
  /** False goes back to the files alone. */
  memory?: boolean | null;
}

export interface RuleChanges {
  /** From both lists, before any are added. */
  remove?: unknown[];
  allow?: unknown[];
  deny?: unknown[];
}

export interface Sample {
  time: number;
  /** Cores in use. */
  cpu: number;
  memoryBytes: number;
}

/** What is left out stays as it is. */
export interface SandboxChanges {
  /** Seconds from now. */
  lifetime?: number | null;
  /** What happens then. */
  onExpiry?: "delete" | "stop" | "pause";
  /** Seconds of idleness after which it is paused. */
  idleTimeout?: number | null;
  /** A number alone is the interval. */
  autoSnapshots?: AutoSnapshots | null;
  /** In place of all that it has. */
  tags?: Record<string, string>;
}

export interface SandboxInfo {
  id: string;
  name: string | null;
  state: "creating" | "running" | "paused" | "stopped" | "failed" | "deleting";
  /** Why it came to be in that state. */
  stateReason: string | null;
  /** Why a failed sandbox ended. */
  endReason: string | null;
  /** The tail of its console. The guest wrote it. */
  endDetail: string | null;
  engine: string;
  isolation: "kvm" | "gvisor" | "emulated";
  image: string;
  init: string | null;
  nested: boolean;
  cpus: number;
  memoryMib: number;
  diskMib: number;
  /** Its policy. */
  network: string | Record<string, unknown>;
  secrets: string[];
  tags: Record<string, string>;
  /** By path. */
  volumes: Record<string, MountInfo>;
  throwaway: boolean;
  /** When its lifetime runs out. */
  expiresAt: number | null;
  onExpiry: "delete" | "stop" | "pause";
  idleTimeout: number | null;
  autoSnapshots: AutoSnapshots | null;
  /** If it has ever had to come back from a saved state, when that was saved. */
  recoveredFrom: number | null;
  /** The sandbox that this one was forked from. */
  parentId: string | null;
  /** The snapshot that this one was created from. */
  snapshotId: string | null;
  /** The template that it was created from. */
  template: string | null;
  /** The key whose limits and usage it counts in. */
  keyId: string | null;
  /** Null while it is in a fleet's bucket alone. */
  hostId: string | null;
  region: string | null;
  /** Those that its host must have. */
  labels: Record<string, string>;
  /** Seconds since 1970. */
  created: number;
}

export interface SandboxOptions {
  /** By registry, for images that must be pulled. Not kept. */
  logins?: Record<string, LoginInput>;
  /** `microvm` or `gvisor`. */
  engine?: string | null;
  cpus?: number | null;
  memoryMib?: number | null;
  diskMib?: number | null;
  /** "none", "packages" (the default), "public", or {"allow": [], "deny": []}. */
  network?: unknown;
  /** Names. */
  secrets?: string[] | null;
  /** A name or id here, a template, or a registry's image. */
  image?: string | null;
  /** An id or a name. */
  snapshot?: string | null;
  env?: Record<string, string>;
  /** Needs the engine `microvm`. */
  init?: "systemd" | "none" | null;
  /** Give the guest /dev/kvm. Needs a host with KVM. */
  nested?: boolean | null;
  /** Start the image's ENTRYPOINT and CMD. */
  entrypoint?: boolean;
  /** In a fleet: where it, and all that it stores, stay. */
  region?: string | null;
  /** Seconds from now. */
  lifetime?: number | null;
  /** What happens then. */
  onExpiry?: "delete" | "stop" | "pause";
  /** Seconds of idleness after which it is paused. */
  idleTimeout?: number | null;
  /** A number alone is the interval. */
  autoSnapshots?: AutoSnapshots | null;
  /** NAME, NAME:VERSION or an id. */
  template?: string | null;
  /** False takes only the snapshot's files. */
  memory?: boolean | null;
  /** Give it this coding agent's image, model key and host. */
  agent?: string | null;
  name?: string | null;
  tags?: Record<string, string>;
  /** Delete it when no request has used it for 10 s. */
  throwaway?: boolean;
  /** By path. A string is a volume's id or name. */
  volumes?: Record<string, MountOptions> | null;
  /** Seconds to wait for room, if there is none. */
  queueTimeout?: number | null;
  /** In a fleet: those that its host must have. */
  labels?: Record<string, string> | null;
}

export interface Script {
  /** Seconds. */
  timeout?: number;
  /** JavaScript. A promise is awaited. */
  script: string;
}

export interface Scroll {
  /** Held meanwhile. */
  keys?: string | null;
  /** By default, where the pointer is. */
  x?: number | null;
  y?: number | null;
  type?: "scroll";
  direction?: "up" | "down" | "left" | "right";
  /** Clicks of the wheel. */
  amount?: number;
}

export interface Secret {
  secret: string;
}

export interface SecretInfo {
  /** A name, or `Name: text with {}`. */
  header: string | null;
  /** The user, whose password the value is. */
  basic: string | null;
  query: string | null;
  aws: Aws | null;
  oauth: OAuth | null;
  hosts: string[];
  name: string;
  /** What a sandbox has in the variable of that name. */
  placeholder: string;
  valueCount: number;
  /** Seconds since 1970. */
  created: number;
  updated: number;
}

/** Without `hosts`, an existing secret keeps its hosts and its way. */
export interface SecretOptions {
  /** A name, or `Name: text with {}`. */
  header?: string | null;
  /** The user, whose password the value is. */
  basic?: string | null;
  query?: string | null;
  aws?: Aws | null;
  oauth?: OAuth | null;
  values: string[];
  hosts?: string[] | null;
  /** With a refresh token. */
  clientSecret?: string | null;
}

export interface ServerInfo {
  version: string;
  pid: number;
  background: boolean;
  /** The default one. */
  engine: string;
  isolation: "kvm" | "gvisor" | "emulated";
  setUp: boolean;
  /** Null for Docker Hub. */
  defaultRegistry: string | null;
  poolSize: number;
  /** In the default engine's pool. */
  poolReady: number;
  /** How many are ready, for each engine in use. */
  pools: Record<string, number>;
  /** Whether any pool is short, an image's or a template's too. */
  filling: boolean;
}

export interface Session {
  /** For the header Cloche-Session, beside the cookie. */
  check: string;
}

/** OCI's own spelling of the names is read too. */
export interface Settings {
  user: string;
  /** Whom commands run as, if there is no `user`. */
  usualUser: string;
  workdir: string;
  env: Record<string, string>;
  entrypoint: string[];
  cmd: string[];
  shell: string[];
  labels: Record<string, string>;
  ports: string[];
  volumes: string[];
  healthcheck: string[];
  stopSignal: string;
  onBuild: string[];
}

export interface Share {
  code: string;
}

export interface Shown {
  /** Whether it is the value of the last expression. */
  main: boolean;
  /** By media type. Binary ones are in base64. */
  data: Record<string, unknown>;
}

export interface SignalOptions {
  signal: number;
}

export interface SnapshotImport {
  name?: string | null;
  /** False keeps the files alone. */
  memory?: boolean;
  /** From POST /v1/uploads. */
  upload: string;
}

export interface SnapshotInfo {
  id: string;
  name: string | null;
  state: "creating" | "ready" | "deleting";
  /** Empty for one that was imported. */
  sandboxId: string;
  automatic: boolean;
  memory: boolean;
  engine: string;
  image: string;
  init: string | null;
  nested: boolean;
  cpus: number;
  memoryMib: number;
  diskMib: number;
  /** With what it shares with other snapshots. */
  sizeBytes: number;
  /** What it added to the store when it was made. */
  addedBytes: number;
  region: string | null;
  expiresAt: number | null;
  /** Seconds since 1970. */
  created: number;
}

export interface SnapshotOptions {
  name?: string | null;
  /** False keeps the files alone. */
  memory?: boolean;
}

export interface SshCertificate {
  /** As in a known_hosts file, after the host's name. */
  hostKey: string;
  host: string;
  /** Null until there is a key or a certificate to use it. */
  port: number | null;
  /** For the file KEY-cert.pub. */
  certificate: string;
  /** The name to log in with. */
  user: string;
  /** Seconds since 1970. */
  expiresAt: number;
}

export interface SshKeyInfo {
  id: string;
  name: string;
  publicKey: string;
  fingerprint: string;
  /** Seconds since 1970. */
  created: number;
}

export interface SshKeyOptions {
  name: string;
  /** The line in a .pub file. */
  publicKey: string;
}

export interface SshServer {
  /** As in a known_hosts file, after the host's name. */
  hostKey: string;
  host: string;
  /** Null until there is a key or a certificate to use it. */
  port: number | null;
}

export interface SsoInfo {
  /** Where a browser begins. Null if there is no sign-on. */
  url: string | null;
}

export interface Standing {
  limits: Limits;
  used: Held;
  warning: string | null;
}

export interface StationLink {
  url: string;
  token: string;
  /** Seconds since 1970. */
  expiresAt: number;
}

/** Of one that does not run, all is 0 but its bytes. */
export interface Stats {
  time: number;
  /** Cores in use. */
  cpu: number;
  memoryBytes: number;
  sandboxId: string;
  bytesIn: number;
  bytesOut: number;
  /** The last minutes, the oldest first. */
  history: Sample[];
}

export interface Tab {
  id: string;
  url: string;
  title: string;
  /** The text of one that waits for an answer. */
  dialog: string | null;
  /** HTTP's, after a page's action. */
  status: number | null;
}

/** What is left out stays, inside `limits` and `retention` too. */
export interface TeamChanges {
  limits?: Limits | null;
  retention?: Retention | null;
  /** The ceiling: a policy, or false for none. */
  network?: unknown;
}

export interface TeamInfo {
  id: string;
  name: string;
  limits: Limits;
  retention: Retention;
  /** The ceiling on its sandboxes' policies. */
  network: string | Record<string, unknown> | null;
  /** Seconds since 1970. */
  created: number;
}

export interface TeamOptions {
  limits?: Limits | null;
  retention?: Retention | null;
  /** The ceiling: a policy, or false for none. */
  network?: unknown;
  name: string;
}

export interface TemplateInfo {
  id: string;
  name: string;
  version: number;
  image: string;
  engine: string;
  cpus: number;
  memoryMib: number;
  diskMib: number;
  start: string | string[] | null;
  network: string | Record<string, unknown>;
  secrets: string[];
  poolSize: number;
  poolReady: number;
  region: string | null;
  shared: boolean;
  sizeBytes: number;
  /** Seconds since 1970. */
  created: number;
}

export interface TemplateOptions {
  /** By registry, for images that must be pulled. Not kept. */
  logins?: Record<string, LoginInput>;
  /** `microvm` or `gvisor`. */
  engine?: string | null;
  cpus?: number | null;
  memoryMib?: number | null;
  diskMib?: number | null;
  /** "none", "packages" (the default), "public", or {"allow": [], "deny": []}. */
  network?: unknown;
  /** Names. */
  secrets?: string[] | null;
  /** A name or id here, a template, or a registry's image. */
  image?: string | null;
  /** An id or a name. */
  snapshot?: string | null;
  env?: Record<string, string>;
  /** Needs the engine `microvm`. */
  init?: "systemd" | "none" | null;
  /** Give the guest /dev/kvm. Needs a host with KVM. */
  nested?: boolean | null;
  /** Start the image's ENTRYPOINT and CMD. */
  entrypoint?: boolean;
  /** In a fleet: where it, and all that it stores, stay. */
  region?: string | null;
  name: string;
  /** A shell line, or an argv. */
  start?: string | string[] | null;
  /** It is run until it ends with 0. */
  ready?: string | string[] | null;
  /** Something listens on it. */
  readyPort?: number | null;
  /** `start` has written it. */
  readyOutput?: string | null;
  /** Seconds to get ready. */
  timeout?: number;
  poolSize?: number | null;
}

export interface TerminalSize {
  rows?: number;
  cols?: number;
}

export interface ThrowawayOptions {
  code: string;
  /** By default the context's, or Python. */
  language?: "python" | "javascript" | "shell" | null;
  /** Seconds. */
  timeout?: number | null;
  /** Answer with events as they come. */
  stream?: boolean;
  /** As for a create. */
  sandbox?: SandboxOptions;
}

export interface Ticket {
  /** It serves once, in five minutes. */
  ticket: string;
  /** For a browser, after the server's address. */
  path: string;
}

export interface TicketOptions {
  team?: string | null;
}

export interface TokenOptions {
  /** For the audit log. */
  name?: string;
  /** Actions, such as `files:read` or `files:*`. */
  scopes?: string[] | null;
  /** Seconds. */
  expiresIn?: number;
}

export interface TurnInfo {
  id: string;
  /** Its events, or for a steer the rest of them, come after this. */
  offset: number;
}

export interface Type {
  type?: "type";
  text: string;
}

export interface UploadInfo {
  id: string;
}

export interface UsageRow {
  teamId: string;
  /** An id, or a tag's value. The key `operator` is the Unix socket. */
  group: string;
  name: string | null;
  /** Of the day or the hour, UTC, with an `interval`. */
  start: number | null;
  /** Active, with the engine's own. */
  cpuSeconds: number;
  runningSeconds: number;
  memoryGibHours: number;
  storageGibHours: number;
  bytesIn: number;
  bytesOut: number;
  cost: number;
  currency: string;
}

export interface Value {
  value: unknown;
}

export interface Verification {
  ok: boolean;
  entries: number;
  /** The id of the oldest that is kept. */
  first: number | null;
  /** The last hash. Keep it elsewhere, and `expect` it later. */
  head: string | null;
  problem: string | null;
}

export interface ViewOptions {
  /** Whether the mouse and the keyboard work. */
  interactive?: boolean;
  /** Seconds. */
  expiresIn?: number;
}

export interface VolumeChanges {
  sizeMib: number;
}

export interface VolumeInfo {
  id: string;
  name: string;
  /** The most that it can hold. */
  sizeMib: number;
  /** On the host, as its writer last saved it. */
  storedBytes: number;
  /** A sandbox's id. */
  writer: string | null;
  readers: string[];
  region: string | null;
  /** Seconds since 1970. */
  created: number;
  /** When it was last saved with a change. */
  updated: number | null;
}

export interface VolumeOptions {
  name: string;
  /** The default is 10240. */
  sizeMib?: number | null;
  /** In a fleet: where it, and all that it stores, stay. */
  region?: string | null;
}

export interface Wait {
  type?: "wait";
  seconds: number;
}

export interface WebhookInfo {
  id: string;
  url: string;
  /** Null for all. */
  states: ("creating" | "running" | "paused" | "stopped" | "failed" | "deleting" | "deleted")[] | null;
  /** The id of the last event that it took. */
  delivered: number;
  /** Of the event that is being sent. */
  failures: number;
  lastError: string | null;
  /** Seconds since 1970. */
  created: number;
}

export interface WebhookOptions {
  url: string;
  states?: ("creating" | "running" | "paused" | "stopped" | "failed" | "deleting" | "deleted")[] | null;
}

export interface Window {
  id: number;
  title: string;
  app: string;
  x: number;
  y: number;
  width: number;
  height: number;
  focused: boolean;
  minimized: boolean;
}

export interface AuditEntry {
  /** Empty for a request that was no team's. */
  teamId: string;
  /** Rises by one in each team. */
  id: number;
  /** Seconds since 1970. */
  time: number;
  /** A key's, a token's or a session's. */
  actorId: string | null;
  /** Its name, a person's, `operator` or `server`. */
  actor: string | null;
  address: string | null;
  /** A route's operationId, or what else happened. */
  operation: string;
  target: string | null;
  detail: string | null;
  outcome: "ok" | "refused" | "failed";
  status: number | null;
  /** An error's. */
  code: string | null;
  requestId: string | null;
  previous: string;
  hash: string;
}

export interface LogbookEntry {
  id: number;
  /** Seconds since 1970. */
  time: number;
  /** tcp, udp, icmp, dns, or http for a request that was read. */
  protocol: string;
  host: string;
  port: number | null;
  /** The one that the gateway connected to. */
  address: string | null;
  method: string | null;
  /** Without its query. */
  path: string | null;
  status: number | null;
  verdict: "allowed" | "denied";
  rule: string | null;
  reason: string;
  /** Why what was allowed failed, or was cut. */
  error: string | null;
  /** The names of those that were put in. */
  secrets: string[];
  /** Bytes from the sandbox. For a request, those of its body. */
  sent: number;
  received: number;
  open: boolean;
}

/** The fields whose keys are the user's own, and so keep their spelling. */
export const KEYED = new Set([
  "args",
  "buildSecrets",
  "env",
  "headers",
  "keys",
  "labels",
  "logins",
  "options",
  "pools",
  "tags",
  "volumes",
]);
