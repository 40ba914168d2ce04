// The search field: typing sets the view's query, the arrows walk the results, and Enter takes one.

import { blur, closest, queryAll } from "../lib/dom.js";
import { update } from "../state/view.js";

const TYPING_MS = 120;

/** @type {HTMLElement | undefined} The result that the arrows have reached. Without one, it is the first. */
let current;

export function listenToSearch() {
  let timer = 0;
  addEventListener("input", ({ target }) => {
    if (!(target instanceof HTMLInputElement) || target.id !== "search") return;
    clearTimeout(timer);
    timer = setTimeout(() => update({ query: target.value }), TYPING_MS);
  });
  addEventListener("keydown", (event) => closest(event, "#search") && onKey(event));
  // The field keeps the focus, and so the results stay open, until a click on one of them is complete.
  addEventListener("mousedown", (event) => closest(event, "#results") && event.preventDefault());
  addEventListener("click", (event) => closest(event, ".result") && blur());
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const results = queryAll("#results .result");
  const index = current ? Math.max(0, results.indexOf(current)) : 0;
  if (event.key === "Escape") blur();
  if (event.key === "Enter") results[index]?.click();
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!by || !results[index + by]) return;
  event.preventDefault();
  current = results[index + by];
  for (const result of results) result.classList.toggle("current", result === current);
  current.scrollIntoView({ block: "nearest" });
}
