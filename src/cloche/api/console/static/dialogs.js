// Forms and questions in a dialog.

import { draw, h } from "./dom.js";
import { button, complaint, toast } from "./parts.js";

export function field(label, name, { help, options, ...attributes } = {}) {
  const choices = options && Object.entries(options).map(([value, text]) => h("option", { value }, text));
  const input = h(options ? "select" : "input", { name, autocomplete: "off", spellcheck: "false", ...attributes }, choices);
  return h("label.field", label, input, help && h("small", help));
}

export const words = (text) => text.split(/[\s,]+/).filter(Boolean);
export const amount = (text) => (text === "" ? null : Number(text));

// `submit` gets the fields' values. What it throws is shown in the form, which keeps what was typed.
export function form(content, buttons, submit) {
  const trouble = h("div", { hidden: true });
  async function onsubmit(event) {
    event.preventDefault();
    const main = event.target.querySelector("[type=submit]");
    if (main.ariaDisabled) return;
    [main.ariaDisabled, trouble.hidden] = ["true", true];
    try {
      await submit(Object.fromEntries([...new FormData(event.target)].map(([name, it]) => [name, it.trim()])));
    } catch (error) {
      draw(trouble, complaint(error));
      trouble.hidden = false;
    }
    main.ariaDisabled = null;
  }
  return h("form.stack", { onsubmit }, content, trouble, buttons);
}

// Gives what `submit` gave, or undefined if it was closed.
export function ask(title, content, verb, submit, { danger, cancel = true } = {}) {
  return new Promise((resolve) => {
    const main = h(danger ? "button.danger" : "button.primary", { type: "submit" }, verb);
    const buttons = h("div.row.end", cancel && button("Close", () => dialog.close()), main);
    const body = form([h("h2", title), content], buttons, async (values) => {
      try {
        resolve((await submit(values)) ?? true);
        dialog.close();
      } catch (error) {
        if (dialog.open) throw error;
        toast(complaint(error));
        resolve();
      }
    });
    // What has been sent can't be taken back, so its result is still given.
    const onclose = () => (main.ariaDisabled || resolve(), dialog.remove());
    const dialog = h("dialog", { "aria-label": title, onclose }, body);
    document.body.append(dialog);
    dialog.showModal();
  });
}

export const confirm = (title, what, verb, work) => ask(title, h("p.quiet", what), verb, work, { danger: true });

export function deleting(name, what, work, list, verb = "Delete") {
  const press = async () => (await confirm(`${verb} ${name}?`, what, verb, work)) && list.refresh();
  return button(verb, press, ".small.danger", { "aria-label": `${verb} ${name}` });
}

export function reveal(title, secret) {
  const shown = field("Secret", "secret", { value: secret, readonly: true, onfocus: (event) => event.target.select() });
  const copy = navigator.clipboard && button("Copy", () => navigator.clipboard.writeText(secret).then(() => toast("Copied")));
  return ask(title, [h("p.quiet", "Copy it now. It can't be shown again."), shown, copy], "Done", () => {}, { cancel: false });
}
