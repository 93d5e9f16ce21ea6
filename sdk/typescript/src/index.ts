/// <reference lib="esnext.disposable" preserve="true" />
/** The public API. */

export { Agent, Turn } from "./agent.js";
export { Audit, Usage } from "./books.js";
export { Browser } from "./browser.js";
export { Context, Contexts } from "./contexts.js";
export { Desktop } from "./desktop.js";
export { ClocheError } from "./error.js";
export { Events } from "./events.js";
export { Files } from "./files.js";
export * from "./generated/errors.js";
export { Host } from "./host.js";
export { Image } from "./image.js";
export { Key } from "./key.js";
export { Network } from "./network.js";
export { Ports } from "./ports.js";
export { Previews } from "./previews.js";
export { Process } from "./process.js";
export { Sandbox } from "./sandbox.js";
export { Secret, Secrets } from "./secret.js";
export { Snapshot } from "./snapshot.js";
export { SshKey } from "./ssh-key.js";
export { Team } from "./team.js";
export { Template } from "./template.js";
export { Terminal } from "./terminal.js";
export { Tunnel } from "./tunnel.js";
export { Volume } from "./volume.js";
export { Watch } from "./watch.js";
export { Webhook } from "./webhook.js";

export type {
  AgentEvent,
  AgentPlan,
  AgentReady,
  AgentText,
  AgentUpdate,
  PermissionAnswer,
  PermissionRequest,
  ToolCall,
  TurnEnd,
  TurnResult,
} from "./agent-events.js";
export type { AgentDefinition, AgentOptions } from "./agent.js";
export type { Selector } from "./browser.js";
export type { Command, RunOptions, StartOptions } from "./commands.js";
export type { Display, Execution, Output } from "./executions.js";
export type {
  Allowance,
  AuditEntry,
  CodeError,
  ConsoleEntry,
  Crash,
  DesktopInfo,
  Download,
  Event,
  FileEntry,
  Launched as Launch,
  Pruned,
  Recording,
  SshCertificate,
  SshServer,
  Stats,
  Tab,
  UsageRow,
  Verification,
  Window,
} from "./generated/schemas.js";
export type { BuildOptions } from "./image.js";
export type { Identity, NewKey } from "./key.js";
export type { Explanation, NetworkEntry, Policy, Rule } from "./network.js";
export type { Forward, PublishedPort } from "./ports.js";
export type { Link, Preview } from "./previews.js";
export type { Chunk, Result } from "./results.js";
export type { Change, Mount, RunCodeOptions, SandboxOptions } from "./sandbox-options.js";
export type { AccessibilityNode, AccessibilityTree, Observation } from "./screens.js";
export type { TemplateOptions } from "./template.js";
export type { CallOptions, ServerOptions } from "./transport/options.js";
export type { FileEvent } from "./watch.js";
