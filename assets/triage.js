// The commands of the Triage tab (app/panels/triage_work.py), and its progress bar.

import { pickAndSend, report, request } from "./api.js";
import { commands } from "./commands.js";
import { fileName, saveAs } from "./models.js";
import { adopt, update, view, watch } from "./view.js";

const POLL_MS = 250;

let followed, poll;
let awaitsArchive = null; // the model whose reduced case this tab asked for

export function startTriage() {
  Object.assign(commands, { triage: (action) => act(action).catch(report), triageUpload: choose });
  addEventListener("keydown", (event) => {
    if (event.key === "Enter" && event.target.id === "triage-tolerance") commands.triage("start");
  });
  watch(follow);
}

async function act(action) {
  if (action === "download") return download();
  const { model } = view;
  const randomWeights = action === "disguise";
  const tolerance = document.getElementById("triage-tolerance")?.value;
  const answer = await request(`triage/${randomWeights ? "reduce" : action}`, { view, tolerance, randomWeights });
  if (model !== view.model) return;
  if (action !== "progress") awaitsArchive = randomWeights || action === "reduce" ? model : null;
  show(answer);
  if (answer.archive && awaitsArchive === model) await download();
}

// The panel is drawn again when work starts or ends. In between, only its bar moves.
function show({ stamp, running, share, doing }) {
  const bar = document.querySelector("#triage progress");
  if (bar && running) {
    bar.value = share;
    document.getElementById("triage-doing").firstChild.nodeValue = `${doing}…`;
  }
  if (stamp !== view.choices.triage) update({ choices: { triage: stamp } });
  clearTimeout(poll);
  if (running) poll = setTimeout(commands.triage, POLL_MS, "progress");
}

// The triage in view may have been started earlier, or from another browser tab.
function follow() {
  const wanted = view.tab === "triage" ? `model ${view.model}` : "";
  if (wanted === followed) return;
  followed = wanted;
  if (wanted) commands.triage("progress");
}

async function download() {
  awaitsArchive = null;
  saveAs(fileName("reduced.zip"), await request("triage/archive", { view }));
}

function choose(kind) {
  pickAndSend(".npz", `triage/${kind}`, { model: view.model }, (answer) => {
    if (answer.model !== view.model) adopt(answer, { rewrite: 0, tab: view.tab });
    return act("progress");
  });
}
