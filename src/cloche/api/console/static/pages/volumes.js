import { all, may, post, remove } from "../api.js";
import { amount, ask, deleting, field } from "../dialogs.js";
import { h } from "../dom.js";
import { bytes, mib } from "../format.js";
import { actions, adding, card, empty, heading, live, named, table, when } from "../parts.js";

export default function (signal) {
  const columns = {
    Volume: (it) => named(it.name, it.id),
    Stored: (it) => [bytes(it.stored_bytes), h("span.quiet", ` of ${mib(it.size_mib)}`)],
    Writer: (it) => (it.writer ? h("a", { href: `#/sandboxes/${it.writer}` }, it.writer) : "–"),
    Readers: (it) => it.readers.length,
    Saved: (it) => when(it.updated, "Never"),
    "": (it) => may("volumes:write") && actions(deleting(it.name, "Its files go for good.", () => remove(`volumes/${it.id}`), list)),
  };
  const none = () => empty("volume", "No volumes yet", "A volume holds files that outlive sandboxes.", "cloche create --volume NAME:/data");
  const list = live(signal, async () => table(await all("volumes"), columns, none()), 10);
  const fields = () => [field("Name", "name", { required: true }), field("Limit, in MiB", "size", { type: "number", min: 16, placeholder: 10240 })];
  const add = () => ask("New volume", fields(), "Create", ({ name, size }) => post("volumes", { name, size_mib: amount(size) }).then(list.refresh));
  return [heading("Volumes", "Files that outlive sandboxes.", may("volumes:write") && adding("New volume", add)), card(null, list)];
}
