// What tables need beyond AG Grid: a field that filters them, and the lines of a text diff.

const WORDS = /([\s(),:=<>]+)/; // as app/panels/text_diff.py splits them

// A field with the class `table-filter` filters the tables of its tab, also those that are drawn later.
export function filterTable(api) {
  const text = document.querySelector(".table-filter input")?.value ?? "";
  if (!api.isDestroyed() && (api.getGridOption("quickFilterText") ?? "") !== text)
    api.setGridOption("quickFilterText", text);
}

function DiffLine({ data }) {
  const { createElement } = window.React;
  const marked = new Set(data.marks);
  const words = data.text.split(WORDS);
  const parts = words.map((word, index) => (marked.has(index) ? createElement("mark", null, word) : word));
  const comment = words.includes("#") ? parts.splice(words.lastIndexOf("#")) : [];
  return createElement("span", null, ...parts, createElement("span", { className: "muted" }, ...comment));
}

window.dashAgGridComponentFunctions = { ...window.dashAgGridComponentFunctions, DiffLine };
