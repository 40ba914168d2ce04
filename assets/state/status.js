// How far the compilation in view has got. It is polled, and keeps the view on a step that exists.

import { request, showError } from "../lib/api.js";
import { hideError } from "../lib/toast.js";
import { setDefaultTab, start, update, view, watch } from "./view.js";

const POLL_MS = 120;

/** @type {Readonly<Status>} */
export let status = start.status;

let poll = 0;
/** @type {string | null} The compilation that the server knows this tab to be looking at. */
let announced = null;
/** @type {number | null} The index of a step that a tool has yet to reach, and to name. */
let awaited = null;

watch((changes) => {
  if ("step" in changes) awaited = null;
});

export function stepIndex() {
  return status.steps.indexOf(view.step);
}

/** Where the keys have got to, which may be past the last step that has a name. */
export function wantedStepIndex() {
  return awaited ?? stepIndex();
}

/** @param {number} index @param {HistoryEntry} entry */
export function goToStep(index, entry) {
  update({ step: stepAt(index) }, entry);
  if (status.compiling && status.mayGrow && index >= status.rewrites.length)
    awaited = Math.min(index, Number.MAX_SAFE_INTEGER);
}

/** @param {number} index */
function stepAt(index) {
  return status.steps[Math.max(0, Math.min(index, status.steps.length - 1))];
}

export function isCompiled(step = view.step) {
  const index = status.steps.indexOf(step);
  return status.model === view.model && index >= 0 && index < status.rewrites.length;
}

/** @param {Status} newStatus @param {ViewChanges} [changes] @param {HistoryEntry} [entry] */
export function switchCompilation(newStatus, changes = {}, entry = "new") {
  hideError();
  const hasStep = status.mayGrow || newStatus.steps.includes(view.step);
  setStatus(newStatus, { model: newStatus.model, ...(!hasStep && { step: "" }), ...changes }, entry);
}

/** @param {Status} newStatus @param {ViewChanges} [changes] @param {HistoryEntry} [entry] */
export function setStatus(newStatus, changes = {}, entry = "same") {
  if (newStatus.model !== (changes.model ?? view.model)) return; // the tab has moved on
  status = newStatus;
  document.title = `${status.name} · passlens`;
  setDefaultTab(status.hasErrors);
  const index = "step" in changes ? null : awaited;
  const step = existingStep(index === null ? (changes.step ?? view.step) : stepAt(index));
  const setsStep = "step" in changes || step !== view.step;
  update({ ...changes, ...status.permalink, ...(setsStep && { step }) }, entry);
  awaited = status.compiling && index !== null && index >= status.rewrites.length ? index : null;
  clearTimeout(poll);
  if (announced !== view.model) refreshStatus();
  else if (status.compiling) poll = setTimeout(refreshStatus, POLL_MS);
}

/** @param {string} step */
function existingStep(step) {
  const mayCome = step && status.compiling && status.mayGrow; // a tool names its steps as it goes
  return mayCome || status.steps.includes(step) ? step : status.steps[0];
}

export function refreshStatus() {
  announced = view.model;
  request("status", { view }).then(setStatus, showError);
}
