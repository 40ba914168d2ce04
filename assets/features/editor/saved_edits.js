// What was typed in the editor, kept in the browser. Each stretch of typing has a copy of its own, so that
// starting again from another text never overwrites one.

import { defined } from "../../lib/assert.js";
import { readStorage, writeStorage } from "../../lib/storage.js";

const MOST = 20; // copies, of all models together
const INDEX = "passlens-edits"; // [{key, model}], the latest first
const UNFINISHED = "passlens-unfinished-edit"; // of this tab: {key, base}

/** @type {string | null} The key of the copy that typing goes to. */
let current = null;
let isLost = false;

// The browser asks before a reload only if there is no copy to come back to.
addEventListener("beforeunload", (event) => isLost && event.preventDefault());

/** @param {string} model @param {string} text */
export function keepEdit(model, text) {
  current ??= `passlens-edit-${crypto.getRandomValues(new Uint32Array(2))}`;
  const older = index().filter(({ key }) => key !== current);
  const forgetOldest = () => writeStorage("localStorage", defined(older.pop()).key, null);
  while (older.length >= MOST) forgetOldest();
  isLost = !writeStorage("localStorage", current, text);
  while (isLost && older.length) {
    forgetOldest(); // the storage is full
    isLost = !writeStorage("localStorage", current, text);
  }
  writeStorage("localStorage", INDEX, JSON.stringify([{ key: current, model }, ...older]));
}

/** Later typing goes to a new copy. */
export function endEdit() {
  current = null;
}

/**
 * The latest edit of this model that is not `shown`. If that is one itself, the one before it, in a circle.
 * @param {string} model
 * @param {string} shown
 * @param {string | null} original
 */
export function otherEdit(model, shown, original) {
  const own = index().filter((each) => each.model === model);
  const texts = [...new Set(own.map(({ key }) => readStorage("localStorage", key)))];
  const place = texts.indexOf(shown);
  const rotated = [...texts.slice(place + 1), ...texts.slice(0, Math.max(place, 0))];
  return rotated.find((text) => text && text !== original) ?? null;
}

/**
 * Notes that the editor is ahead of the compiled text of this version; or with null, that it is not.
 * @param {string | null} base
 */
export function markUnfinished(base) {
  if (base === null) writeStorage("sessionStorage", UNFINISHED, null);
  else if (current) writeStorage("sessionStorage", UNFINISHED, JSON.stringify({ key: current, base }));
}

/**
 * What the editor held before a reload, if it was ahead of this version.
 * @param {string} version
 */
export function unfinishedEdit(version) {
  const { key, base } = JSON.parse(readStorage("sessionStorage", UNFINISHED) ?? "{}");
  return base === version ? readStorage("localStorage", key) : null;
}

/** @returns {{key: string, model: string}[]} */
function index() {
  return JSON.parse(readStorage("localStorage", INDEX) ?? "[]");
}
