// A report's graph: one of a step's pictures (pictures.py) as SVG, in a box that scrolls.

import { toSvg } from "../../assets/canvas/svg.js";
import { defined } from "../../assets/lib/assert.js";
import { closest, query, queryAll } from "../../assets/lib/dom.js";
import { element, fill } from "./report_panels.js";
import { pooled } from "./unpacking.js";

const GLIDE_MS = 320;
const box = query("#picture");
/** @typedef {{key: string, node: SceneNode}} Home A node, and the key of the picture that it is in. */
/** @typedef {Map<string, {element: Element, rect: DOMRect}>} Placements By id. */

/** @type {Map<ReportStep, Map<string, Home>>} */
const homesOf = new Map();
let zoom = 1;
/** @type {{step?: ReportStep, key?: string, selected: string}} `selected` is an id in the picture. */
let shown = { selected: "" };

/**
 * Shows the picture with the named node or else that of the group `inside`, and gives its key.
 * @param {ReportStep} step
 * @param {string} inside
 * @param {string} name
 */
export function showPicture(step, inside, name) {
  const homes = homesIn(step);
  const home = name
    ? [...homes.values()].find(({ node }) => node.name === name && node.kind !== "port")
    : null;
  const selected = home?.node.id ?? "";
  const isNewStep = step !== shown.step;
  const entered = Object.hasOwn(step.pictures, inside) ? inside : "";
  const key = home && (isNewStep || selected !== shown.selected) ? home.key : entered;
  const before = key === shown.key ? placements() : new Map();
  const picture = pooled(step.pictures[key]);
  box.innerHTML = toSvg({ ...picture, selected }); // which escapes every name
  zoomPicture(1);
  if (!before.size) box.scrollTo((box.scrollWidth - box.clientWidth) / 2, 0);
  keepPlace(before, selected, isNewStep ? picture.nodes.filter(hasChanged) : null);
  glide(before);
  showBreadcrumbs(homes, key);
  shown = { step, key, selected };
  return key;
}

/** @param {number} factor */
export function zoomPicture(factor) {
  const svg = defined(box.querySelector("svg"));
  const middle = [box.scrollLeft + box.clientWidth / 2, box.scrollTop + box.clientHeight / 2];
  zoom *= factor;
  Object.assign(svg.style, {
    width: `${zoom * svg.width.baseVal.value}px`,
    height: `${zoom * svg.height.baseVal.value}px`,
  });
  box.scrollTo(middle[0] * factor - box.clientWidth / 2, middle[1] * factor - box.clientHeight / 2);
}

export function fitPicture() {
  const { width, height } = defined(box.firstElementChild).getBoundingClientRect();
  zoomPicture(Math.min(box.clientWidth / width, (box.clientHeight - 24) / height, 1 / zoom));
}

/** @param {UpdateReport} update */
export function listenToPicture(update) {
  box.onclick = (event) => {
    const { id = "", name = "" } = closest(event, ".node")?.dataset ?? {};
    const enters = id && Object.hasOwn(shown.step?.pictures ?? {}, id) && (!name || event.detail > 1);
    update(enters ? { inside: id, node: "" } : { node: name });
  };
  box.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomPicture(event.deltaY < 0 ? 1.1 : 1 / 1.1);
  };
}

/** @param {ReportStep} step @returns {Map<string, Home>} */
function homesIn(step) {
  const homes = homesOf.get(step) ?? new Map();
  if (!homes.size)
    for (const [key, number] of Object.entries(step.pictures))
      for (const node of pooled(number).nodes) homes.set(node.id, { key, node });
  homesOf.set(step, homes);
  return homes;
}

/** @param {SceneNode} node */
function hasChanged({ kind, marks }) {
  return kind !== "frame" && (marks.added || marks.changed || marks.removed || marks.invalid);
}

/** @returns {Placements} */
function placements() {
  const elements = queryAll(".node", box);
  return new Map(
    elements.map((element) => [element.dataset.id ?? "", { element, rect: element.getBoundingClientRect() }]),
  );
}

/** @param {DOMRect} rect */
function isInView(rect) {
  const { top, bottom, left, right } = box.getBoundingClientRect();
  return rect.bottom > top && rect.top < bottom && rect.right > left && rect.left < right;
}

/**
 * The selection stays where it was on the screen. Without one, a change is brought into view.
 * @param {Placements} before
 * @param {string} selected
 * @param {SceneNode[] | null} changed
 */
function keepPlace(before, selected, changed) {
  const now = placements();
  const [was, is] = [before.get(shown.selected), now.get(selected)];
  if (changed && was && is) box.scrollBy(is.rect.x - was.rect.x, is.rect.y - was.rect.y);
  const wanted = is ? [is] : (changed ?? []).flatMap(({ id }) => now.get(id) ?? []);
  if (!wanted.some(({ element }) => isInView(element.getBoundingClientRect())))
    wanted[0]?.element.scrollIntoView({ block: "center", inline: "center" });
}

/** @param {Placements} before */
function glide(before) {
  if (!before.size || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  const timing = { duration: GLIDE_MS, easing: "ease-out" };
  for (const [id, now] of placements()) {
    const was = before.get(id)?.rect;
    const [x, y] = was ? [(was.x - now.rect.x) / zoom, (was.y - now.rect.y) / zoom] : [];
    if (isInView(now.rect))
      now.element.animate(
        [was ? { translate: `${x}px ${y}px`, offset: 0 } : { opacity: 0, offset: 0 }],
        timing,
      );
  }
}

/** @param {Map<string, Home>} homes @param {string} key */
function showBreadcrumbs(homes, key) {
  /** @type {string[][]} */
  const path = [];
  for (let home = homes.get(key); home; home = homes.get(home.key))
    path.unshift([home.node.id, home.node.label]);
  /** @param {string[]} level */
  const crumb = ([inside, label]) =>
    element("button", inside === key ? "crumb here" : "crumb", label, { inside, node: "" });
  fill(query("#crumbs"), key ? [["", "Whole graph"], ...path].map(crumb) : []);
}
