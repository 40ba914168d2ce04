// Whether the focus was last moved by a key. A click leaves the focus on a tab or a cell too, but after a
// click the arrows should go on stepping.

export let isKeyboardMode = false;

/** @param {boolean} isOn */
export function setKeyboardMode(isOn) {
  isKeyboardMode = isOn;
  document.body.classList.toggle("by-keyboard", isOn);
}
