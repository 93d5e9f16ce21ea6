import { all, call, may, remove } from "../api.js";
import { ask, deleting, field, words } from "../dialogs.js";
import { actions, adding, button, card, empty, heading, live, named, table, tags, when } from "../parts.js";

const WAYS = ["header", "basic", "query", "aws", "oauth"];

export default function (signal) {
  const value = () => field("Value", "value", { type: "password", required: true, help: "It can't be read back, and no sandbox sees it." });
  const save = (name, body) => call("PUT", `secrets/${encodeURIComponent(name)}`, { body }).then(list.refresh);
  function add() {
    const fields = [
      field("Name", "name", { required: true, placeholder: "OPENAI_API_KEY", help: "The variable in which a sandbox finds its placeholder." }),
      value(),
      field("Hosts", "hosts", { required: true, placeholder: "api.example.com", help: "It is sent to these alone." }),
    ];
    return ask("New secret", fields, "Save", async ({ name, value, hosts }) => {
      if ((await all("secrets")).some((it) => it.name === name)) throw new Error(`there is already a secret named ${name}`);
      await save(name, { values: [value], hosts: words(hosts) });
    });
  }
  const rotate = ({ name }) => ask(`Replace the value of ${name}`, value(), "Save", (given) => save(name, { values: [given.value] }));
  const columns = {
    Secret: (it) => named(it.name),
    Hosts: (it) => tags(it.hosts),
    "Put in by": (it) => WAYS.find((way) => it[way] != null) ?? "placeholder",
    Updated: (it) => when(it.updated),
    "": (it) => may("secrets:write") && actions(
      button("Replace", () => rotate(it), ".small"),
      deleting(it.name, "Sandboxes that have it can no longer use it.", () => remove(`secrets/${it.name}`), list),
    ),
  };
  const none = () => empty("secret", "No secrets yet", "A sandbox gets a placeholder. The real value is put in outside it, on the way to the hosts that you name.", "cloche secret set --help");
  const list = live(signal, async () => table(await all("secrets"), columns, none()));
  return [heading("Secrets", "Keys that a sandbox uses and never sees.", may("secrets:write") && adding("New secret", add)), card(null, list)];
}
