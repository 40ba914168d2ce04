// The box under a paragraph with something to try. The server judges it (app/teaching/exercises.py).

import { report, request } from "./api.js";
import { button, make } from "./dom.js";
import { whenCompiled } from "./editor.js";
import { recall, remember } from "./storage.js";
import { view } from "./view.js";

export function isSolved(name) {
  return Boolean(recall("localStorage", `passlens-solved-${name}`));
}

export function exerciseBox(lesson, number, { reset, solve, hold }) {
  const { hasAnswer, choices } = lesson.paragraphs[number - 1].exercise;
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
  const say = (state, html) => {
    form.dataset.state = state;
    verdict.innerHTML = html;
    form.scrollIntoView({ block: "nearest" });
  };

  async function check(isOwnWork) {
    hold();
    say("checking", "Checking…");
    if (!(await whenCompiled()))
      return say("failed", "The text in the Source tab has a mistake. Mend that first.");
    const asked = { view, lesson: lesson.name, paragraph: number, answer: form.elements.answer?.value ?? "" };
    const judged = await request("lesson/check", asked).catch(report);
    if (!judged) return say("", "");
    say(judged.passed ? "passed" : "failed", judged.html);
    const isLast = !lesson.paragraphs.slice(number).some((each) => each.exercise);
    if (judged.passed && isOwnWork && isLast)
      remember("localStorage", `passlens-solved-${lesson.name}`, "yes");
  }

  async function showSolution() {
    const solved = await solve();
    if (!solved) return;
    if (hasAnswer) form.elements.answer.value = solved.answer;
    check(false);
  }

  const form = make(
    "form.exercise",
    { onsubmit: (event) => (event.preventDefault(), check(true)) },
    make("h3", {}, "Your turn"),
    hasAnswer && (choices.length ? radios : typed),
    make(
      "div.actions",
      {},
      make("button.button.primary", { type: "submit" }, "Check"),
      button(
        "link.reset",
        "Reset",
        () => (say("", ""), reset()),
        "Put the page back as this paragraph has it",
      ),
      button("link.solve", "Show the solution", showSolution),
    ),
    verdict,
  );
  return form;
}
