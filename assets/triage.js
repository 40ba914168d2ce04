// The commands of the Triage tab (app/panels/triage_work.py).

import { pick, report, request, send, tell } from "./api.js";
import { addCommands, addOpener, onStart } from "./hooks.js";
import { askOnSubmit, followJobs, whileShowing } from "./jobs.js";
import { fileName, saveAs } from "./models.js";
import { adopt, view } from "./view.js";

let awaitsArchive = null; // the model whose reduced case is saved as soon as it is ready

onStart(() => {
  const ask = followJobs("triage", whileShowing("triage"), ({ hasArchive }) => {
    if (hasArchive && awaitsArchive === view.model) saveReduced();
  });
  function reduce(action) {
    awaitsArchive = view.model;
    ask(action);
  }
  addCommands({ reduce, saveReduced, chooseArrays });
  addOpener(".npz", (file) => openArrays(file, "inputs"));
  askOnSubmit("triage-form", ask, "start");
});

function saveReduced() {
  awaitsArchive = null;
  request("triage/archive", { view }).then((archive) => saveAs(fileName("reduced.zip"), archive), report);
}

function chooseArrays(kind) {
  pick(".npz", (file) => openArrays(file, kind));
}

async function openArrays(file, kind) {
  const answer = await send(file, `triage/${kind}`, { model: view.model, reader: view.reader });
  adopt(answer, { rewrite: 0, tab: view.tab });
  tell(`${file.name} now gives the ${kind === "inputs" ? "inputs" : "expected outputs"}.`);
}
