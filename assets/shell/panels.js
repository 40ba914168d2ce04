// Tells each of Dash's panels when to draw itself again.

import { currentScene, drawnView, onScene, whenIdle } from "../canvas/canvas.js";
import { request, showError } from "../lib/api.js";
import { loadTables, setProps } from "../lib/dash.js";
import { query, queryAll } from "../lib/dom.js";
import { isCompiled, status } from "../state/status.js";
import { view, watch } from "../state/view.js";

const PATIENCE_MS = 300; // a step that arrives within this time is never shown as missing

/** @type {Record<string, () => unknown>} What a panel may follow besides the view's own values. */
const DERIVED = {
  progress: () => [status.rewrites.length, status.compiling],
  done: () => status.compiling,
  awaited: () => !isCompiled() && view.step,
  query: () => view.query && [view.query, view.step, view.rewrite],
  step: () => [
    view.step,
    isCompiled(),
    !isCompiled() && status.compiling,
    view.since,
    isCompiled(view.since),
  ],
};

/** @type {Map<string, {signature: string, withoutProgress: string}>} By store. */
const sent = new Map();
let timer = 0;

/** @type {DashWiring} */
let wiring;
let hasTables = false;

/** @param {DashWiring} given */
export function startPanels(given) {
  wiring = given;
  watch(schedule);
  addEventListener("reconnected", () => sent.clear()); // some may never have been drawn
  watch(markStep);
  watch(showProgress);
  onScene(showCaption);
  scrollToMarks();
  publish();
}

/**
 * A scene that was asked for before Dash had started has none.
 * @param {CaptionedScene} scene
 */
async function showCaption(scene) {
  const answer = scene.caption ? scene : await request("caption", { view: drawnView() }).catch(showError);
  if (answer && scene === currentScene()) setProps("caption", { children: answer.caption });
}

/** Several changes in a row are sent as one. */
function schedule() {
  const isWaiting = !isCompiled();
  if (isWaiting && timer) return;
  clearTimeout(timer);
  timer = setTimeout(publish, isWaiting ? PATIENCE_MS : 0);
}

function publish() {
  timer = 0;
  if (status.model !== view.model) return;
  for (const panel of wiring.panels) if (panel.urgent) send(panel.name, panel.store, [panel.follows]);
  whenIdle(publishTheRest);
}

/** Drawing these would make the graph stutter, so they wait until it has stopped moving. */
function publishTheRest() {
  const ofTab = wiring.tabs[view.tab] ?? Object.values(wiring.tabs)[0];
  for (const { name, store, follows } of wiring.panels)
    if (name !== wiring.tabPanel) send(name, store, [follows]);
    else if (hasTables) send(name, store, view.tab ? [follows, ofTab] : [follows]);
    else if (view.tab) loadTables().then(withTables);
  send("", wiring.viewStore, [{ fields: Object.keys(view), choices: [] }]);
}

function withTables() {
  hasTables = true;
  schedule();
}

function markStep() {
  for (const row of queryAll(".step")) row.ariaCurrent = String(row.dataset.name === view.step);
}

/** A slow pass says how far it has got. That changes too often to draw a panel for it. */
function showProgress() {
  const [share, doing] = (status.compiling && status.progress) || [0, ""];
  const { style } = query(".sidebar");
  style.setProperty("--share", String(share));
  style.setProperty("--doing", JSON.stringify(doing));
}

/**
 * Copies the view to a panel's store if what it follows has changed. Dash then calls the panel.
 * @param {string} panel
 * @param {string} store
 * @param {Follows[]} follows
 */
function send(panel, store, follows) {
  const names = follows.flatMap((each) => each.fields);
  const choices = follows.flatMap((each) => each.choices).map((name) => view.choices[name] ?? "");
  /** @param {string[]} some */
  const signatureOf = (some) => JSON.stringify([view.model, some.map(followedValue), choices]);
  const signature = signatureOf(names);
  const withoutProgress = signatureOf(names.filter((name) => name !== "progress"));
  const last = sent.get(store);
  if (last?.signature === signature) return;
  // Dash drops an answer once it has been asked again, so steps that finish quickly would starve a panel.
  if (status.compiling && last?.withoutProgress === withoutProgress && isLoading(panel)) return;
  sent.set(store, { signature, withoutProgress });
  setProps(store, { data: { ...structuredClone(view), signature, time: performance.now() } });
}

/** @param {string} panel */
function isLoading(panel) {
  return document.getElementById(panel)?.dataset.dashIsLoading === "true";
}

/** @param {string} name */
function followedValue(name) {
  return name in DERIVED ? DERIVED[name]() : view[/** @type {keyof View} */ (name)];
}

/** A panel asks to be scrolled to an element by giving it the class `scroll-here`. */
function scrollToMarks() {
  for (const panel of queryAll("#tab-body, #steps")) {
    const scroll = () =>
      panel.querySelector(".scroll-here, .step[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    new MutationObserver(scroll).observe(panel, { childList: true, characterData: true, subtree: true });
  }
}
