// The search field: typing sets the view's query, the arrows walk the results, and Enter takes one.

import { update } from "./view.js";

const TYPING_MS = 120;

export function listenToSearch() {
  let timer;
  addEventListener("input", ({ target }) => {
    if (target.id !== "search") return;
    clearTimeout(timer);
    timer = setTimeout(() => update({ query: target.value }), TYPING_MS);
  });
  addEventListener("keydown", (event) => event.target.id === "search" && onKey(event));
  // The field keeps the focus, and so the results stay open, until a click on one of them is complete.
  addEventListener("mousedown", (event) => event.target.closest("#results") && event.preventDefault());
  addEventListener("click", (event) => event.target.closest(".result") && document.activeElement.blur());
}

function onKey(event) {
  const results = [...document.querySelectorAll("#results .result")];
  const index = Math.max(
    0,
    results.findIndex((result) => result.classList.contains("current")),
  );
  const next = results[index + { ArrowUp: -1, ArrowDown: 1 }[event.key]];
  if (event.key === "Escape") event.target.blur();
  if (event.key === "Enter") results[index]?.click();
  if (!next) return;
  event.preventDefault();
  results.forEach((result) => result.classList.toggle("current", result === next));
  next.scrollIntoView({ block: "nearest" });
}
