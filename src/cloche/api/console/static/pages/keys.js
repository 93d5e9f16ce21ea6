import { all, call, may, post, remove } from "../api.js";
import { amount, ask, deleting, field, reveal, words } from "../dialogs.js";
import { h } from "../dom.js";
import { sentence } from "../format.js";
import { limitFields, limitsFrom, limitTags } from "../limits.js";
import { actions, adding, badge, button, card, empty, heading, live, named, table, when } from "../parts.js";

const ROLES = { member: "Member: makes and uses sandboxes", viewer: "Viewer: reads only", admin: "Admin: also manages keys" };

export default function (signal) {
  async function add() {
    const fields = [
      field("Name", "name", { required: true, placeholder: "ci" }),
      field("Role", "role", { options: ROLES }),
      field("Scopes", "scopes", { placeholder: "All of the role's", help: "Such as sandboxes:* files:read" }),
      field("Expires in days", "days", { type: "number", min: 1, placeholder: "Never" }),
    ];
    const made = await ask("New key", fields, "Create", ({ name, role, scopes, days }) =>
      post("keys", { name, role, scopes: scopes ? words(scopes) : null, expires_in: amount(days) && amount(days) * 86400 }),
    );
    if (made) await Promise.all([list.refresh(), reveal(`The key ${made.name}`, made.secret)]);
  }
  const limit = (key) => ask(`Limits of ${key.name}`, limitFields(key.limits), "Save", (values) =>
    call("PATCH", `keys/${key.id}`, { body: { limits: limitsFrom(values) } }).then(list.refresh));
  const revoke = (it) => deleting(it.name, "What it has open is cut, and its tokens end. Its sandboxes stay.", () => remove(`keys/${it.id}`), list, "Revoke");
  const role = (it) => [sentence(it.role), it.scopes && h("code.under", it.scopes.join(" "))];
  const times = {
    "Last used": (it) => when(it.last_used, "Never"),
    Expires: (it) => (it.expires_at && it.expires_at < Date.now() / 1000 ? badge("expired") : when(it.expires_at, "Never")),
  };
  const list = live(signal, async () => {
    const found = await all("keys");
    const ofKeys = {
      Key: (it) => named(it.name, it.id), Role: role, Limits: (it) => limitTags(it.limits), ...times,
      "": (it) => may("keys:write") && actions(button("Limits", () => limit(it), ".small"), revoke(it)),
    };
    const ofPeople = {
      Name: (it) => named(it.name), In: (it) => (it.kind === "login" ? "A terminal" : "The console"), Role: role, ...times,
      "": (it) => may("keys:write") && actions(revoke(it)),
    };
    const none = empty("key", "No keys yet", "A program needs one to reach this server. Give each its own.", "cloche key create ci");
    const nobody = empty("team", "Nobody is signed in", "People appear here while they have a session or a login in this team.");
    return [
      card("API keys", table(found.filter((it) => it.kind === "key"), ofKeys, none)),
      card("Signed in", table(found.filter((it) => it.kind !== "key"), ofPeople, nobody)),
    ];
  });
  return [heading("Keys", "Who can act for this team.", may("keys:write") && adding("New key", add)), list];
}
