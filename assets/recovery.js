// What a tab does when the server has lost its compilation, or the address names one by its recipe.

import { onExpired, report, request, tell } from "./api.js";
import { addField, commands } from "./hooks.js";
import { recall, remember } from "./storage.js";
import { freshView, setStatus, view } from "./view.js";

const NOTE_KEY = "passlens-restarted";

let isRecovering = false;

// The model's name and the options that were changed (app/page/recipes.py).
addField("source", "", { minor: true });
addField("options", "", { minor: true });

onExpired((error) => {
  if (!error.restarted) return recover(error);
  remember("sessionStorage", NOTE_KEY, "yes");
  location.reload(); // its scripts and its first model may be others
});

addEventListener("pagehide", () => navigator.sendBeacon(`/api/leave?reader=${view.reader}`));

if (recall("sessionStorage", NOTE_KEY))
  tell("The server was restarted, so this page was loaded again.", "note");
remember("sessionStorage", NOTE_KEY, null);

export async function recover(expired) {
  if (isRecovering) return;
  if (view.lesson) return commands.resumeLesson();
  isRecovering = true;
  try {
    const hasRecipe = view.source || view.options;
    const restored =
      hasRecipe && (await request("restore", { view }).catch((error) => void (expired ??= error)));
    const status = restored || (await request("status", { view: { reader: view.reader } }));
    Object.assign(view, { model: status.model }, restored ? {} : { source: "", options: "" });
    setStatus(status, restored ? {} : { ...freshView(), step: view.step });
    if (!restored) tell(`${expired.message.replace(/\.?$/, ".")} This is ${status.name}.`, "error");
    else if (expired)
      tell("The server was restarted, or needed the memory, so this was compiled again.", "note");
  } catch (error) {
    report(error);
  } finally {
    isRecovering = false;
  }
}
