// The policy, and the log of what it allowed and refused.

import { all, call, get, may } from "../api.js";
import { ask, field } from "../dialogs.js";
import { draw, h } from "../dom.js";
import { bytes, moment } from "../format.js";
import { actions, adding, badge, button, card, choice, empty, live, table, toast } from "../parts.js";

const SHOWN = 200;

// The guest chose the name. It goes in a rule only if it can mean nothing but that one host.
function ruleFor({ protocol, host, port }) {
  if (!/^[\w.:-]+$/.test(host) || ["public", "packages", "none"].includes(host) || protocol === "icmp") return null;
  const name = host.includes(":") ? `[${host}]` : host;
  return protocol === "dns" ? name : `${protocol === "udp" ? "udp://" : ""}${name}:${port}`;
}

function rulesOf(policy) {
  const { allow = [], deny = [] } = typeof policy === "string" ? { allow: policy === "none" ? [] : [policy] } : policy;
  const each = (kind) => (it) => ({ kind, name: it.host ?? it });
  return [...allow.map(each("allowed")), ...deny.map(each("denied"))];
}

export default function (signal, box, path) {
  const change = (body) => call("PATCH", `${path}/network`, { body }).then(log.refresh);
  const [rules, verdict] = [h("div"), choice("Verdict", { "": "All", denied: "Denied", allowed: "Allowed" }, () => log.refresh())];
  const ofRules = {
    Rule: (it) => h("code", it.name),
    Verdict: (it) => badge(it.kind),
    "": (it) => may("network:write") && actions(button("Remove", () => change({ remove: [it.name] }), ".small", { "aria-label": `Remove ${it.name}` })),
  };
  const seen = new Map();
  const log = live(signal, async () => {
    const entries = [...seen.values()].slice(-SHOWN);
    const after = entries.find((it) => it.open)?.id - 1 || entries.at(-1)?.id;
    const [{ policy }, news] = await Promise.all([get(`${path}/network`), all(`${path}/network/log`, { cursor: after }, Infinity)]);
    for (const each of news) seen.set(each.id, each);
    for (const key of [...seen.keys()].slice(0, -50 * SHOWN)) seen.delete(key);
    const has = rulesOf(policy);
    draw(rules, table(has, ofRules, h("p.quiet.padded", "Nothing is allowed."), (it) => it.kind + it.name));
    function offer(entry) {
      const rule = entry.verdict === "denied" && !entry.rule && entry.reason.startsWith("no rule") && ruleFor(entry);
      const allow = () => change({ allow: [rule] }).then(() => toast(`Allowed ${rule}`));
      return rule && may("network:write") && !has.some((it) => it.name === rule) && actions(button("Allow this host", allow, ".small", { title: rule }));
    }
    const columns = {
      Time: (it) => h("span.quiet", moment(it.time)),
      To: (it) => [h("code", `${it.host}${it.port ? `:${it.port}` : ""}`), h("code.under", [it.protocol, it.method, it.path, it.status].filter(Boolean).join(" "))],
      Verdict: (it) => [badge(it.verdict), h("span.under", { title: it.error ?? it.reason }, it.error ?? it.reason)],
      Bytes: (it) => `${bytes(it.sent)} out, ${bytes(it.received)} in`,
      "": offer,
    };
    const found = [...seen.values()].filter((it) => [it.verdict, ""].includes(verdict.value)).slice(-SHOWN).reverse();
    return table(found, columns, empty("globe", "No traffic yet", "Each lookup and connection appears here with its verdict. What was refused can be allowed in one click."));
  }, 2);
  const fields = () => [field("Rule", "rule", { required: true, placeholder: "api.example.com" }), field("Verdict", "kind", { options: { allow: "Allow", deny: "Deny" } })];
  const add = () => ask("Add a rule", fields(), "Add", ({ rule, kind }) => change({ [kind]: [rule] }));
  return [card("Policy", rules, may("network:write") && adding("Add a rule", add)), card("Log", log, verdict)];
}
