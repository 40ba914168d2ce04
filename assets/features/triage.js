// The commands of the Triage tab (app/panels/triage/jobs.py).

import { request, showError } from "../lib/api.js";
import { saveAs } from "../lib/files.js";
import { askOnSubmit, followJobs, whileShowing } from "../shell/jobs.js";
import { addCommands, onStart } from "../state/hooks.js";
import { fileName } from "../state/models.js";
import { view } from "../state/view.js";

/** @type {string | null} The model whose reduced case is saved as soon as it is ready. */
let awaitsArchive = null;

onStart(() => {
  const ask = followJobs("triage", whileShowing("triage"), ({ hasArchive }) => {
    if (hasArchive && awaitsArchive === view.model) saveReduced();
  });
  /** @param {string} action */
  function reduce(action) {
    awaitsArchive = view.model;
    ask(action);
  }
  addCommands({ reduce, saveReduced });
  askOnSubmit("triage-form", ask, "start");
});

function saveReduced() {
  awaitsArchive = null;
  request("triage/archive", { view }).then((archive) => saveAs(fileName("reduced.zip"), archive), showError);
}
