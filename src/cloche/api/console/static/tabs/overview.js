import { all, get } from "../api.js";
import { chart } from "../charts.js";
import { h } from "../dom.js";
import { bytes, mib, moment, percent } from "../format.js";
import { tagsOf } from "../pages/sandboxes.js";
import { badge, card, facts, live, table, tags, when } from "../parts.js";

const at = (time) => new Date(time * 1000).toLocaleTimeString();

function details(box, now) {
  return facts({
    Id: h("code", box.id),
    "Made from": box.parent_id ? h("a", { href: `#/sandboxes/${box.parent_id}` }, box.parent_id) : (box.template ?? box.snapshot_id ?? box.image),
    Isolation: box.isolation,
    Size: `${box.cpus} CPU · ${mib(box.memory_mib)} of memory · ${mib(box.disk_mib)} of disk`,
    Traffic: `${bytes(now.bytes_in)} in · ${bytes(now.bytes_out)} out`,
    Tags: tagsOf(box).length > 0 && tags(tagsOf(box)),
    Secrets: box.secrets.length > 0 && tags(box.secrets),
    Mounts: Object.keys(box.volumes).join(", "),
    Created: moment(box.created),
    Expires: box.expires_at && `${moment(box.expires_at)}: ${box.on_expiry}`,
    "Sleeps after": box.idle_timeout && `${box.idle_timeout} s`,
  });
}

export default (signal, box, path) =>
  live(signal, async () => {
    const [now, events] = await Promise.all([get(`${path}/stats`), all("events", { sandbox: box.id })]);
    const graph = (label, name, show, more) =>
      card(label, chart({ label, points: now.history.map((it) => [it.time, it[name]]), show, at, ...more }), h("span.name", show(now[name])));
    const columns = { State: (it) => badge(it.state), Reason: (it) => it.reason.replaceAll("_", " "), When: (it) => when(it.time) };
    return [
      box.end_reason && card(`It has ended: ${box.end_reason.replaceAll("_", " ")}`, h("pre.output", box.end_detail)),
      h("div.columns", graph("CPU", "cpu", percent, { least: 1 }), graph("Memory", "memory_bytes", bytes, { least: 2 ** 27, base: 2, looks: ".second" })),
      h("div.columns", card("Details", details(box, now)), card("Events", table(events.slice(-6).reverse(), columns))),
    ];
  }, 2);
