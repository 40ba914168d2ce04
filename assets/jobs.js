// Follows the long work of a tab (app/panels/job_widgets.py), and moves its progress bars.

import { report, request } from "./api.js";
import { onSubmit } from "./dom.js";
import { addCommands } from "./hooks.js";
import { update, view, watch } from "./view.js";

const POLL_MS = 250;

// Asks the routes under `name` how far the work is, whenever `wanted()` changes to other than "", and for as
// long as any runs. The answer's stamp goes to `choices[name + "Stamp"]`, which the panel follows.
// Gives the function that sends an action, which is also the command of that name.
export function followJobs(name, wanted, onAnswer = () => {}) {
  const stampName = `${name}Stamp`;
  let followed, poll;
  let latest = 0;

  function follow() {
    if (wanted() === followed) return;
    followed = wanted();
    clearTimeout(poll);
    latest += 1;
    if (followed) ask("follow");
  }

  // A refused action leaves the work as it was, so that is followed on.
  function ask(action) {
    const number = ++latest;
    const refused = (error) => {
      report(error);
      if (action !== "follow" && !error.isCutOff) ask("follow");
    };
    request(`${name}/${action}`, { view }).then((answer) => number === latest && show(answer), refused);
  }

  // The panel is drawn again for each new result. In between, only its bars move.
  function show(answer) {
    for (const [job, { share, doing }] of Object.entries(answer.jobs)) {
      for (const bar of document.querySelectorAll(`#${name} progress[data-job="${job}"]`)) {
        bar.value = share;
        bar.nextElementSibling.firstChild.nodeValue = `${doing}…`; // React keeps hold of this text node
      }
    }
    if (answer.stamp !== view.choices[stampName]) update({ choices: { [stampName]: answer.stamp } }, "same");
    onAnswer(answer);
    clearTimeout(poll);
    if (answer.running) poll = setTimeout(ask, POLL_MS, "follow");
  }

  addCommands({ [name]: ask });
  addEventListener("reconnected", () => followed && ask("follow"));
  watch(follow);
  follow();
  return ask;
}

// Sending the form keeps its fields among the view's choices, where the server reads them, and asks for `action`.
export function askOnSubmit(form, ask, action) {
  onSubmit(form, (choices) => {
    update({ choices }, "same");
    ask(action);
  });
}

// What `followJobs` wants of a tab whose work belongs to the whole compilation.
export function whileShowing(tab) {
  return () => (view.tab === tab ? `model ${view.model}` : "");
}
