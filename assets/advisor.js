// The commands of the Advisor tab (app/panels/advisor.py).

import { addCommands, onStart } from "./hooks.js";
import { followJobs, onSubmit } from "./jobs.js";
import { update, view } from "./view.js";

onStart(() => {
  const wanted = () => (view.tab === "advisor" ? `model ${view.model}` : "");
  const ask = followJobs("advisor", wanted, ({ advised }) => ({ advised }));
  addCommands({ advisor: (action) => ask(action) });
  onSubmit("advisor-form", (choices) => {
    update({ choices }, "same");
    ask("tune");
  });
});
