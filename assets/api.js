// Requests to the server (app/page/routes.py), and the message that tells the user how one went.

import { button, make } from "./dom.js";

const toast = document.getElementById("toast");
let timer, recover;

export class Refusal extends Error {}

export async function request(route, body) {
  const options = {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`/api/${route}`, options).catch(() => {
    throw new Refusal("The server does not answer. Start passlens again, and reload this page.");
  });
  if (!response.ok)
    throw new Refusal(`The server failed (${response.status}). Its terminal has the details.`);
  const isJson = response.headers.get("Content-Type").includes("json");
  return isJson ? accepted(await response.json()) : response.blob();
}

// Lets the user pick a file, and hands it to `open`.
export function pick(accept, open) {
  const input = make("input", { type: "file", accept });
  input.onchange = () => input.files.length && open(input.files[0]).catch(report);
  input.click();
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

export function notUploaded(file) {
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
  if (error.expired && recover) recover(error);
  else tell(error.message, "error");
}

export function onExpired(action) {
  recover = action;
}
