// What was typed in the editor, kept in the browser. Each stretch of typing has a copy of its own, so that
// starting again from another text never overwrites one.

import { recall, remember } from "./storage.js";

const MOST = 20; // copies, of all models together
const INDEX = "passlens-edits"; // [{key, model}], the latest first
const UNFINISHED = "passlens-unfinished-edit"; // of this tab: {key, base}

let current = null; // the key of the copy that typing goes to
let isLost = false;

// The browser asks before a reload only if there is no copy to come back to.
addEventListener("beforeunload", (event) => isLost && event.preventDefault());

export function keepEdit(model, text) {
  current ??= `passlens-edit-${crypto.getRandomValues(new Uint32Array(2))}`;
  const older = index().filter(({ key }) => key !== current);
  const forgetOldest = () => remember("localStorage", older.pop().key, null);
  while (older.length >= MOST) forgetOldest();
  while ((isLost = !remember("localStorage", current, text)) && older.length) forgetOldest(); // it is full
  remember("localStorage", INDEX, JSON.stringify([{ key: current, model }, ...older]));
}

// Later typing goes to a new copy.
export function endEdit() {
  current = null;
}

// The latest edit of this model that is not `shown`. If that is one itself, the one before it, in a circle.
export function otherEdit(model, shown, original) {
  const own = index().filter((each) => each.model === model);
  const texts = [...new Set(own.map(({ key }) => recall("localStorage", key)))];
  const place = texts.indexOf(shown);
  const inTurn = [...texts.slice(place + 1), ...texts.slice(0, Math.max(place, 0))];
  return inTurn.find((text) => text && text !== original) ?? null;
}

// Notes that the editor is ahead of the compiled text of this version; or with null, that it is not.
export function markUnfinished(base) {
  if (base === null) remember("sessionStorage", UNFINISHED, null);
  else if (current) remember("sessionStorage", UNFINISHED, JSON.stringify({ key: current, base }));
}

// What the editor held before a reload, if it was ahead of this version.
export function unfinishedEdit(version) {
  const { key, base } = JSON.parse(recall("sessionStorage", UNFINISHED)) ?? {};
  return base === version ? recall("localStorage", key) : null;
}

function index() {
  return JSON.parse(recall("localStorage", INDEX)) ?? [];
}
