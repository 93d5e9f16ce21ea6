import { all, call, may, remove } from "../api.js";
import { deleting } from "../dialogs.js";
import { h } from "../dom.js";
import { bytes, mib, sentence } from "../format.js";
import { actions, button, card, empty, heading, live, named, table, when } from "../parts.js";

export default function (signal) {
  const ofHosts = (cell) => (it) => (it.role === "host" ? cell(it) : "–");
  const drain = (it, method, label) => button(label, () => call(method, `hosts/${it.id}/drain`).then(list.refresh), ".small");
  const columns = {
    Server: (it) => named(it.name, it.address),
    Role: (it) => sentence(it.role),
    State: (it) => [sentence(it.state), it.stuck && h("p.quiet", it.stuck)],
    Region: (it) => it.region ?? "–",
    Sandboxes: ofHosts((it) => [`${it.running} running`, h("span.quiet", ` of ${it.sandboxes}`)]),
    "Free memory": ofHosts((it) => [mib(it.free_memory_mib), h("span.quiet", ` of ${mib(it.memory_mib)}`)]),
    Cache: ofHosts((it) => bytes(it.cache_bytes)),
    Version: (it) => it.version,
    Seen: (it) => when(it.last_seen),
    "": (it) => may("hosts:write") && it.role === "host" && actions(
      it.state === "ready" && drain(it, "PUT", "Drain"),
      it.state.startsWith("drain") && drain(it, "DELETE", "Undrain"),
      it.state === "lost" && deleting(it.name, "It is listed again if it comes back.", () => remove(`hosts/${it.id}`), list),
    ),
  };
  const none = () => empty("sandbox", "This server is alone", "A fleet serves the same API from many machines.", "cloche fleet dev");
  const list = live(signal, async () => table(await all("hosts"), columns, none()), 3);
  return [heading("Hosts", "A fleet's machines, and the replicas of its API."), card(null, list)];
}
