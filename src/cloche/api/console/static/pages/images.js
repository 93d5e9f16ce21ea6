// Images and templates.

import { all, lines, may, remove } from "../api.js";
import { ask, deleting, field } from "../dialogs.js";
import { h } from "../dom.js";
import { bytes, mib } from "../format.js";
import { actions, adding, button, card, empty, heading, live, named, table, when } from "../parts.js";
import { create } from "./sandboxes.js";

function pull(list) {
  const progress = h("p.quiet", { role: "status" });
  const reference = field("Reference", "reference", { required: true, placeholder: "python:3.13-slim" });
  return ask("Pull an image", [reference, progress], "Pull", async (body) => {
    for await (const { step, done } of lines("POST", "images/pull", { body })) {
      progress.textContent = step ? `${step} ${done == null ? "" : `${Math.round(done * 100)}%`}` : "";
    }
    await list.refresh();
  });
}

export default function (signal) {
  const start = (from) => may("sandboxes:create") && button("New sandbox", () => create(from), ".small");
  const drop = (name, path) => may("images:write") && deleting(name, "It goes for good.", () => remove(path), list);
  const list = live(signal, async () => {
    const [images, templates] = await Promise.all([all("images"), all("templates")]);
    const ofImages = {
      Image: (it) => named(it.name ?? it.id, it.digest?.slice(0, 16)),
      Origin: (it) => it.origin,
      Size: (it) => (it.digest ? bytes(it.size_bytes) : h("span.quiet", "Built at first use")),
      "Used by": (it) => it.used_by.length,
      Added: (it) => when(it.created),
      "": (it) => actions(start({ image: it.name ?? it.id }), it.origin !== "built-in" && drop(it.name ?? it.id, `images/${it.id}`)),
    };
    const ofTemplates = {
      Template: (it) => named(`${it.name}:${it.version}`, it.image),
      Machine: (it) => `${it.engine} · ${it.cpus} CPU · ${mib(it.memory_mib)}`,
      Pool: (it) => `${it.pool_ready} of ${it.pool_size} ready`,
      Size: (it) => bytes(it.size_bytes),
      Added: (it) => when(it.created),
      "": (it) => actions(start({ template: it.id }), drop(`${it.name}:${it.version}`, `templates/${it.id}`)),
    };
    const none = empty("image", "No templates yet", "A sandbox from a template begins with its server already up.", "cloche template create --help");
    return [card("Images", table(images, ofImages)), card("Templates", table(templates, ofTemplates, none))];
  });
  return [heading("Images", "What sandboxes start from.", may("images:write") && adding("Pull an image", () => pull(list))), list];
}
