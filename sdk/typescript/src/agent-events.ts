/** The plain values that a coding agent gives. */

interface Common {
  /** Give it to events(), for those after this. */
  offset: number;
  turnId: string | null;
}

export interface AgentReady extends Common {
  type: "ready";
  program: string;
  /** It remembers its turns from before a restart. */
  resumed: boolean;
}

/** Your "prompt" or "steer", a piece of its "message" or "thought", or why "cut" or "ended". */
export interface AgentText extends Common {
  type: "prompt" | "steer" | "message" | "thought" | "cut" | "ended";
  text: string;
}

/** It comes whole at each change. */
export interface ToolCall extends Common {
  type: "tool_call";
  id: string;
  title: string;
  kind: string;
  /** "pending", "in_progress", "completed" or "failed". */
  status: string;
  paths: string[];
  input: unknown;
  output: string;
}

export interface AgentPlan extends Common {
  type: "plan";
  entries: { content: string; status: string }[];
}

/** Any other of the protocol's updates, such as "usage_update", as the agent sent it. */
export interface AgentUpdate extends Common {
  type: "update";
  kind: string;
  data: unknown;
}

export interface PermissionRequest extends Common {
  type: "permission_request";
  id: string;
  title: string;
  options: { id: string; name: string; kind: string }[];
  toolCallId: string;
  input: unknown;
}

export interface PermissionAnswer extends Common {
  type: "permission_answer";
  id: string;
  option: string | null;
  allowed: boolean;
}

export interface TurnEnd extends Common {
  type: "turn_end";
  /** "end_turn", "cancelled", "error", "crashed", or another of the agent's. */
  stopReason: string;
  error: string | null;
}

/** A newer server may send other types too. */
export type AgentEvent =
  | AgentReady
  | AgentText
  | ToolCall
  | AgentPlan
  | AgentUpdate
  | PermissionRequest
  | PermissionAnswer
  | TurnEnd;

export interface TurnResult {
  id: string;
  prompt: string;
  /** All that the agent said. */
  text: string;
  /** Null while the turn goes on. */
  stopReason: string | null;
  error: string | null;
  events: AgentEvent[];
}

export function turnsIn(events: AgentEvent[]): TurnResult[] {
  const byTurn = new Map<string, AgentEvent[]>();
  for (const event of events) {
    if (event.turnId && !byTurn.get(event.turnId)?.push(event)) byTurn.set(event.turnId, [event]);
  }
  return [...byTurn].map(([id, own]) => summedUp(id, own));
}

function summedUp(id: string, events: AgentEvent[]): TurnResult {
  const paragraphs = [""];
  let [prompt, end] = ["", undefined as TurnEnd | undefined];
  for (const event of events) {
    if (event.type === "message") paragraphs.push(paragraphs.pop() + event.text);
    else if (event.type === "prompt") prompt = event.text;
    else if (event.type === "turn_end") end = event;
    else if (event.type === "tool_call" || event.type === "steer") paragraphs.push("");
  }
  const text = paragraphs.filter(Boolean).join("\n\n");
  return {
    id,
    prompt,
    text,
    stopReason: end?.stopReason ?? null,
    error: end?.error ?? null,
    events,
  };
}
