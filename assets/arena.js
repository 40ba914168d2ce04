// Follows the run of the Memory tab (app/panels/memory_run.py), which starts when its view is shown.

import { onStart } from "./hooks.js";
import { followJobs } from "./jobs.js";
import { status, view } from "./view.js";

onStart(() => followJobs("memory", wanted));

function wanted() {
  const { model, tab, choices } = view;
  const isShown = tab === "memory" && choices.memory === "Run";
  return isShown ? JSON.stringify([model, choices.assertions, status.compiling]) : "";
}
