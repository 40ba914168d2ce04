// Requests to the server (app/page/routes.py), and the message that tells the user how one went.

import { button, make } from "./dom.js";

const RETRY_MS = 1000;
const NO_SERVER = [502, 503, 504]; // what a proxy answers in its place

const toast = document.getElementById("toast");
let timer, recover, knocking;

export class Refusal extends Error {}

export async function request(route, body) {
  const response = await post(route, body).catch(cutOff);
  if (!response.ok)
    throw new Refusal(`The server failed (${response.status}). Its terminal has the details.`);
  const isJson = response.headers.get("Content-Type").includes("json");
  return isJson ? accepted(await response.json().catch(cutOff)) : response.blob().catch(cutOff);
}

async function post(route, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(`/api/${route}`, { method: "POST", headers, body: JSON.stringify(body) });
  if (NO_SERVER.includes(response.status)) throw new Error(response.statusText);
  return response;
}

function cutOff() {
  knocking ??= setTimeout(knock, RETRY_MS);
  const message = "The server does not answer. This page goes on once it does; is passlens still running?";
  throw Object.assign(new Refusal(message), { isCutOff: true });
}

// Whatever was following the server takes its work up again on the event "reconnected".
async function knock() {
  const isBack = await post("status", {}).catch(() => false);
  knocking = isBack ? null : setTimeout(knock, RETRY_MS);
  if (!isBack) return;
  if (toast.className === "toast-error" && toast.dataset.cutOff) hush();
  dispatchEvent(new Event("reconnected"));
}

// Lets the user pick a file, or `multiple` ones, and hands them to `open`.
export function pick(accept, open, { multiple = false } = {}) {
  const input = make("input", { type: "file", accept, multiple });
  input.onchange = () => input.files.length && open(...input.files).catch(report);
  input.click();
}

// Sends files, each a {file, path}, and `fields` with a value for each. The browser streams them from disk.
// Only XMLHttpRequest tells how far it has got.
export function upload(route, files, fields = {}) {
  const form = new FormData();
  files.forEach(({ file, path }) => form.append("files", file, path));
  for (const [name, values] of Object.entries(fields)) values.forEach((value) => form.append(name, value));
  const [{ file }] = files;
  const sending = new XMLHttpRequest();
  sending.upload.onprogress = ({ loaded, total }) => {
    const percent = Math.floor((100 * loaded) / total);
    const text = loaded < total ? `Uploading ${file.name}: ${percent}%` : `Reading ${file.name}…`;
    tell(text, "working", () => sending.abort(), loaded / total);
  };
  return new Promise((resolve, reject) => {
    const fail = () => reject(notUploaded(file));
    sending.onload = () => (sending.status === 200 ? resolve(sending.response) : fail());
    sending.onerror = fail;
    sending.onabort = () => reject(Object.assign(new Refusal(), { isCancelled: true }));
    sending.open("POST", `/api/${route}`);
    sending.responseType = "json";
    sending.send(form);
  });
}

export async function send(file, route, query) {
  tell(`Reading ${file.name}…`, "working");
  const address = `/api/${route}?${new URLSearchParams({ ...query, name: file.name })}`;
  const response = await fetch(address, { method: "POST", body: file }).catch(() => null);
  if (!response?.ok) throw notUploaded(file);
  const answer = accepted(await response.json());
  hush();
  return answer;
}

function notUploaded(file) {
  return new Refusal(`${file.name} could not be uploaded. Is it a file, and is passlens running?`);
}

export function accepted(answer) {
  if (answer.error)
    throw Object.assign(new Refusal(answer.error), { expired: answer.expired, restarted: answer.restarted });
  return answer;
}

// An "error" or a "note" stays until it is dismissed, and "working" until the next message. `onDismiss` cancels the work.
// With a `share`, it has a bar. A message that only advances keeps its button, or a click on it would be lost.
export function tell(text, kind = "done", onDismiss = null, share = null) {
  clearTimeout(timer);
  const isAdvancing = share !== null && !toast.hidden && toast.style.getPropertyValue("--share");
  toast.style.setProperty("--share", share);
  if (isAdvancing) return void (toast.firstChild.textContent = text);
  const dismiss = button("button", onDismiss ? "Cancel" : "Dismiss", () => {
    hush();
    onDismiss?.();
  });
  toast.replaceChildren(make("span", {}, text), dismiss);
  Object.assign(toast, { hidden: false, className: `toast-${kind}` });
  if (kind === "done") timer = setTimeout(hush, 2500);
}

export function hush() {
  toast.hidden = true;
}

export function report(error) {
  if (!(error instanceof Refusal)) throw error;
  if (error.isCancelled) return;
  if (error.expired && recover) return void recover(error);
  tell(error.message, "error");
  toast.dataset.cutOff = error.isCutOff ? "yes" : "";
}

export function onExpired(action) {
  recover = action;
}
