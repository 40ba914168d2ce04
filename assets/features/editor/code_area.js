// A text area with line numbers, colours and marks. The text is a real <textarea>, so that selecting,
// undoing and screen readers work. The colours lie behind it, and only for the lines in view.

import { make } from "../../lib/dom.js";

const LINE_PX = 19; // as in css/features/editor.css
const CHARACTER_PX = 7.2;
const PIECES =
  /(#.*)|("(?:[^"\\]|\\.)*")|(\b(?:b?float\w*|double|u?int\d+|bool|string)\b)|(\b[A-Z]\w*(?=\s*[<(]))|(\b\d[\d.]*(?:e[-+]?\d+)?)/g;
const KINDS = ["comment", "quoted", "dtype", "op", "digits"];

/** @param {{onEdit: () => void, onLine: (line: number) => void}} handlers */
export function codeArea({ onEdit, onLine }) {
  const input = make("textarea", { spellcheck: false, wrap: "off", ariaLabel: "The model as ONNX text" });
  const colours = make("div.colours", { ariaHidden: "true" });
  const gutter = make("div.gutter", { ariaHidden: "true" });
  /** @type {string[]} */
  let lines = [];
  /** @type {LineMark[]} */
  let marks = [];
  let current = 0;

  function paint() {
    const first = Math.floor(input.scrollTop / LINE_PX);
    const shown = lines.slice(first, first + Math.ceil(input.clientHeight / LINE_PX) + 1);
    /** @param {number} index @param {Child} children */
    const row = (index, children) => {
      const line = first + index + 1;
      const severity = marks.find((mark) => mark.line === line)?.severity;
      return make(
        `div${severity ? `.has-${severity}` : ""}${line === current ? ".is-current" : ""}`,
        {},
        children,
      );
    };
    /** @param {string} text */
    const slid = (text) =>
      Object.assign(make("span", {}, coloured(text)), { style: `margin-left: ${-input.scrollLeft}px` });
    colours.replaceChildren(...shown.map((text, index) => row(index, slid(text))));
    gutter.replaceChildren(...shown.map((_, index) => row(index, String(first + index + 1))));
    colours.style.top = gutter.style.top = `${first * LINE_PX - input.scrollTop}px`;
  }

  function reread() {
    lines = input.value.split("\n");
    paint();
  }

  /** @param {number} line */
  function reveal(line) {
    const top = (line - 1) * LINE_PX;
    const isInView = top >= input.scrollTop && top + 2 * LINE_PX <= input.scrollTop + input.clientHeight;
    if (line && !isInView) input.scrollTop = top - input.clientHeight / 2 + LINE_PX;
    if (!line) return;
    // An exporter's long names can push the op out of sight.
    const left = (lines[line - 1]?.indexOf(" = ") ?? 0) * CHARACTER_PX;
    input.scrollLeft = left > 0.8 * input.clientWidth ? left - input.clientWidth / 3 : 0;
  }

  input.onscroll = paint;
  input.oninput = () => {
    reread();
    onEdit();
  };
  input.onclick = () => onLine(input.value.slice(0, input.selectionStart).split("\n").length);
  input.onkeydown = (event) => keepIndent(input, event);
  new ResizeObserver(() => {
    if (document.activeElement !== input) reveal(current);
    paint();
  }).observe(input);

  return {
    element: make("div.code-area", {}, colours, gutter, input),
    input,
    /** @param {string} text */
    setText(text) {
      const { scrollTop } = input;
      Object.assign(input, { value: text }, { scrollTop });
      reread();
    },
    /** @param {LineMark[]} found */
    setMarks(found) {
      marks = found;
      paint();
    },
    setCurrent(line = 0) {
      if (line !== current && document.activeElement !== input) reveal(line);
      current = line;
      paint();
    },
    /** @param {number} line */
    goTo(line) {
      const start = lines.slice(0, line - 1).reduce((sum, text) => sum + text.length + 1, 0);
      input.focus();
      input.setSelectionRange(start, start + (lines[line - 1]?.length ?? 0));
      reveal(line);
    },
  };
}

/**
 * Enter starts the new line at the indent of the old one.
 * @param {HTMLTextAreaElement} input
 * @param {KeyboardEvent} event
 */
function keepIndent(input, event) {
  if (event.key !== "Enter" || event.ctrlKey || event.metaKey || event.isComposing) return;
  const before = input.value.slice(0, input.selectionStart);
  const indent = before.slice(before.lastIndexOf("\n") + 1).match(/^[ \t]*/)?.[0];
  if (document.execCommand("insertText", false, `\n${indent}`)) event.preventDefault(); // it can be undone
}

/** @param {string} text */
function coloured(text) {
  const parts = [];
  let at = 0;
  for (const found of text.slice(0, 2000).matchAll(PIECES)) {
    parts.push(
      text.slice(at, found.index),
      make(`span.${KINDS[found.slice(1).findIndex(Boolean)]}`, {}, found[0]),
    );
    at = found.index + found[0].length;
  }
  return [...parts, text.slice(at)];
}
