// The height of the tabs at the bottom.

const LEAST = 34; // the tab bar alone
const LEAST_ABOVE = 200;

export function listenToDrawer() {
  addEventListener("pointerdown", ({ target, pointerId }) => {
    if (target.id !== "drawer-handle") return;
    target.setPointerCapture(pointerId);
    target.onpointermove = (event) => resize(innerHeight - event.clientY);
    target.onlostpointercapture = () => (target.onpointermove = null);
  });
}

export function toggleDrawer() {
  const isLarge = document.querySelector(".drawer").offsetHeight > innerHeight / 2;
  if (isLarge) document.body.style.removeProperty("--drawer-height");
  else resize(innerHeight * 0.62);
}

function resize(height) {
  const allowed = Math.max(LEAST, Math.min(height, innerHeight - LEAST_ABOVE));
  document.body.style.setProperty("--drawer-height", `${(100 * allowed) / innerHeight}vh`);
}
