// The commands of the Advisor tab (app/panels/advisor.py).

import { onSubmit } from "./dom.js";
import { onStart } from "./hooks.js";
import { followJobs, whileShowing } from "./jobs.js";
import { update } from "./view.js";

onStart(() => {
  const ask = followJobs("advisor", whileShowing("advisor"));
  onSubmit("advisor-form", (choices) => {
    update({ choices }, "same");
    ask("tune");
  });
});
