// The commands of the Precision tab (app/panels/precision/routes.py).

import { onSubmit } from "../lib/dom.js";
import { askOnSubmit, followJobs } from "../shell/jobs.js";
import { onStart } from "../state/hooks.js";
import { recompile } from "../state/models.js";
import { status } from "../state/status.js";
import { update, view } from "../state/view.js";

onStart(() => {
  // The canvas follows `errors` while it is coloured by them.
  const ask = followJobs("precision", wanted, ({ measured }) => {
    if (measured !== view.choices.errors) update({ choices: { errors: measured } }, "same");
  });
  askOnSubmit("keep-form", ask, "search");
  onSubmit("score-form", (weights) => {
    const pairs = Object.entries(weights).map(([term, weight]) => `${term}:${weight.trim() || 0}`);
    recompile({ precision: "score", score_weights: pairs.join(",") });
  });
});

/** The server runs the selected node alone when that view is showing, so it is told of each move. */
function wanted() {
  const { model, tab, step, node, choices, colour } = view;
  const isShown = tab === "precision" || colour === "error";
  return isShown ? JSON.stringify([model, tab, step, node, choices.precision, status.compiling]) : "";
}
