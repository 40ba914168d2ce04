// The live editor in the Source tab (app/server/editor_routes.py). It lies over the tab, and outside Dash's
// panels, so that its text, caret and undo history outlast each compilation.

import { request, showError } from "../../lib/api.js";
import { defined } from "../../lib/assert.js";
import { button, make, query } from "../../lib/dom.js";
import { ConnectionError, ExpiredError, UserError } from "../../lib/errors.js";
import { saveAs } from "../../lib/files.js";
import { hideToast, showToast } from "../../lib/toast.js";
import { onStart, shareChoices } from "../../state/hooks.js";
import { fileName, queueChange, saveText } from "../../state/models.js";
import { status, switchCompilation } from "../../state/status.js";
import { update, view, watch } from "../../state/view.js";
import { codeArea } from "./code_area.js";
import { endEdit, keepEdit, markUnfinished, otherEdit, unfinishedEdit } from "./saved_edits.js";

const PAUSE_MS = 700; // in typing, after which the text is compiled
const STEP_TEXT = "This step"; // app/panels/passes/source.py

const area = codeArea({ onEdit, onLine });
const state = make("span.state.clipped", { role: "status" });
const problems = make("div.problems");
const bringBack = button(
  "link",
  "Bring back my edit",
  () => replaceText(defined(lastEdit())),
  "What you last typed for this model. Each further click goes back one edit.",
);
const revert = button("link", "Revert", () => enqueue(null), "Back to the model as it was opened");
const save = button("link", "Save text", saveWhole, "With its weights, as a file that Open takes");

/** @type {EditorText & {text: string, error?: Error}} */
const NO_TEXT = { version: "", text: "", isEdited: false, lines: {}, marks: [] };

let compiled = NO_TEXT; // the text that the page's compilation was made from
/** @type {LineMark | null} Why the typed text is not that text. */
let mistake = null;
/** @type {Error | null} Why the server has not said whether it has one. */
let failure = null;
let followed = "";
let timer = 0;
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

shareChoices("source-as");

onStart(() => {
  const modes = [
    make("button.chosen", { type: "button" }, "Edit the model"),
    button("other", STEP_TEXT, () => update({ choices: { "source-as": STEP_TEXT } })),
  ];
  const bar = make("div.source-bar", {}, make("div.segments", {}, modes), state, bringBack, revert, save);
  query(".drawer").append(make("div", { id: "editor" }, bar, area.element, problems));
  area.input.readOnly = true;
  area.input.addEventListener("keydown", (event) => {
    if (!(event.ctrlKey || event.metaKey) || !["Enter", "s"].includes(event.key)) return;
    event.preventDefault();
    whenCompiled();
  });
  addEventListener("lesson-moved", () => isDirty() && discardTyping());
  addEventListener("reconnected", () => {
    followed = "";
    follow();
  });
  watch(follow);
  follow();
});

/** Compiles what has been typed, if it is new. Tells whether the page now shows that text. */
export async function whenCompiled() {
  clearTimeout(timer);
  await queue;
  if (isDirty()) await enqueue(area.input.value);
  return !isDirty();
}

function isDirty() {
  return area.input.value !== compiled.text;
}

function onEdit() {
  keepEdit(status.name, area.input.value);
  compileSoon();
}

function compileSoon() {
  clearTimeout(timer);
  timer = setTimeout(whenCompiled, PAUSE_MS);
  if (!isDirty()) mistake = failure = null;
  draw();
}

/** @param {number} line */
function onLine(line) {
  const node = !isDirty() && Object.keys(compiled.lines).findLast((name) => compiled.lines[name] === line);
  if (node && node !== view.node) update({ node }, "same");
}

function lastEdit() {
  return otherEdit(status.name, area.input.value, compiled.isEdited ? null : compiled.text);
}

/** @param {string} text */
function replaceText(text) {
  endEdit();
  mistake = null;
  area.setText(text);
  draw();
  whenCompiled();
}

/** Its saved copy stays, for "Bring back my edit". */
function discardTyping() {
  clearTimeout(timer);
  endEdit();
  mistake = failure = null;
  area.setText(compiled.text);
  draw();
}

async function saveWhole() {
  const text = area.input.value;
  showToast("Writing the text with its weights…", "working");
  try {
    const file = await request("editor/save", { view, text });
    const isText = file.type.startsWith("text/");
    const name = fileName(isText ? "edited.onnxtxt" : "edited.onnx");
    saveAs(name, file);
    if (!isText) showToast(`Text cannot hold these weights, so ${name} is binary ONNX.`, "note");
    else if (mistake) showToast(`${name} has the mistake too, and will open once that is fixed.`, "note");
    else hideToast();
  } catch (error) {
    if (!(error instanceof UserError)) throw error;
    saveText({ ending: "unfinished.txt", text });
    showToast(`Only the text was saved, without its weights, to paste back here. ${error.message}`, "error");
  }
}

/** @param {string | null} text */
function enqueue(text) {
  const { name } = status;
  /** @param {Error} error */
  const refused = (error) => {
    if (text !== null) [mistake, failure] = [null, error];
    draw();
    showError(error);
  };
  queue = queueChange(() => (name === status.name ? compile(text) : undefined)).catch(refused);
  return queue;
}

/**
 * Without a text, it goes back to the model as it was opened.
 * @param {string | null} text
 */
async function compile(text) {
  const { model } = view;
  const answer = await request("editor/compile", { view, text });
  if (model !== view.model) return;
  [mistake, failure] = ["mistake" in answer ? answer.mistake : null, null];
  if ("mistake" in answer) return draw();
  if (text === null) discardTyping();
  else compiled = { ...compiled, version: answer.version, text, marks: [] };
  switchCompilation(answer.status, { rewrite: 0 }, compiled.isEdited && text !== null ? "same" : "new");
  draw();
  if (answer.note) showToast(answer.note, "note");
}

async function follow() {
  const isWanted = (view.tab === "source" && view.choices["source-as"] !== STEP_TEXT) || isDirty();
  if (!isWanted || status.model !== view.model) return;
  area.setCurrent(compiled.lines[view.node]);
  const key = JSON.stringify([view.model, status.compiling, status.hasErrors]);
  if (key === followed) return;
  followed = key;
  const answer = await request("editor/text", { view, version: compiled.version }).catch(
    (/** @type {Error} */ error) => error,
  );
  if (key !== followed) return;
  if (answer instanceof ConnectionError || answer instanceof ExpiredError) {
    failure = answer; // the text stays, until the server is back or the page has recovered
    return draw();
  }
  show(answer instanceof Error ? { ...NO_TEXT, error: answer } : answer);
}

/** @param {EditorText & {error?: Error}} answer */
function show({ text, error, ...rest }) {
  const unfinished = !compiled.version && !error && unfinishedEdit(rest.version);
  compiled = { ...rest, error, text: text ?? compiled.text };
  failure = null;
  if (text !== null) discardTyping();
  if (unfinished) area.setText(unfinished);
  area.input.readOnly = Boolean(error);
  area.setCurrent(compiled.lines[view.node]);
  if (isDirty() && !mistake) compileSoon();
  else draw();
}

function draw() {
  const marks = mistake ? [mistake] : compiled.marks;
  area.setMarks(marks);
  problems.replaceChildren(...marks.slice(0, 100).map(problemRow));
  const [name, words] = stateOf(marks);
  state.textContent = words;
  query("#editor").dataset.state = name;
  query("#editor").classList.toggle("ahead", Boolean(mistake)); // of the graph, and so of its verdict
  revert.hidden = !compiled.isEdited && !isDirty();
  bringBack.hidden = !compiled.version || !lastEdit();
  if (compiled.version) markUnfinished(isDirty() ? compiled.version : null);
}

/** @param {LineMark[]} marks */
function stateOf(marks) {
  if (compiled.error) return ["mistake", compiled.error.message];
  if (failure) return ["mistake", `${isDirty() ? "Not compiled. " : ""}${failure.message}`];
  if (mistake) return ["mistake", "Not compiled. The graph is that of the last good text."];
  if (isDirty() || status.compiling) return ["working", "Compiling…"];
  if (marks.some((mark) => mark.severity === "error")) return ["invalid", "Compiled, with errors."];
  return ["ok", compiled.isEdited ? "Compiled from your text." : "ONNX text. It is compiled as you type."];
}

/** @param {LineMark} mark */
function problemRow({ line, severity, message }) {
  const place = make(`span.marked.${severity}`, {}, line ? `line ${line}` : "");
  return button("problem", [place, make("span", {}, message)], () => line && area.goTo(line));
}
