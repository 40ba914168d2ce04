// The commands of the Advisor tab (app/panels/tuning/advisor.py).

import { askOnSubmit, followJobs, whileShowing } from "../shell/jobs.js";
import { onStart } from "../state/hooks.js";

onStart(() => {
  const ask = followJobs("advisor", whileShowing("advisor"));
  askOnSubmit("advisor-form", ask, "tune");
});
