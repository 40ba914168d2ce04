// The commands of the Triage tab (app/panels/triage_work.py).

import { report, request } from "./api.js";
import { addCommands, onStart } from "./hooks.js";
import { askOnSubmit, followJobs, whileShowing } from "./jobs.js";
import { fileName, saveAs } from "./models.js";
import { view } from "./view.js";

let awaitsArchive = null; // the model whose reduced case is saved as soon as it is ready

onStart(() => {
  const ask = followJobs("triage", whileShowing("triage"), ({ hasArchive }) => {
    if (hasArchive && awaitsArchive === view.model) saveReduced();
  });
  function reduce(action) {
    awaitsArchive = view.model;
    ask(action);
  }
  addCommands({ reduce, saveReduced });
  askOnSubmit("triage-form", ask, "start");
});

function saveReduced() {
  awaitsArchive = null;
  request("triage/archive", { view }).then((archive) => saveAs(fileName("reduced.zip"), archive), report);
}
