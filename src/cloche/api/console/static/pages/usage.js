// What the team has used and what that cost, beside its limits.

import { all, download, get } from "../api.js";
import { chart } from "../charts.js";
import { h } from "../dom.js";
import { bytes, duration, fine, mib, money, number } from "../format.js";
import { button, card, choice, empty, heading, live, named, table, tile } from "../parts.js";

const [HOUR, DAY, FETCHED, SHOWN] = [3600, 86400, 5000, 100];
const RANGES = { month: "This month", day: "Last 24 hours", week: "Last 7 days", quarter: "Last 90 days" };

function period(range) {
  const [now, step] = [new Date(), range === "day" ? HOUR : DAY];
  const last = Math.floor(now / 1000 / step) * step;
  const count = { month: now.getUTCDate(), day: 24, week: 7, quarter: 90 }[range];
  const parts = step === HOUR ? { hour: "numeric", minute: "2-digit" } : { month: "short", day: "numeric", timeZone: "UTC" };
  const starts = Array.from({ length: count }, (_, at) => last - (count - 1 - at) * step);
  return { starts, interval: step === HOUR ? "hour" : "day", at: (time) => new Date(time * 1000).toLocaleString([], parts) };
}

function standing({ team: { limits, used }, rates }) {
  const one = (label, name, show) => tile(label, show(used[name]), limits[name] == null ? null : show(limits[name]), used[name] / limits[name]);
  const spend = one("Spent this month", "spend", (it) => money(it, rates.currency));
  return h("div.tiles", spend, one("Running", "running", number), one("CPUs", "cpus", number), one("Memory", "memory_mib", mib), one("Storage", "storage_mib", mib));
}

export default function (signal) {
  const range = choice("Period", RANGES, () => (charts.refresh(), groups.refresh()));
  const by = choice("Group by", { sandbox: "By sandbox", key: "By key", tag: "By tag" }, () => groups.refresh());
  const tag = h("input", { "aria-label": "Tag", placeholder: "The tag's key", hidden: true, onchange: () => groups.refresh() });
  const query = () => ({ by: by.value === "tag" ? `tag:${tag.value.trim()}` : by.value, since: period(range.value).starts[0] });

  const charts = live(signal, async () => {
    const { starts, interval, at } = period(range.value);
    const [allowance, rows] = await Promise.all([get("usage/allowance"), all("usage", { interval, since: starts[0] })]);
    const byStart = new Map(rows.map((it) => [it.start, it]));
    function one(label, valueOf, show, more) {
      const points = starts.map((start) => [start, byStart.has(start) ? valueOf(byStart.get(start)) : 0]);
      const total = points.reduce((sum, [, value]) => sum + value, 0);
      return card(label, chart({ label: `${label} by the ${interval}`, points, show, at, bars: true, ...more }), h("span.name", show(total)));
    }
    const isFree = !Object.values(allowance.rates).some((it) => it > 0);
    return [
      standing(allowance),
      isFree && h("p.notice", "Nothing has a price yet. The operator sets those under [rates] in config.toml."),
      h("div.columns",
        one("Cost", (it) => it.cost, (it) => money(it, allowance.rates.currency)),
        one("Active CPU", (it) => it.cpu_seconds, duration, { looks: ".second" })),
      h("div.columns",
        one("Memory, in GiB-hours", (it) => it.memory_gib_hours, fine, { looks: ".second" }),
        one("Traffic", (it) => it.bytes_in + it.bytes_out, bytes, { base: 2, least: 1024 })),
    ];
  });

  const groups = live(signal, async () => {
    tag.hidden = by.value !== "tag";
    if (!tag.hidden && !tag.value.trim()) return empty("usage", "Name a tag", "Sandboxes are added up by its values.", "cloche create --tag customer=acme");
    const rows = await all("usage", query(), FETCHED);
    const columns = {
      Name: (it) => named(it.name ?? it.group, it.name && it.group),
      "Active CPU": (it) => duration(it.cpu_seconds),
      Running: (it) => duration(it.running_seconds),
      "Memory, GiB-h": (it) => fine(it.memory_gib_hours),
      "Storage, GiB-h": (it) => fine(it.storage_gib_hours),
      In: (it) => bytes(it.bytes_in),
      Out: (it) => bytes(it.bytes_out),
      Cost: (it) => money(it.cost, it.currency),
    };
    rows.sort((a, b) => b.cost - a.cost || b.cpu_seconds - a.cpu_seconds);
    const more = rows.length > SHOWN && h("p.quiet.padded", `The ${SHOWN} costliest of the latest ${number(rows.length)}. The CSV file has all.`);
    return [table(rows.slice(0, SHOWN), columns, empty("usage", "Nothing was used", "Usage appears here as soon as a sandbox runs."), (it) => it.group), more];
  });
  const save = button("Download CSV", () => download("usage", { ...query(), interval: "day", format: "csv" }, "usage.csv"));
  return [heading("Usage", "Measured on the host. Days are in UTC.", range), charts, card("Breakdown", groups, tag, by, save)];
}
