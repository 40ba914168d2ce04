// Follows the run of the Memory tab (app/panels/memory/arena_run.py), which starts when its view is shown.

import { followJobs } from "../shell/jobs.js";
import { onStart } from "../state/hooks.js";
import { status } from "../state/status.js";
import { view } from "../state/view.js";

onStart(() => followJobs("memory", wanted));

function wanted() {
  const { model, tab, choices } = view;
  const isShown = tab === "memory" && choices.memory === "Run";
  return isShown ? JSON.stringify([model, choices.assertions, status.compiling]) : "";
}
