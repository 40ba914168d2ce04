// A report's graph: one of a step's pictures (pictures.py) as SVG, in a box that scrolls.

import { element, fill } from "./report_panels.js";
import { toSvg } from "./svg.js";
import { pooled } from "./unpacking.js";

const GLIDE_MS = 320;
const box = document.getElementById("picture");
const homesOf = new Map();
let zoom = 1;
let shown = {};

// Shows the picture with the selected node or else that of the group `inside`, and gives its key.
export function showPicture(step, inside, selected) {
  const homes = homesIn(step);
  const isNew = selected !== shown.selected || step !== shown.step;
  const home = isNew && selected ? homes.get(`node:${selected}`)?.key : null;
  const key = home ?? (Object.hasOwn(step.pictures, inside) ? inside : "");
  const before = key === shown.key ? places() : new Map();
  const picture = pooled(step.pictures[key]);
  box.innerHTML = toSvg({ ...picture, selected: `node:${selected}` }); // which escapes every name
  zoomPicture(1);
  if (!before.size) box.scrollTo((box.scrollWidth - box.clientWidth) / 2, 0);
  keepPlace(before, selected, step !== shown.step && picture.cards.filter(hasChanged));
  glide(before);
  showCrumbs(homes, key);
  shown = { step, key, selected };
  return key;
}

export function zoomPicture(factor) {
  const svg = box.firstElementChild;
  const middle = [box.scrollLeft + box.clientWidth / 2, box.scrollTop + box.clientHeight / 2];
  zoom *= factor;
  Object.assign(svg.style, {
    width: `${zoom * svg.width.baseVal.value}px`,
    height: `${zoom * svg.height.baseVal.value}px`,
  });
  box.scrollTo(middle[0] * factor - box.clientWidth / 2, middle[1] * factor - box.clientHeight / 2);
}

export function fitPicture() {
  const { width, height } = box.firstElementChild.getBoundingClientRect();
  zoomPicture(Math.min(box.clientWidth / width, (box.clientHeight - 24) / height, 1 / zoom));
}

export function listenToPicture(update) {
  box.onclick = ({ target, detail }) => {
    const { id = "", name = "" } = target.closest(".card")?.dataset ?? {};
    const enters = Object.hasOwn(shown.step.pictures, id) && id && (!name || detail > 1);
    update(enters ? { inside: id, node: "" } : { node: name });
  };
  box.onwheel = (event) => {
    if (!event.ctrlKey) return;
    event.preventDefault();
    zoomPicture(event.deltaY < 0 ? 1.1 : 1 / 1.1);
  };
}

// By card: the picture that it is in, and its label.
function homesIn(step) {
  const cards = ([key, number]) => pooled(number).cards.map(({ id, label }) => [id, { key, label }]);
  if (!homesOf.has(step)) homesOf.set(step, new Map(Object.entries(step.pictures).flatMap(cards)));
  return homesOf.get(step);
}

function hasChanged({ kind, marks }) {
  return kind !== "frame" && (marks.added || marks.changed || marks.removed || marks.invalid);
}

function places() {
  const cards = [...box.querySelectorAll(".card")];
  return new Map(cards.map((card) => [card.dataset.id, { card, place: card.getBoundingClientRect() }]));
}

function isInView({ place }) {
  const { top, bottom, left, right } = box.getBoundingClientRect();
  return place.bottom > top && place.top < bottom && place.right > left && place.left < right;
}

// The selection stays where it was on the screen. Without one, a change is brought into view.
function keepPlace(before, selected, changed) {
  const now = places();
  const [was, is] = [before.get(`node:${shown.selected}`), now.get(`node:${selected}`)];
  if (changed && was && is) box.scrollBy(is.place.x - was.place.x, is.place.y - was.place.y);
  const wanted = is ? [is] : (changed || []).map(({ id }) => now.get(id));
  const isSeen = ({ card }) => isInView({ place: card.getBoundingClientRect() });
  if (wanted.length && !wanted.some(isSeen))
    wanted[0].card.scrollIntoView({ block: "center", inline: "center" });
}

function glide(before) {
  if (!before.size || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  const timing = { duration: GLIDE_MS, easing: "ease-out" };
  for (const [id, now] of places()) {
    const was = before.get(id)?.place;
    const [x, y] = was ? [(was.x - now.place.x) / zoom, (was.y - now.place.y) / zoom] : [];
    if (isInView(now))
      now.card.animate([was ? { translate: `${x}px ${y}px`, offset: 0 } : { opacity: 0, offset: 0 }], timing);
  }
}

function showCrumbs(homes, key) {
  const path = [];
  for (let at = key; at; at = homes.get(at).key) path.unshift([at, homes.get(at).label]);
  const crumb = ([inside, label]) =>
    element("button", inside === key ? "crumb here" : "crumb", label, { inside, node: "" });
  fill(document.getElementById("crumbs"), key ? [["", "Whole graph"], ...path].map(crumb) : []);
}
