// Moving through steps and rewrites, by hand or by itself.

import { isUpToDate } from "./canvas.js";
import { goToStep, placeInSteps, status, stepIndex, update, view } from "./view.js";

const STEP_MS = 1400;
const REWRITE_MS = 700;
let player = null;

// A step that is still being compiled is a place like any other: the canvas waits for it.
export function moveStep(by) {
  goToStep(placeInSteps() + (view.rewrite && by > 0 ? by - 1 : by)); // from inside a step, on to its end
}

export function moveRewrite(by) {
  const index = stepIndex();
  const count = status.rewrites[index] ?? 0;
  const number = view.rewrite || by > 0 ? view.rewrite + by : count;
  if (number >= 1 && number <= count) return update({ rewrite: number });
  const hasRewrites = (count, other) => count > 0 && Math.sign(other - index) === by;
  const other = by > 0 ? status.rewrites.findIndex(hasRewrites) : status.rewrites.findLastIndex(hasRewrites);
  if (other < 0) moveStep(by);
  else update({ step: status.steps[other], rewrite: by > 0 ? 1 : status.rewrites[other] });
}

// Plays rewrites if one is in view, and otherwise the steps that did something.
export function togglePlay() {
  if (player) return pause();
  if (isAtEnd()) update({ step: status.steps[0] });
  else advance();
  player = setInterval(() => isUpToDate() && advance(), view.rewrite ? REWRITE_MS : STEP_MS);
  document.body.classList.add("playing");
}

export function pause() {
  clearInterval(player);
  player = null;
  document.body.classList.remove("playing");
}

function advance() {
  const idle = [...document.querySelectorAll(".step.idle")].map((row) => row.dataset.name);
  const ahead = status.steps.slice(stepIndex() + 1).findIndex((name) => !idle.includes(name));
  if (view.rewrite) moveRewrite(1);
  else moveStep(ahead < 0 ? Infinity : ahead + 1);
  if (isAtEnd()) pause();
}

function isAtEnd() {
  return !view.rewrite && stepIndex() === status.steps.length - 1;
}
