// A coding agent's events, as a conversation.

import { all, lines, may, post } from "../api.js";
import { field, form } from "../dialogs.js";
import { h } from "../dom.js";
import { actions, badge, button, card, empty, live } from "../parts.js";

const SHOWN = 500;

// Pieces of a message are joined, and a tool call stands once, as it last was.
function take(entries, event) {
  const last = entries.at(-1);
  const same = event.type === "tool_call" && entries.findLast((it) => it.type === event.type && it.id === event.id && it.turn_id === event.turn_id);
  if (same) Object.assign(same, event);
  else if (["message", "thought"].includes(event.type) && last?.type === event.type) last.text += event.text;
  else if (event.type !== "update") entries.push(event);
  if (entries.length > SHOWN) entries.shift();
}

const VIEWS = {
  ready: (it) => h("p.quiet", `${it.program} is ready`),
  prompt: (it) => h("p.said.prompt", it.text),
  steer: (it) => h("p.said.prompt", it.text),
  message: (it) => h("p.said", it.text),
  tool_call: (it) => h("div", h("div.row", badge(it.status), h("code", it.title)), it.output && h("pre.output.quiet", it.output.slice(-2000))),
  plan: (it) => h("div", it.entries.map((step) => h("div.row", badge(step.status), step.content))),
  permission_request: (it) => h("p.quiet", `It asks leave: ${it.title}`),
  permission_answer: (it) => h("p.quiet", it.allowed ? "Allowed" : "Not allowed"),
  turn_end: (it) => h(it.error ? "p.bad" : "p.quiet", `The turn has ended: ${it.error ?? it.stop_reason}`),
};
const viewOf = (it) => (VIEWS[it.type] ?? (() => h("p.said.quiet", it.text)))(it);

export default function (signal, box, path) {
  let [chosen, seen] = [null, new Map()];
  const own = (name = chosen) => `${path}/agents/${encodeURIComponent(name)}`;
  const send = h("div.row.end", button("Cancel the turn", () => post(`${own()}/cancel`)), h("button.primary", { type: "submit" }, "Send"));
  const prompting = h("div", { hidden: true }, form(field("Prompt", "text", { required: true }), send, async (body) => {
    await post(`${own()}/prompt`, body);
    prompting.firstChild.reset();
    view.refresh();
  }));
  const view = live(signal, async () => {
    const agents = await all(`${path}/agents`);
    const agent = agents.find((it) => it.name === chosen) ?? agents[0];
    [chosen, prompting.hidden] = [agent?.name, !(agent && may("commands:write"))];
    if (!agent) return card(null, empty("agent", "No agent has been started", "A coding agent's messages, tool calls and requests appear here as it works.", "cloche agent run claude-code"));
    const known = seen.get(chosen) ?? seen.set(chosen, { offset: 0, entries: [] }).get(chosen);
    // Each read is in the audit log, so an agent that has nothing to do is read only once.
    const mark = [agent.process_id, agent.state, (await all(`${path}/processes`, { limit: 1000 })).find((it) => it.id === agent.process_id)?.output_bytes].join();
    for await (const event of mark === known.mark ? [] : lines("GET", `${own(agent.name)}/events`, { query: { offset: known.offset, follow: false }, signal })) {
      if (event.offset > known.offset) (take(known.entries, event), (known.offset = event.offset));
    }
    known.mark = mark;
    const answer = (it, label, option) => button(label, () => post(`${own()}/requests/${encodeURIComponent(it.id)}`, { option }).then(view.refresh), ".small");
    const question = (it) => h("div.notice.warn.row", { "data-key": it.id }, h("span.grow", it.title), may("commands:write") && actions(answer(it, "Allow", "allow"), answer(it, "Deny", "deny")));
    const others = agents.length > 1 && agents.map((it) => button(it.name, () => ((chosen = it.name), view.refresh()), it === agent ? ".small.primary" : ".small"));
    return card(agent.name, h("div.padded.stack", known.entries.map(viewOf), agent.requests.map(question)), others, badge(agent.state));
  }, 1.5);
  return [view, prompting];
}
