// The view as an address, and the browser's history of addresses.

import { fields, sharedChoices } from "./hooks.js";

const BURST_MS = 350; // like moves that follow each other this quickly are one entry in the history
const LONGEST = 6000; // characters; servers and chat programs refuse much longer addresses

let last = { moved: "", time: 0 };
let retry;

export function readAddress() {
  const address = new URLSearchParams(location.search);
  const values = [...fields].map(([name, { initial }]) => [name, parsed(address.getAll(name), initial)]);
  const choices = [...sharedChoices].map((name) => [name, address.get(name) ?? undefined]);
  return { ...Object.fromEntries(values), choices: Object.fromEntries(choices) };
}

// `entry` is "new" or "same", or else "auto": a new entry in the history if the reader has gone elsewhere.
export function writeAddress(view, entry) {
  const address = addressOf(view);
  clearTimeout(retry);
  if (`?${address}` === location.search) return;
  const moved = differences(address, new URLSearchParams(location.search));
  const isBurst = moved === last.moved && performance.now() - last.time < BURST_MS;
  const isPlaying = document.body.classList.contains("playing");
  const isNew = entry === "new" || (entry === "auto" && moved && !isBurst && !isPlaying);
  if (moved) last = { moved: entry === "auto" ? moved : "", time: performance.now() };
  try {
    history[isNew ? "pushState" : "replaceState"](null, "", `?${address}`);
  } catch {
    retry = setTimeout(writeAddress, 1000, view, entry); // Safari limits how often the address may change
  }
}

function parsed(texts, initial) {
  if (!texts.length) return structuredClone(initial);
  if (Array.isArray(initial)) return texts.filter(Boolean);
  if (typeof initial === "number") return Math.max(0, parseInt(texts[0]) || 0);
  return typeof initial === "boolean" ? texts[0] === "true" : texts[0];
}

function addressOf(view) {
  const address = new URLSearchParams();
  const changed = [...fields.keys()].filter(
    (name) => String(view[name]) !== String(fields.get(name).initial),
  );
  for (const name of changed) if (!Array.isArray(view[name])) address.set(name, view[name]);
  for (const name of sharedChoices) if (view.choices[name]) address.set(name, view.choices[name]);
  for (const name of changed.filter((name) => Array.isArray(view[name])))
    for (const value of view[name].length ? view[name] : [""])
      if (String(address).length < LONGEST) address.append(name, value);
  return address;
}

function differences(a, b) {
  const major = [...fields.keys(), ...sharedChoices].filter((name) => !fields.get(name)?.minor);
  return String(major.filter((name) => String(a.getAll(name)) !== String(b.getAll(name))));
}
