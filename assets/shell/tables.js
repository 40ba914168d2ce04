// What tables need beyond AG Grid: a field that filters them, and the lines of a text diff.

const WORDS = /([\s(),:=<>]+)/; // as app/panels/passes/text_diff.py splits them

/**
 * A field with the class `table-filter` filters the tables of its tab, also those that are drawn later.
 * @param {Grid} api
 */
export function filterTable(api) {
  const text =
    /** @type {HTMLInputElement | null} */ (document.querySelector(".table-filter input"))?.value ?? "";
  if (!api.isDestroyed() && (api.getGridOption("quickFilterText") ?? "") !== text)
    api.setGridOption("quickFilterText", text);
}

/**
 * Names are written without the scopes that they share with the line's node, whose own name ends the line.
 * @param {{data: {text: string, node: string, marks?: number[]}}} cell
 */
export function DiffLine({ data }) {
  const { createElement } = window.React;
  const marked = new Set(data.marks);
  const words = data.text.split(WORDS);
  const end = words.includes("#") ? words.lastIndexOf("#") : words.length;
  const parts = words.map((word, index) => {
    const text = index < end && end < words.length ? withoutScopes(word, data.node) : word;
    return marked.has(index) ? createElement("mark", null, text) : text;
  });
  const name = createElement("bdi", { dir: "ltr" }, ...parts.splice(end).slice(2));
  return createElement(
    "div",
    { className: "diff-text", title: data.text },
    createElement("span", null, ...parts),
    createElement("span", { className: "diff-name" }, name),
  );
}

/** @param {string} name @param {string} other */
export function withoutScopes(name, other) {
  const [own, others] = [name.split("/"), other.split("/")];
  const shared = own.findIndex((scope, index) => scope !== others[index] || index === own.length - 1);
  return shared > 1 ? `…/${own.slice(shared).join("/")}` : name;
}
