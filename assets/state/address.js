// The view as an address, and the browser's history of addresses.

import { fields, sharedChoices } from "./hooks.js";

const BURST_MS = 350; // like moves that follow each other this quickly are one entry in the history
const LONGEST = 6000; // characters; servers and chat programs refuse much longer addresses

let last = { moved: "", time: 0 };
let retry = 0;

/** @param {string} search @returns {ViewChanges} */
export function readAddress(search) {
  const address = new URLSearchParams(search);
  const values = [...fields].map(([name, { initial }]) => [name, parsed(address.getAll(name), initial)]);
  const choices = [...sharedChoices].map((name) => [name, address.get(name) ?? undefined]);
  const tab = address.get("tab") ?? (address.has("changes") ? "changes" : ""); // that choice implies its tab
  return { ...Object.fromEntries(values), tab, choices: Object.fromEntries(choices) };
}

/** @param {View} view @param {HistoryEntry} entry */
export function writeAddress(view, entry) {
  const address = addressOf(view);
  clearTimeout(retry);
  if (`?${address}` === location.search) return;
  const moved = differences(address, new URLSearchParams(location.search));
  const isBurst = moved === last.moved && performance.now() - last.time < BURST_MS;
  const isNew = entry === "new" || (entry === "auto" && moved && !isBurst);
  if (moved) last = { moved: entry === "auto" ? moved : "", time: performance.now() };
  try {
    history[isNew ? "pushState" : "replaceState"](null, "", `?${address}`);
  } catch {
    retry = setTimeout(writeAddress, 1000, view, entry); // Safari limits how often the address may change
  }
}

/** @param {string[]} texts @param {FieldValue} initial */
function parsed(texts, initial) {
  if (!texts.length) return structuredClone(initial);
  if (Array.isArray(initial)) return texts.filter(Boolean);
  if (typeof initial === "number") return Math.max(0, Number.parseInt(texts[0], 10) || 0);
  return typeof initial === "boolean" ? texts[0] === "true" : texts[0];
}

/** @param {View} view */
export function addressOf(view) {
  const address = new URLSearchParams();
  const changed = [...fields]
    .filter(([name, { initial }]) => String(view[name]) !== String(initial))
    .map(([name]) => ({ name, value: view[name] }));
  for (const { name, value } of changed) if (!Array.isArray(value)) address.set(name, String(value));
  for (const name of sharedChoices) if (view.choices[name]) address.set(name, view.choices[name]);
  for (const { name, value } of changed) if (Array.isArray(value)) appendList(address, name, value);
  return address;
}

/**
 * Lists come last, and are cut short where the address would get too long.
 * @param {URLSearchParams} address
 * @param {string} name
 * @param {string[]} values
 */
function appendList(address, name, values) {
  for (const value of values.length ? values : [""])
    if (String(address).length < LONGEST) address.append(name, value);
}

/** @param {URLSearchParams} a @param {URLSearchParams} b */
function differences(a, b) {
  const major = [...[...fields].flatMap(([name, { minor }]) => (minor ? [] : name)), ...sharedChoices];
  return String(major.filter((name) => String(a.getAll(name)) !== String(b.getAll(name))));
}
