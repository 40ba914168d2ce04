// A report's view, and what each part shows of it. The address holds the view after its #.

import { contents, nameAt, pooled } from "./unpacking.js";
import { inspector, results } from "./report_nodes.js";
import { element, fill, markRows } from "./report_panels.js";
import { fitPicture, listenToPicture, showPicture, zoomPicture } from "./report_picture.js";

const part = (id) => document.getElementById(id);
const { steps } = contents;
const tabs = [{ name: "changes", title: "Changes" }, ...contents.tabs];
const view = { theme: matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light", variant: 0 };
let shownTab;

function readAddress() {
  const address = Object.fromEntries(new URLSearchParams(location.hash.slice(1) || location.search));
  const { step = "", node = "", inside = "", tab = contents.hasErrors ? "problems" : "changes" } = address;
  update({ step, node, inside, tab });
}

function update(changes) {
  if (changes.tab && changes.tab !== view.tab) view.variant = 0;
  Object.assign(view, changes);
  const step = steps.find((each) => each.name === view.step) ?? steps[0];
  const selected = nameAt(step, view.node);
  view.step = step.name;
  document.documentElement.dataset.theme = view.theme;
  fill(part("steps"), pooled(step.list), update);
  fill(part("caption"), step.caption, update);
  fill(part("inspector"), inspector(step, selected), update);
  view.inside = showPicture(step, view.inside, selected);
  showTab(step);
  markRows([view.node, selected]);
  const fields = ["step", "node", "inside", "tab"].filter((name) => view[name]);
  history.replaceState(null, "", `#${new URLSearchParams(fields.map((name) => [name, view[name]]))}`);
  document.body.dataset.step = step.name;
}

function showTab(step) {
  const tab = tabs.find((each) => each.name === view.tab) ?? tabs[0];
  const number = tab.variants ? tab.variants[view.variant][view.theme] : step.changes;
  const button = ({ name, title, count }) =>
    element(
      "button",
      name === tab.name ? "tab-name current" : "tab-name",
      [title, count ? element("span", "count", count) : ""],
      { tab: name },
    );
  fill(part("tabs"), tabs.map(button), update);
  if (number !== shownTab) fill(part("tab-body"), pooled(number), update);
  shownTab = number;
}

function moveStep(by) {
  const index = steps.findIndex((each) => each.name === view.step) + by;
  update({ step: steps[Math.min(Math.max(index, 0), steps.length - 1)].name });
}

const KEYS = {
  ArrowLeft: () => moveStep(-1),
  ArrowRight: () => moveStep(1),
  Home: () => moveStep(-Infinity),
  End: () => moveStep(Infinity),
  Escape: () => update({ node: "" }),
  "/": () => part("search").focus(),
};

const BUTTONS = {
  back: KEYS.ArrowLeft,
  on: KEYS.ArrowRight,
  smaller: () => zoomPicture(0.8),
  larger: () => zoomPicture(1.25),
  fit: fitPicture,
  theme: () => update({ theme: view.theme === "dark" ? "light" : "dark" }),
};

addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.target.matches("input") || event.altKey || event.ctrlKey || event.metaKey)
    return;
  event.preventDefault();
  KEYS[event.key]();
});
addEventListener("click", (event) => {
  const changes = event.target.closest("[data-view]")?.dataset.view;
  if (event.target.closest(".result")) document.activeElement.blur();
  if (changes) update(JSON.parse(changes));
  else BUTTONS[event.target.id]?.();
});
part("search").oninput = ({ target }) => fill(part("results"), results(target.value), update);
part("search").onkeydown = ({ key }) => key === "Enter" && part("results").querySelector(".result")?.click();
addEventListener("hashchange", readAddress);
listenToPicture(update);
fill(
  part("about"),
  ["report", ...contents.about].map((text) => element("span", "tag", text)),
  update,
);
readAddress();
