// The form of the int8 tab (app/panels/int8.py).

import { tell } from "./api.js";
import { onSubmit } from "./dom.js";
import { shareChoices } from "./hooks.js";
import { recompile } from "./models.js";

shareChoices("int8");

onSubmit("int8-budget", ({ budget }) => {
  const text = budget.replace("%", "").trim();
  const percent = Number(text);
  if (Number.isFinite(percent) && percent >= 0) recompile({ error_budget: text ? percent / 100 : null });
  else tell(`The budget must be a percentage such as 2 or 0.5, not "${text}".`, "error");
});
