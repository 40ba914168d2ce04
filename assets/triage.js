// The commands of the Triage tab (app/panels/triage_work.py).

import { pickAndSend, report, request } from "./api.js";
import { onSubmit } from "./dom.js";
import { addCommands } from "./hooks.js";
import { followJobs, whileShowing } from "./jobs.js";
import { fileName, saveAs } from "./models.js";
import { adopt, update, view } from "./view.js";

let awaitsArchive = null; // the model whose reduced case is saved as soon as it is ready

export function startTriage() {
  const ask = followJobs("triage", whileShowing("triage"), ({ hasArchive }) => {
    if (hasArchive && awaitsArchive === view.model) saveReduced();
  });
  function reduce(action) {
    awaitsArchive = view.model;
    ask(action);
  }
  addCommands({ reduce, saveReduced, chooseArrays });
  onSubmit("triage-form", (choices) => {
    update({ choices }, "same");
    ask("start");
  });
}

function saveReduced() {
  awaitsArchive = null;
  request("triage/archive", { view }).then((archive) => saveAs(fileName("reduced.zip"), archive), report);
}

function chooseArrays(kind) {
  pickAndSend(".npz", `triage/${kind}`, { model: view.model, reader: view.reader }, (answer) =>
    adopt(answer, { rewrite: 0, tab: view.tab }),
  );
}
