// A report's view, and what each part shows of it. The address holds the view after its #.

import { blur, closest, query, queryAll } from "../../assets/lib/dom.js";
import { inspector, results } from "./report_nodes.js";
import { element, fill, markRows } from "./report_panels.js";
import { fitPicture, listenToPicture, showPicture, zoomPicture } from "./report_picture.js";
import { contents, nameAt, pooled } from "./unpacking.js";

const { steps } = contents;
/** @type {ReportTab[]} */
const tabs = [{ name: "changes", title: "Changes" }, ...contents.tabs];
const search = /** @type {HTMLInputElement} */ (query("#search"));
/** @type {ReportView} */
const view = {
  step: "",
  node: "",
  inside: "",
  tab: "",
  variant: 0,
  theme: matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light",
};
/** @type {Pooled<Part> | undefined} */
let shownTab;

function readAddress() {
  const address = Object.fromEntries(new URLSearchParams(location.hash.slice(1) || location.search));
  const { step = "", node = "", inside = "", tab } = Object.keys(address).length ? address : contents.start;
  update({ step, node, inside, tab: tab || (contents.hasErrors ? "problems" : "changes") });
}

/** @param {Partial<ReportView>} changes */
function update(changes) {
  if (changes.tab && changes.tab !== view.tab) view.variant = 0;
  Object.assign(view, changes);
  const step = stepInView();
  const selected = nameAt(step, view.node);
  view.step = step.name;
  document.documentElement.dataset.theme = view.theme;
  fill(query("#steps"), pooled(step.list), update);
  fill(query("#caption"), step.caption, update);
  fill(query("#inspector"), inspector(step, selected), update);
  view.inside = showPicture(step, view.inside, selected);
  showTab(step);
  markRows([view.node, selected]);
  const fields = Object.entries({ step: view.step, node: view.node, inside: view.inside, tab: view.tab });
  history.replaceState(null, "", `#${new URLSearchParams(fields.filter(([, value]) => value))}`);
  document.body.dataset.step = step.name;
}

function stepInView() {
  return steps.find((each) => each.name === view.step) ?? steps[0];
}

/** @param {ReportStep} step */
function showTab(step) {
  const tab = tabs.find((each) => each.name === view.tab) ?? tabs[0];
  const number = tab.variants ? tab.variants[view.variant][view.theme] : step.changes;
  /** @param {ReportTab} tab */
  const button = ({ name, title, count }) =>
    element(
      "button",
      name === tab.name ? "tab-name current" : "tab-name",
      [title, count ? element("span", "count", count) : ""],
      { tab: name },
    );
  fill(query("#tabs"), tabs.map(button), update);
  if (number !== shownTab) fill(query("#tab-body"), pooled(number), update);
  shownTab = number;
}

/** @param {number} by */
function moveStep(by) {
  const index = steps.findIndex((each) => each.name === view.step) + by;
  update({ step: steps[Math.min(Math.max(index, 0), steps.length - 1)].name });
}

/** @type {Record<string, () => void>} */
const KEYS = {
  ArrowLeft: () => moveStep(-1),
  ArrowRight: () => moveStep(1),
  Home: () => moveStep(-Infinity),
  End: () => moveStep(Infinity),
  Escape: () => update({ node: "" }),
  "/": () => {
    search.focus();
    search.select();
  },
};

/** @type {Record<string, () => void>} */
const BUTTONS = {
  back: KEYS.ArrowLeft,
  on: KEYS.ArrowRight,
  smaller: () => zoomPicture(0.8),
  larger: () => zoomPicture(1.25),
  fit: fitPicture,
  theme: () => update({ theme: view.theme === "dark" ? "light" : "dark" }),
};

addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || closest(event, "input") || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
addEventListener("click", (event) => {
  const changes = closest(event, "[data-view]")?.dataset.view;
  if (closest(event, ".result")) blur();
  if (changes) update(JSON.parse(changes));
  else BUTTONS[closest(event, "button")?.id ?? ""]?.();
});
search.oninput = () => fill(query("#results"), results(search.value, stepInView()), update);
search.onkeydown = ({ key }) => key === "Enter" && queryAll("#results .result")[0]?.click();
addEventListener("hashchange", readAddress);
listenToPicture(update);
fill(
  query("#about"),
  ["report", ...contents.about].map((text) => element("span", "tag", text)),
  update,
);
fill(query("#verdict"), contents.verdict, update);
readAddress();
