// What a tab does when the server has lost its compilation, or the address names one by its permalink.

import { onExpired, request, showError } from "../lib/api.js";
import { RestartedError } from "../lib/errors.js";
import { readStorage, writeStorage } from "../lib/storage.js";
import { showToast } from "../lib/toast.js";
import { commands } from "./hooks.js";
import { setStatus, switchCompilation } from "./status.js";
import { freshView, view } from "./view.js";

const NOTE_KEY = "passlens-restarted";

let isRecovering = false;

onExpired((error) => {
  if (!(error instanceof RestartedError)) return recover(error);
  writeStorage("sessionStorage", NOTE_KEY, "yes");
  location.reload(); // its scripts and its first model may be others
});

addEventListener("pagehide", () => navigator.sendBeacon(`/api/leave?client=${view.client}`));

if (readStorage("sessionStorage", NOTE_KEY))
  showToast("The server was restarted, so this page was loaded again.", "note");
writeStorage("sessionStorage", NOTE_KEY, null);

/** @param {Error} [expired] */
export async function recover(expired) {
  if (isRecovering) return;
  if (view.lesson) return commands.resumeLesson();
  isRecovering = true;
  const recovery = view.source || view.options ? recompilePermalink(expired) : fallBackToFirst(expired);
  await recovery.catch(showError).finally(() => {
    isRecovering = false;
  });
}

/** @param {Error} [expired] */
async function recompilePermalink(expired) {
  const restored = await request("restore", { view }).catch((/** @type {Error} */ error) => error);
  if (restored instanceof Error) return fallBackToFirst(expired ?? restored);
  setStatus(restored, { model: restored.model });
  if (expired)
    showToast("The server was restarted, or needed the memory, so this was compiled again.", "note");
}

/**
 * Shows the model that the server was started with.
 * @param {Error} [cause]
 */
async function fallBackToFirst(cause) {
  const first = await request("status", { view: { client: view.client } });
  switchCompilation(first, { ...freshView(), step: view.step }, "same");
  if (cause) showToast(`${cause.message.replace(/\.?$/, ".")} This is ${first.name}.`, "error");
}
