// The message at the foot of the page that says how an action went.

import { button, make, query } from "./dom.js";

/** @type {Record<string, number>} */
const SHOWN_MS = { done: 2500, hint: 8000 };

const toast = query("#toast");
const message = make("span");
let timer = 0;
let hasProgressBar = false;

/**
 * An "error" or a "note" stays until it is dismissed, and "working" until the next message.
 * @param {string} text
 * @param {"done" | "hint" | "working" | "note" | "error"} [kind]
 * @param {() => void} [onCancel]
 */
export function showToast(text, kind = "done", onCancel = undefined) {
  clearTimeout(timer);
  hasProgressBar = false;
  const dismiss = button("button", onCancel ? "Cancel" : "Dismiss", () => {
    hideToast();
    onCancel?.();
  });
  message.textContent = text;
  toast.style.removeProperty("--share");
  toast.replaceChildren(message, dismiss);
  Object.assign(toast, { hidden: false, className: `toast-${kind}` });
  if (kind in SHOWN_MS) timer = setTimeout(hideToast, SHOWN_MS[kind]);
}

/**
 * A bar that only advances keeps its button, or a click on that would be lost.
 * @param {string} text
 * @param {number} share
 * @param {() => void} onCancel
 */
export function showProgressToast(text, share, onCancel) {
  if (hasProgressBar) message.textContent = text;
  else showToast(text, "working", onCancel);
  hasProgressBar = true;
  toast.style.setProperty("--share", String(share));
}

/** An error is stale once the user's next try has worked. */
export function hideError() {
  if (toast.classList.contains("toast-error")) hideToast();
}

/** @param {string} [text] hides it only if it says this */
export function hideToast(text = undefined) {
  if (text !== undefined && text !== message.textContent) return;
  toast.hidden = true;
  hasProgressBar = false;
}
