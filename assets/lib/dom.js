// For the parts of the page that scripts draw themselves.

import { defined } from "./assert.js";

/**
 * `make("button.link", {onclick}, "text")`. Children that are false or null are left out.
 * @template {string} S
 * @param {S} selector
 * @param {Partial<ElementOf<S>>} [properties]
 * @param {(Child | Child[])[]} children
 */
export function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().flatMap((child) => child || []));
  return /** @type {ElementOf<S>} */ (element);
}

/**
 * An element that the page always has.
 * @param {string} selector
 */
export function query(selector) {
  return /** @type {HTMLElement} */ (defined(document.querySelector(selector), selector));
}

/** @param {string} selector @param {ParentNode} [parent] */
export function queryAll(selector, parent = document) {
  return /** @type {HTMLElement[]} */ ([...parent.querySelectorAll(selector)]);
}

/**
 * The event's target, or the nearest element around it, that matches.
 * @param {Event} event
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
export function closest({ target }, selector) {
  return target instanceof Element ? target.closest(selector) : null;
}

export function blur() {
  if (document.activeElement instanceof HTMLElement) document.activeElement.blur();
}

/** @param {HTMLCanvasElement} canvas */
export function contextOf(canvas) {
  return defined(canvas.getContext("2d"));
}

/**
 * @param {string} selector
 * @param {Child | Child[]} text
 * @param {() => unknown} onclick
 * @param {string} [title]
 */
export function button(selector, text, onclick, title = "") {
  return make(`button.${selector}`, { type: "button", onclick, title }, text);
}

/** @param {string} icon @param {string} title @param {() => unknown} onclick */
export function iconButton(icon, title, onclick) {
  return make(`button.icon-button.icon-${icon}`, { type: "button", onclick, title, ariaLabel: title });
}

/**
 * Hands `use` the fields of the form with this id, whenever it is sent.
 * @param {string} id
 * @param {(fields: Record<string, string>) => unknown} use
 */
export function onSubmit(id, use) {
  addEventListener("submit", (event) => {
    if (!(event.target instanceof HTMLFormElement) || event.target.id !== id) return;
    event.preventDefault();
    use(Object.fromEntries([...new FormData(event.target)].map(([name, value]) => [name, String(value)])));
  });
}
