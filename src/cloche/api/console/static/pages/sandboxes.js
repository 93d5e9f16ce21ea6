// The list of sandboxes, with what each uses now.

import { all, may, post } from "../api.js";
import { spark } from "../charts.js";
import { amount, ask, field } from "../dialogs.js";
import { h } from "../dom.js";
import { bytes, mib, number, percent } from "../format.js";
import { adding, badge, card, choice, empty, heading, live, table, tags, tile, when } from "../parts.js";

const SHOWN = 200;
const STATES = { "": "All states", running: "Running", paused: "Paused", stopped: "Stopped", failed: "Failed" };
export const linkTo = (box) => h("a.name", { href: `#/sandboxes/${box.id}` }, box.name ?? box.id);
export const tagsOf = (box) => Object.entries(box.tags).map((it) => it.join("="));

export async function create(from = {}) {
  const fields = [
    field("Name", "name", { placeholder: "Optional" }),
    !from.snapshot && !from.template && [
      field("Image or template", "image", { value: from.image, placeholder: "default", help: "A first use can take minutes." }),
      field("Network", "network", { options: { packages: "Package sources only", none: "None", public: "The public internet" } }),
      field("Memory, in MiB", "memory", { type: "number", min: 128, placeholder: 2048 }),
    ],
  ];
  const made = await ask("New sandbox", fields, "Create", ({ name, image, network, memory = "" }) =>
    post("sandboxes", { ...from, name: name || null, image: image || null, network, memory_mib: amount(memory) }),
  );
  if (made) location.hash = `#/sandboxes/${made.id}`;
}

function gauge(now, name, show, least, looks) {
  if (!now) return h("span.quiet", "–");
  return h("div.row", spark(now.history.map((it) => [it.time, it[name]]), least, looks), show(now[name]));
}

export default function (signal) {
  const search = h("input.grow", { type: "search", "aria-label": "Filter", placeholder: "Filter by name, id, image or tag", oninput: () => list.refresh() });
  const state = choice("State", STATES, () => list.refresh());
  const totals = h("div.tiles");
  let fetched = { at: 0 };
  const list = live(signal, async () => {
    if (Date.now() - fetched.at > 1500) {
      const [boxes, stats] = await Promise.all([all("sandboxes", { limit: 1000 }), all("stats")]);
      fetched = { at: Date.now(), boxes: boxes.reverse(), stats };
    }
    const { boxes, stats } = fetched;
    const [now, sum] = [new Map(stats.map((it) => [it.sandbox_id, it])), (name) => stats.reduce((all, it) => all + it[name], 0)];
    totals.replaceChildren(
      tile("Running", number(stats.length)),
      tile("At rest", number(boxes.filter((it) => ["paused", "stopped"].includes(it.state)).length)),
      tile("CPU in use", [number(sum("cpu")), h("small", " cores")]),
      tile("Memory in use", bytes(sum("memory_bytes"))),
    );
    const fits = (box) => [box.id, box.name, box.image, ...tagsOf(box)].join(" ").toLowerCase().includes(search.value.trim().toLowerCase());
    const found = boxes.filter((box) => fits(box) && [box.state, ""].includes(state.value));
    const columns = {
      Sandbox: (box) => [linkTo(box), h("span.under", `${box.template ?? box.image} · ${box.isolation} · ${box.cpus} CPU · ${mib(box.memory_mib)}`)],
      State: (box) => badge(box.state),
      CPU: (box) => gauge(now.get(box.id), "cpu", percent, 1),
      Memory: (box) => gauge(now.get(box.id), "memory_bytes", bytes, 2 ** 28, ".second"),
      Tags: (box) => tags(tagsOf(box)),
      Created: (box) => when(box.created),
    };
    const nothing = boxes.length
      ? empty("sandbox", "No sandbox matches", "Try another filter or state.")
      : empty("sandbox", "No sandboxes yet", "A sandbox is a Linux machine for an agent or for untrusted code. Make one here, or from a terminal.", "cloche create --name first");
    const more = found.length > SHOWN && h("p.quiet.padded", `The newest ${SHOWN} of ${number(found.length)}. Filter to find others.`);
    return [table(found.slice(0, SHOWN), columns, nothing), more];
  }, 2);
  const add = may("sandboxes:create") && adding("New sandbox", () => create());
  return [heading("Sandboxes", null, add), totals, card(null, list, search, state)];
}
