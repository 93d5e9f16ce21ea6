import { all, call, post, remove } from "../api.js";
import { ask, deleting, field } from "../dialogs.js";
import { money } from "../format.js";
import { limitFields, limitsFrom, limitTags } from "../limits.js";
import { actions, adding, button, card, heading, live, named, table } from "../parts.js";

export default function (signal) {
  const add = () => ask("New team", [field("Name", "name", { required: true }), limitFields()], "Create", (values) =>
    post("teams", { name: values.name, limits: limitsFrom(values) }).then(() => location.reload()));
  const limit = (team) => ask(`Limits of ${team.name}`, limitFields(team.limits), "Save", (values) =>
    call("PATCH", `teams/${team.id}`, { body: { limits: limitsFrom(values) } }).then(list.refresh));
  const list = live(signal, async () => {
    const [teams, usage] = await Promise.all([all("teams"), all("usage", { all_teams: true })]);
    const spent = new Map(usage.map((it) => [it.team_id, money(it.cost, it.currency)]));
    return table(teams, {
      Team: (it) => named(it.name, it.id),
      Limits: (it) => limitTags(it.limits),
      "Network ceiling": (it) => (it.network?.allow ? it.network.allow.join(", ") : (it.network ?? "–")),
      Retention: (it) => (it.retention.zero ? "Zero" : "Usual"),
      "This month": (it) => spent.get(it.id) ?? "–",
      "": (it) => actions(
        button("Limits", () => limit(it), ".small"),
        it.name !== "default" && deleting(it.name, "Its keys end. It must have nothing else left.", () => remove(`teams/${it.id}`), list),
      ),
    });
  });
  return [heading("Teams", "Set ceilings and retention with cloche team set.", adding("New team", add)), card(null, list)];
}
