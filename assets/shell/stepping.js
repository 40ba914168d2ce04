// Moving through steps and rewrites, by hand or by itself.

import { isUpToDate } from "../canvas/canvas.js";
import { request, showError } from "../lib/api.js";
import { goToStep, status, stepIndex, wantedStepIndex } from "../state/status.js";
import { update, view } from "../state/view.js";

const STEP_MS = 1400;
const REWRITE_MS = 700;
let player = 0;

/**
 * A step that is still being compiled is a place like any other: the canvas waits for it.
 * @param {number} by
 * @param {HistoryEntry} [entry]
 */
export function moveStep(by, entry = "auto") {
  const steps = view.rewrite && by > 0 ? by - 1 : by; // from inside a step, on to its end
  goToStep(wantedStepIndex() + steps, entry);
}

/** @param {number} by @param {HistoryEntry} [entry] */
export function moveRewrite(by, entry = "auto") {
  const index = stepIndex();
  const count = status.rewrites[index] ?? 0;
  const number = view.rewrite || by > 0 ? view.rewrite + by : count;
  if (number >= 1 && number <= count) return update({ rewrite: number }, entry);
  /** @param {number} count @param {number} other */
  const hasRewrites = (count, other) => count > 0 && Math.sign(other - index) === by;
  const other = by > 0 ? status.rewrites.findIndex(hasRewrites) : status.rewrites.findLastIndex(hasRewrites);
  if (other < 0) moveStep(by, entry);
  else update({ step: status.steps[other], rewrite: by > 0 ? 1 : status.rewrites[other] }, entry);
}

/**
 * Plays rewrites if one is in view, and otherwise the steps that did something.
 * The whole run is one entry in the browser's history.
 */
export function togglePlay() {
  if (player) return pause();
  if (isAtEnd()) update({ step: status.steps[0] });
  else advance("auto");
  player = setInterval(() => isUpToDate() && advance("same"), view.rewrite ? REWRITE_MS : STEP_MS);
  document.body.classList.add("playing");
}

export function pause() {
  clearInterval(player);
  player = 0;
  document.body.classList.remove("playing");
}

/** @param {HistoryEntry} entry */
async function advance(entry) {
  if (view.rewrite) moveRewrite(1, entry);
  else {
    const from = view.step;
    const answer = await request("playback/no-ops", { view }).catch(showError);
    if (!player || view.step !== from) return; // paused, or moved meanwhile
    const ahead = status.steps.slice(stepIndex() + 1).findIndex((name) => !answer?.steps.includes(name));
    moveStep(ahead < 0 ? Infinity : ahead + 1, entry);
  }
  if (isAtEnd()) pause();
}

function isAtEnd() {
  return !view.rewrite && stepIndex() === status.steps.length - 1;
}
