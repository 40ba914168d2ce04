// Opening another model, compiling this one again, and saving it.

import { accepted, hush, notUploaded, pick, report, request, send, tell } from "./api.js";
import { make } from "./dom.js";
import { addOpener, openers } from "./hooks.js";
import { adopt, freshView, setStatus, status, view } from "./view.js";

const input = document.getElementById("file");
let queue = Promise.resolve();

addOpener(".toml", (file) => openOptionFile(file, "device"));

// Each change builds on the one before, so two quick ticks both count.
export function recompile(changes) {
  const next = async () => {
    adopt(await request("recompile", { view, changes }), { rewrite: 0 });
    hush();
    return true;
  };
  return (queue = queue.then(next).catch(report));
}

export function cancel() {
  const { model } = view;
  // If other tabs want the compilation to go on, this one is given a copy that ends here.
  const stop = (answer) => model === view.model && (answer.model === model ? setStatus : adopt)(answer);
  request("cancel", { view }).then(stop, report);
}

export function openSample(name) {
  request(`sample?model=${encodeURIComponent(view.model)}`, { name }).then(begin, report);
}

export function openFirst() {
  request("status", {}).then(begin, report);
}

export function chooseFile() {
  input.click();
}

export function chooseOptionFile(setting) {
  pick("", (file) => openOptionFile(file, setting));
}

async function openOptionFile(file, setting) {
  adopt(await send(file, "option-file", { model: view.model, reader: view.reader, setting }), { rewrite: 0 });
}

export async function save(format) {
  const name = fileName({ text: `${view.step}.txt`, onnx: `${view.step}.onnx`, report: "html" }[format]);
  tell(`Writing ${name}…`, "working");
  const file = await request("export", { view, format }).catch(report);
  if (!file) return;
  if (file.waiting) return tell("That has not been compiled yet.", "error");
  saveAs(name, file);
  hush();
}

export function saveText({ ending, text }) {
  saveAs(fileName(ending), new Blob([text], { type: "text/plain" }));
}

// What is saved is called after the model.
export function fileName(ending) {
  return `${status.name.replace(/\.onnx(txt)?$/i, "")}.${ending}`;
}

export function saveAs(name, blob) {
  const href = URL.createObjectURL(blob);
  make("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function listenToFiles() {
  input.addEventListener("change", () => {
    openFiles([...input.files]).catch(report);
    input.value = ""; // so that the same file can be chosen again
  });
  const showHint = (shown) => document.body.classList.toggle("dropping", shown);
  addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    showHint(true);
  });
  addEventListener("dragleave", (event) => event.relatedTarget || showHint(false));
  addEventListener("drop", (event) => {
    showHint(false);
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    openFiles([...event.dataTransfer.files]).catch(report);
  });
}

function begin(newStatus) {
  hush();
  adopt(newStatus, freshView());
}

// The model comes first, as the other files are for it.
async function openFiles(files) {
  const openerOf = ({ name }) => openers.get(name.slice(name.lastIndexOf(".")).toLowerCase());
  const ofModel = files.filter((file) => !openerOf(file));
  if (ofModel.length) begin(accepted(await upload(ofModel)));
  for (const file of files.filter(openerOf)) await openerOf(file)(file);
}

// The browser streams the files from disk. Only XMLHttpRequest tells how far it has got.
function upload(files) {
  const form = new FormData();
  files.forEach((file) => form.append("files", file));
  const sending = new XMLHttpRequest();
  const progress = (text, share) => tell(text, "working", () => sending.abort(), share);
  const answered = new Promise((resolve, reject) => {
    const fail = () => reject(notUploaded(files[0]));
    sending.onload = () => (sending.status === 200 ? resolve(sending.response) : fail());
    sending.onerror = fail;
  });
  sending.upload.onprogress = ({ loaded, total }) =>
    progress(
      loaded < total
        ? `Uploading ${files[0].name}: ${Math.floor((100 * loaded) / total)}%`
        : `Reading ${files[0].name}…`,
      loaded / total,
    );
  sending.open("POST", `/api/upload?model=${encodeURIComponent(view.model)}`);
  sending.responseType = "json";
  sending.send(form);
  return answered;
}
