// Runs in a page. Each function but `find` gives back why it can't go on, or else "".
({
  find(selector) {
    const roots = [document];
    for (const root of roots) {
      for (const each of root.querySelectorAll("*")) {
        const inner = each.shadowRoot ?? each.contentDocument;
        if (inner) roots.push(inner);
      }
    }
    const all = (css) => roots.flatMap((root) => [...root.querySelectorAll(css)]);
    const shown = (each) => each.checkVisibility({ visibilityProperty: true });
    if (!selector.startsWith("text=")) {
      const found = all(selector);
      return found.find(shown) ?? found[0] ?? null;
    }
    const plain = (text) => (text ?? "").replace(/\s+/g, " ").trim().toLowerCase();
    const wanted = plain(selector.slice(5));
    const texts = (each) => [
      each.matches("input[type=submit], input[type=button]") ? each.value : each.textContent,
      each.getAttribute("aria-label"),
      each.getAttribute("placeholder"),
    ].map(plain);
    const holding = all("*").filter((each) => texts(each).some((it) => it.includes(wanted)))
      .filter(shown);
    const innermost = holding.filter((each, at) => !each.contains(holding[at + 1] ?? null));
    const acts = (each) => !!each.closest("a, button, input, label, select, textarea, [role]");
    const score = (each) => 2 * texts(each).includes(wanted) + acts(each);
    return innermost.reduce((best, each) => (best && score(best) >= score(each) ? best : each), null);
  },

  unusable(element) {
    if (!element.isConnected) return "it has left the page";
    if (!element.checkVisibility({ visibilityProperty: true })) return "it is hidden";
    return element.closest(":disabled") ? "it is disabled" : "";
  },

  aim(element) {
    const why = this.unusable(element);
    if (why) return why;
    const covering = () => {
      const box = [...element.getClientRects()].find((each) => each.width && each.height);
      if (!box) return "it has no size";
      const [x, y] = [box.x + box.width / 2, box.y + box.height / 2];
      const top = element.getRootNode().elementFromPoint(x, y);
      if (element.contains(top) || top?.closest("label")?.control === element) return "";
      return top ? `<${top.localName}${top.id && " id=" + top.id}> covers it` : "it is off the page";
    };
    if (covering()) element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
    return covering();
  },

  // "type" means that it has the focus, with its text selected.
  prepare(element, text) {
    element = element.closest("label")?.control ?? element;
    const why = this.unusable(element) || (element.readOnly ? "it is read-only" : "");
    if (why) return why;
    const set = (value) => {
      Object.getOwnPropertyDescriptor(Object.getPrototypeOf(element), "value").set.call(element, value);
      if (element.value !== value) return `it does not take that as a ${element.type}`;
      for (const kind of ["input", "change"]) element.dispatchEvent(new Event(kind, { bubbles: true }));
      return "";
    };
    element.focus();
    if (element.localName === "select") {
      const options = [...element.options];
      const chosen = options.find((each) => each.label === text || each.value === text);
      return chosen ? set(chosen.value) : `its options are ${options.map((it) => it.label).join(", ")}`;
    }
    if (element.isContentEditable) {
      element.ownerDocument.getSelection().selectAllChildren(element);
    } else if (/^(color|date|datetime-local|month|range|time|week)$/.test(element.type)) {
      return set(text);
    } else if (/^(email|number|password|search|tel|text|textarea|url)$/.test(element.type)) {
      element.select();
    } else {
      return `it is a <${element.localName}> that takes no text`;
    }
    return "type";
  },
})
