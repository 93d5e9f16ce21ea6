import { download, get } from "../api.js";
import { draw, h } from "../dom.js";
import { moment, number } from "../format.js";
import { badge, button, card, choice, empty, heading, live, table } from "../parts.js";

const OUTCOMES = { "": "All results", ok: "Allowed", refused: "Refused", failed: "Failed" };
const COLUMNS = {
  Time: (it) => h("span.quiet", moment(it.time)),
  Who: (it) => [h("span.name", it.actor ?? "Unknown"), h("code.under", it.address)],
  Did: (it) => it.operation.replaceAll("_", " "),
  To: (it) => [h("code", it.target), it.detail && h("code.under", { title: it.detail }, it.detail)],
  Result: (it) => [badge(it.outcome), it.code && h("code.under", it.code)],
};

export default function (signal) {
  let cursors = [];
  const again = () => ((cursors = []), list.refresh());
  const filter = (label) => h("input.grow", { type: "search", "aria-label": label, placeholder: label, onchange: again });
  const filters = { actor: filter("Who, exactly"), target: filter("An id"), outcome: choice("Result", OUTCOMES, again) };
  const list = live(signal, async () => {
    const wanted = Object.fromEntries(Object.entries(filters).map(([name, it]) => [name, it.value.trim()]));
    const page = await get("audit", { ...wanted, cursor: cursors.at(-1), limit: 50 });
    const turn = (label, change) => button(label, () => (change(), list.refresh()), ".small");
    const pages = [cursors.length > 0 && turn("Newer", () => cursors.pop()), page.next_cursor && turn("Older", () => cursors.push(page.next_cursor))];
    const none = empty("audit", "No entries match", "Every change, every read of a sandbox's content and every refusal is listed here.");
    return [table(page.items, COLUMNS, none), pages.some(Boolean) && h("div.row.end.padded", pages)];
  });
  const verdict = h("div", { role: "status", hidden: true });
  async function verify() {
    const { ok, entries, head, problem } = await get("audit/verification");
    const sound = [`All ${number(entries)} entries are sound. The head is `, h("code", head)];
    draw(verdict, ok ? h("p.notice", sound) : h("p.notice.bad", `The chain is broken: ${problem}.`));
    verdict.hidden = false;
  }
  const save = (label, format, name) => button(label, () => download("audit/export", { format }, name));
  const tools = [button("Verify the chain", verify), save("Export JSON", "json", "audit.jsonl"), save("Export CSV", "csv", "audit.csv")];
  return [heading("Audit log", "Who did what, from where, with what result.", tools), verdict, card(null, list, Object.values(filters))];
}
