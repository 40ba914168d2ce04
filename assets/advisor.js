// The commands of the Advisor tab (app/panels/advisor.py).

import { onStart } from "./hooks.js";
import { askOnSubmit, followJobs, whileShowing } from "./jobs.js";

onStart(() => {
  const ask = followJobs("advisor", whileShowing("advisor"));
  askOnSubmit("advisor-form", ask, "tune");
});
