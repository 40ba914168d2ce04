// Tells each of Dash's panels when to draw itself again, and keeps tables on the one selection.

import { currentScene, onScene, whenStill } from "./canvas.js";
import { starters } from "./hooks.js";
import { filterTable } from "./tables.js";
import { isCompiled, start, status, update, view, watch } from "./view.js";

const PATIENCE_MS = 300; // a step that arrives within this time is never shown as missing

const sent = new Map();
const grids = new Set();
let selectedName = "";
let shownSelection, timer;

export function setProps(id, props) {
  window.dash_clientside.set_props(id, props);
}

export function startPanels() {
  watch(schedule);
  addEventListener("reconnected", () => sent.clear()); // some may never have been drawn
  watch(markStep);
  watch(showProgress);
  addEventListener("input", ({ target }) => target.closest(".table-filter") && grids.forEach(filterTable));
  onScene((scene) => {
    setProps("caption", { children: scene.caption });
    selectedName = scene.selectedName;
    whenStill(showSelections);
  });
  scrollToMarks();
  // The first picture is painted before any panel is asked for.
  timer = setTimeout(publish, PATIENCE_MS);
  whenStill(() => currentScene() && requestAnimationFrame(schedule));
  starters.forEach((action) => action());
}

// Several changes in a row are sent as one.
function schedule() {
  const isWaiting = !isCompiled();
  if (isWaiting && timer) return;
  clearTimeout(timer);
  timer = setTimeout(publish, isWaiting ? PATIENCE_MS : 0);
}

function publish() {
  timer = null;
  if (status.model !== view.model) return;
  for (const { store, follows, urgent } of start.panels) if (urgent) send(store, follows);
  whenStill(publishTheRest);
}

// Drawing these would make the graph stutter, so they wait until it has stopped moving.
function publishTheRest() {
  const ofTab = start.tabs[view.tab] ?? Object.values(start.tabs)[0];
  for (const { store, follows } of start.panels)
    send(store, store === start.tabStore ? [...follows, ...ofTab] : follows);
  send("view", Object.keys(view));
}

function markStep() {
  for (const row of document.querySelectorAll(".step"))
    row.ariaCurrent = String(row.dataset.name === view.step);
}

// A slow pass says how far it has got. That changes too often to draw a panel for it.
function showProgress() {
  const [share, doing] = (status.compiling && status.progress) || [0, ""];
  const { style } = document.querySelector(".sidebar");
  style.setProperty("--share", share);
  style.setProperty("--doing", JSON.stringify(doing));
}

function send(store, follows) {
  const signature = JSON.stringify([view.model, ...follows.map(valueOf)]);
  const place = JSON.stringify([view.model, ...follows.filter((field) => field !== "progress").map(valueOf)]);
  const last = sent.get(store);
  if (last?.signature === signature) return;
  // Dash drops an answer once it has been asked again, so steps that finish quickly would starve a panel.
  if (status.compiling && last?.place === place && isDrawing(store)) return;
  sent.set(store, { signature, place });
  setProps(store, { data: { ...structuredClone(view), signature, time: performance.now() } });
}

function isDrawing(store) {
  return document.getElementById(store.replace(/-view$/, ""))?.dataset.dashIsLoading === "true";
}

function valueOf(field) {
  if (field === "progress") return [status.rewrites.length, status.compiling];
  if (field === "query") return view.query && [view.query, view.step, view.rewrite];
  if (field === "awaited") return !isCompiled() && view.step;
  if (field === "done") return status.compiling;
  if (field === "step")
    return [view.step, isCompiled() || status.compiling + "?", view.since, isCompiled(view.since)];
  return field.startsWith("choices.") ? view.choices[field.slice("choices.".length)] : view[field];
}

export function followRow({ data, event }) {
  if (event?.type === "keydown" && event.key !== "Enter") return;
  if (data.dialog) setProps(data.dialog, { opened: true });
  update({ ...(data.node && { node: data.node }), ...data.view });
}

export function followPoint(click) {
  const target = [click?.points[0]?.customdata].flat()[0];
  if (target) update(typeof target === "object" ? target : { node: target });
}

// A table asks this of each row that it draws, which is also how we learn of the table.
export function isSelected({ api, data }) {
  if (!grids.has(api)) {
    grids.add(api);
    api.addEventListener("rowDataUpdated", () => setTimeout(scrollToSelection, 0, api));
    setTimeout(filterTable, 0, api);
    setTimeout(scrollToSelection, 0, api);
  }
  return Boolean(data?.node) && (data.node === view.node || data.node === selectedName);
}

function showSelections() {
  const selection = JSON.stringify([view.node, selectedName]);
  if (selection === shownSelection) return;
  shownSelection = selection;
  for (const api of grids) if (api.isDestroyed()) grids.delete(api);
  for (const api of grids) {
    markRows(api);
    scrollToSelection(api);
  }
}

// Drawing the rows again takes the focus from a cell, so it is given back.
function markRows(api) {
  const cell = document.activeElement.closest(".ag-cell") && api.getFocusedCell();
  api.redrawRows();
  if (cell) api.setFocusedCell(cell.rowIndex, cell.column);
}

// It stays where it is if a selected row is in view, as after a click on one.
function scrollToSelection(api) {
  if (api.isDestroyed()) return;
  const rows = [];
  api.forEachNodeAfterFilterAndSort((row) => isSelected({ api, data: row.data }) && rows.push(row));
  const { top, bottom } = api.getVerticalPixelRange();
  const isInView = (row) => row.rowTop + row.rowHeight > top && row.rowTop < bottom;
  if (rows.length && !rows.some(isInView)) api.ensureNodeVisible(rows[0], "middle");
}

// A panel asks to be scrolled to an element by giving it the class `scroll-here`.
function scrollToMarks() {
  for (const id of ["tab-body", "steps"]) {
    const panel = document.getElementById(id);
    const scroll = () =>
      panel.querySelector(".scroll-here, .step[aria-current=true]")?.scrollIntoView({ block: "nearest" });
    new MutationObserver(scroll).observe(panel, { childList: true, characterData: true, subtree: true });
  }
}
