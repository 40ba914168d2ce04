// The form of the int8 tab (app/panels/precision/int8.py).

import { onSubmit } from "../lib/dom.js";
import { showToast } from "../lib/toast.js";
import { shareChoices } from "../state/hooks.js";
import { recompile } from "../state/models.js";

shareChoices("int8");

onSubmit("int8-budget", ({ budget }) => {
  const text = budget.replace("%", "").trim();
  const percent = Number(text);
  if (Number.isFinite(percent) && percent >= 0) recompile({ error_budget: text ? percent / 100 : null });
  else showToast(`The budget must be a percentage such as 2 or 0.5, not "${text}".`, "error");
});
