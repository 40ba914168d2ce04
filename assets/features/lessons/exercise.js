// The box under a paragraph with something to try. The server judges it (app/teaching/exercises.py).

import { request, showError } from "../../lib/api.js";
import { defined } from "../../lib/assert.js";
import { button, make } from "../../lib/dom.js";
import { readStorage, writeStorage } from "../../lib/storage.js";
import { view } from "../../state/view.js";
import { whenCompiled } from "../editor/editor.js";

/** @param {string} name */
export function isSolved(name) {
  return Boolean(readStorage("localStorage", `passlens-solved-${name}`));
}

/**
 * @param {Lesson} lesson
 * @param {number} number
 * @param {{reset(): unknown, solve(): Promise<LessonMove | null>, hold(): void}} actions
 */
export function exerciseBox(lesson, number, { reset, solve, hold }) {
  const { hasAnswer, choices } = defined(lesson.paragraphs[number - 1].exercise);
  const shownKey = `passlens-shown-${lesson.name}-${number}`; // to check the solution is not to solve it
  const verdict = make("div.verdict", { role: "status" });
  const typed = make("input", {
    name: "answer",
    placeholder: "Your answer",
    ariaLabel: "Your answer",
    autocomplete: "off",
  });
  const radios = choices.map((value) =>
    make("label", {}, make("input", { type: "radio", name: "answer", value }), value),
  );
  /** @param {string} state @param {string} html */
  const say = (state, html) => {
    form.dataset.state = state;
    verdict.innerHTML = html;
    form.scrollIntoView({ block: "nearest" });
  };

  const answerField = () =>
    /** @type {HTMLInputElement | RadioNodeList | null} */ (form.elements.namedItem("answer"));

  async function check() {
    hold();
    say("checking", "Checking…");
    if (!(await whenCompiled()))
      return say("failed", "The text in the Source tab has a mistake. Fix that first.");
    const asked = { view, lesson: lesson.name, paragraph: number, answer: answerField()?.value ?? "" };
    const judged = await request("lesson/check", asked).catch(showError);
    if (!judged) return say("", "");
    say(judged.passed ? "passed" : "failed", judged.html);
    const isLast = !lesson.paragraphs.slice(number).some((each) => each.exercise);
    if (judged.passed && isLast && !readStorage("sessionStorage", shownKey))
      writeStorage("localStorage", `passlens-solved-${lesson.name}`, "yes");
  }

  async function showSolution() {
    const solved = await solve();
    if (!solved) return;
    writeStorage("sessionStorage", shownKey, "yes");
    if (hasAnswer) defined(answerField()).value = solved.answer ?? "";
    check();
  }

  /** @param {SubmitEvent} event */
  function submit(event) {
    event.preventDefault();
    check();
  }

  function startOver() {
    say("", "");
    reset();
  }

  const form = make(
    "form.exercise",
    { onsubmit: submit },
    make("h3", {}, "Your turn"),
    hasAnswer && (choices.length ? radios : typed),
    make(
      "div.actions",
      {},
      make("button.button.primary", { type: "submit" }, "Check"),
      button("link.reset", "Reset", startOver, "Put the page back as this paragraph has it"),
      button("link.solve", "Show the solution", showSolution),
    ),
    verdict,
  );
  return form;
}
