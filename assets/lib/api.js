// Requests to the server (app/server/routes.py). types/api.d.ts says what each route answers.

import { CancelledError, ConnectionError, ExpiredError, RestartedError, UserError } from "./errors.js";
import { hideToast, showProgressToast, showToast } from "./toast.js";

const RETRY_MS = 1000;
const NO_SERVER = [502, 503, 504]; // what a proxy answers in its place
const NO_ANSWER = "The server does not answer. This page goes on once it does; is passlens still running?";

let isReconnecting = false;
/** @type {((error: ExpiredError) => void) | undefined} */
let handleExpired;

/**
 * @template {Route} R
 * @param {R} route
 * @param {object} body
 * @param {Record<string, string>} [parameters]
 * @returns {Promise<AnswerTo<R>>}
 */
export async function request(route, body, parameters = {}) {
  const response = await post(urlOf(route, parameters), body).catch(disconnected);
  if (!response.ok)
    throw new UserError(`The server failed (${response.status}). Its terminal has the details.`);
  const isJson = response.headers.get("Content-Type")?.includes("json");
  return throwIfFailed(await (isJson ? response.json() : response.blob()).catch(disconnected));
}

/** @param {string} route @param {Record<string, string>} parameters */
function urlOf(route, parameters) {
  const search = String(new URLSearchParams(parameters));
  return `/api/${route}${search && `?${search}`}`;
}

/** @param {string} url @param {object} body */
async function post(url, body) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
  if (NO_SERVER.includes(response.status)) throw new Error(response.statusText);
  return response;
}

/** @returns {never} */
function disconnected() {
  if (!isReconnecting) setTimeout(reconnect, RETRY_MS);
  isReconnecting = true;
  throw new ConnectionError(NO_ANSWER);
}

/** Whatever was polling the server takes its work up again on the event "reconnected". */
async function reconnect() {
  const isBack = await post("/api/status", {}).catch(() => false);
  if (!isBack) return void setTimeout(reconnect, RETRY_MS);
  isReconnecting = false;
  hideToast(NO_ANSWER);
  dispatchEvent(new Event("reconnected"));
}

/**
 * Streams files from disk. Only XMLHttpRequest tells how far it has got.
 * @template {keyof Routes} R
 * @param {R} route
 * @param {Record<string, string>} parameters
 * @param {ChosenFile[]} files
 * @param {Record<string, string[]>} [fields] each with a value for every file
 * @returns {Promise<Routes[R] | Failure>}
 */
export function upload(route, parameters, files, fields = {}) {
  const form = new FormData();
  for (const { file, path } of files) form.append("files", file, path);
  for (const [name, values] of Object.entries(fields)) for (const value of values) form.append(name, value);
  const [{ file }] = files;
  const sending = new XMLHttpRequest();
  sending.upload.onprogress = ({ loaded, total }) => {
    const percent = Math.floor((100 * loaded) / total);
    const text = loaded < total ? `Uploading ${file.name}: ${percent}%` : `Reading ${file.name}…`;
    showProgressToast(text, loaded / total, () => sending.abort());
  };
  return new Promise((resolve, reject) => {
    const fail = () => reject(notUploaded(file));
    sending.onload = () => (sending.status === 200 ? resolve(sending.response) : fail());
    sending.onerror = fail;
    sending.onabort = () => reject(new CancelledError());
    sending.open("POST", urlOf(route, parameters));
    sending.responseType = "json";
    sending.send(form);
  });
}

/**
 * Sends one small file as the body of the request.
 * @template {keyof Routes} R
 * @param {R} route
 * @param {Record<string, string>} parameters
 * @param {File} file
 * @returns {Promise<Routes[R]>}
 */
export async function sendFile(route, parameters, file) {
  showToast(`Reading ${file.name}…`, "working");
  const url = urlOf(route, { ...parameters, name: file.name });
  const response = await fetch(url, { method: "POST", body: file }).catch(() => null);
  if (!response?.ok) throw notUploaded(file);
  const answer = throwIfFailed(await response.json());
  hideToast();
  return answer;
}

/** @param {File} file */
function notUploaded(file) {
  return new UserError(`${file.name} could not be uploaded. Is it a file, and is passlens running?`);
}

/** @param {object} answer @returns {answer is Failure} */
export function isFailure(answer) {
  return "error" in answer;
}

/**
 * @template {object} T
 * @param {T | Failure} answer
 * @returns {T}
 */
export function throwIfFailed(answer) {
  if (!isFailure(answer)) return answer;
  if (answer.restarted) throw new RestartedError(answer.error);
  throw answer.expired ? new ExpiredError(answer.error) : new UserError(answer.error);
}

/** @param {unknown} error @returns {undefined} */
export function showError(error) {
  if (!(error instanceof UserError)) throw error;
  if (error instanceof ExpiredError && handleExpired) handleExpired(error);
  else if (!(error instanceof CancelledError)) showToast(error.message, "error");
}

/** @param {(error: ExpiredError) => void} handler */
export function onExpired(handler) {
  handleExpired = handler;
}
