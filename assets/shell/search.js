// The search field: typing sets the view's query, the arrows walk the results, and Enter takes one.

import { blur, closest, query, queryAll } from "../lib/dom.js";
import { update, view } from "../state/view.js";

const TYPING_MS = 120;

/** @type {HTMLElement | undefined} The result that the arrows have reached. Without one, it is the first. */
let current;

const field = /** @type {HTMLInputElement} */ (query("#search"));
let timer = 0;
let isEnterWaiting = false;

/** What is typed next replaces the last search. */
export function startSearch() {
  field.focus();
  field.select();
}

export function listenToSearch() {
  field.oninput = () => {
    isEnterWaiting = false;
    clearTimeout(timer);
    timer = setTimeout(search, TYPING_MS);
  };
  field.onkeydown = onKey;
  const changes = { childList: true, subtree: true, attributeFilter: ["data-query"] };
  new MutationObserver(() => isEnterWaiting && takeResult()).observe(query("#results"), changes);
  // The field keeps the focus, and so the results stay open, until a click on one of them is complete.
  addEventListener("mousedown", (event) => closest(event, "#results") && event.preventDefault());
  addEventListener("click", (event) => closest(event, ".result") && blur());
}

function search() {
  clearTimeout(timer);
  update({ query: field.value });
}

/** Enter may come before the results of what was typed, and then waits for them. */
function takeResult() {
  isEnterWaiting = queryAll("#results [data-query]")[0]?.dataset.query !== field.value;
  if (isEnterWaiting) return view.query === field.value || search();
  const results = queryAll("#results .result");
  (results.find((each) => each === current) ?? results[0])?.click();
}

/** @param {KeyboardEvent} event */
function onKey(event) {
  const results = queryAll("#results .result");
  const index = current ? Math.max(0, results.indexOf(current)) : 0;
  if (event.key === "Escape") blur();
  if (event.key === "Enter" && field.value.trim()) takeResult();
  const by = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!by || !results[index + by]) return;
  event.preventDefault();
  current = results[index + by];
  for (const result of results) result.classList.toggle("current", result === current);
  current.scrollIntoView({ block: "nearest" });
}
