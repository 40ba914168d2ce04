// Where the canvas looks. A pose is {zoom, pan}, and a card at (x, y) shows at pan + zoom × (x, y).

const MARGIN = 44; // clear of the breadcrumbs
const READABLE = 0.8; // below this zoom, labels are hard to read
const SIDE = 56; // taken by the tools on the left, and the minimap on the right

let cy;

export const camera = {
  pose: () => ({ zoom: cy.zoom(), pan: { ...cy.pan() } }),
  inView: () =>
    cy
      .nodes("[kind != 'frame']")
      .filter((node) => sees(camera.pose(), { ...node.data(), ...node.position() })),
};

export function startCamera(instance) {
  cy = instance;
  const stage = document.getElementById("stage");
  listenToWheel(cy, stage);
  new ResizeObserver(resize).observe(stage);
}

// What is in the middle stays there as the canvas gets wider or narrower, and the selection stays in view.
function resize() {
  const [width, selected] = [cy.width(), cy.nodes(".selected")[0]];
  const wasSeen = selected && seesWell(camera.pose(), selected.position());
  cy.resize();
  const below = wasSeen ? selected.renderedPosition().y + MARGIN + 1 - cy.height() : 0;
  if (width) cy.panBy({ x: Math.round((cy.width() - width) / 2), y: -Math.max(0, Math.round(below)) });
}

export function listenToWheel(instance, element) {
  element.addEventListener("wheel", (event) => onWheel(instance, event), { capture: true, passive: false });
}

// As in a document: the wheel scrolls, and a pinch or Ctrl+wheel zooms.
function onWheel(cy, event) {
  event.preventDefault();
  event.stopPropagation();
  const unit = event.deltaMode ? 30 : 1;
  const [across, down] = event.shiftKey ? [event.deltaX || event.deltaY, 0] : [event.deltaX, event.deltaY];
  if (!event.ctrlKey && !event.metaKey) return cy.panBy({ x: -across * unit, y: -down * unit });
  const { left, top } = cy.container().getBoundingClientRect();
  const amount = Math.max(-25, Math.min(event.deltaY * unit, 25));
  const renderedPosition = { x: event.clientX - left, y: event.clientY - top };
  cy.zoom({ level: cy.zoom() * Math.exp(-amount / 100), renderedPosition });
}

export function zoom(factor) {
  cy.zoom({ level: cy.zoom() * factor, renderedPosition: middle() });
}

export function fit() {
  cy.fit(MARGIN);
  if (cy.zoom() > 1) zoom(1 / cy.zoom());
}

export function onScreen({ zoom, pan }, { x, y }) {
  return { x: pan.x + zoom * x, y: pan.y + zoom * y };
}

// Whether the card's box, grown by `slack` pixels, meets the canvas. A negative slack asks for more than a sliver.
export function sees(pose, card, slack = 0) {
  const { x, y } = onScreen(pose, card);
  const [across, down] = [card.width, card.height].map((size) => (size * pose.zoom) / 2 + slack);
  return x + across > 0 && x - across < cy.width() && y + down > 0 && y - down < cy.height();
}

export function seesWell(pose, card) {
  return sees(pose, { ...card, width: 0, height: 0 }, -MARGIN);
}

// The pose in which a point of the picture shows at a point of the canvas.
export function pinning(zoom, point, at) {
  return { zoom, pan: { x: at.x - zoom * point.x, y: at.y - zoom * point.y } };
}

// A small graph is shown whole. A large one is shown from its input, at a size that can be read.
export function opening(scene) {
  const pose = fromTheTop(scene);
  const solid = scene.cards.filter((card) => card.kind === "op" || card.kind === "group");
  if (!solid.length || solid.some((card) => seesWell(pose, card))) return pose;
  const topmost = solid.reduce((a, b) => (b.y < a.y ? b : a)); // below the input, a wide frame is empty
  return lookingAt(pose, topmost, scene);
}

function fromTheTop(scene) {
  const first = scene.cards.reduce(
    (a, b) => (b.y < a.y && a.kind !== "boundary" ? b : a),
    scene.cards[0],
  ) ?? { x: 0, y: 0 };
  const top = first.y < cy.height() / 2 ? 0 : first.y - MARGIN;
  return tidied(
    pinning(readableZoom(scene), { x: first.x, y: top }, { x: cy.width() / 2, y: MARGIN }),
    scene,
  );
}

export function centredOn(card, scene) {
  return tidied(pinning(readableZoom(scene), card, middle()), scene);
}

// The zoom that shows all of the picture, or else all of its width, if that leaves it readable.
function readableZoom({ width, height }) {
  const across = Math.min(1, (cy.width() - 2 * SIDE) / width);
  const whole = Math.min(across, (cy.height() - 2 * MARGIN) / height);
  return [whole, across].find((zoom) => zoom >= READABLE) ?? 1;
}

function middle() {
  return { x: cy.width() / 2, y: cy.height() / 2 };
}

export function lookingAt(pose, card, scene) {
  const top = { x: card.x, y: card.y - card.height / 2 };
  return tidied(
    pinning(Math.max(pose.zoom, READABLE), top, { x: cy.width() / 2, y: cy.height() * 0.36 }),
    scene,
  );
}

// Wastes no room beyond the picture's edges, and centres it where it fits.
export function tidied({ zoom, pan }, scene) {
  const along = (offset, size, room, margin) => {
    const spare = room - zoom * size;
    return spare >= 2 * margin - 1 ? spare / 2 : Math.max(spare - margin, Math.min(offset, margin));
  };
  const x = along(pan.x, scene.width, cy.width(), SIDE);
  const y = along(pan.y, scene.height, cy.height(), MARGIN);
  return { zoom, pan: { x: Math.round(x), y: Math.round(y) } };
}
