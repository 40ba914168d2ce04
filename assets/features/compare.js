// Follows the comparison that the Compare tab runs (app/panels/tuning/compare.py).

import { followJobs } from "../shell/jobs.js";
import { onStart } from "../state/hooks.js";
import { view } from "../state/view.js";

onStart(() => followJobs("compare", wanted));

function wanted() {
  return view.tab === "compare" ? JSON.stringify([view.model, view.choices.against]) : "";
}
