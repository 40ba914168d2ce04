// Follows the long work of a tab (app/panels/widgets/job_controls.py), and moves its progress bars.

import { request, showError } from "../lib/api.js";
import { defined } from "../lib/assert.js";
import { closest, onSubmit, queryAll } from "../lib/dom.js";
import { ConnectionError } from "../lib/errors.js";
import { hideError } from "../lib/toast.js";
import { addCommands } from "../state/hooks.js";
import { update, view, watch } from "../state/view.js";

const POLL_MS = 250;

/**
 * Asks the routes under `name` how far the work is, whenever `wanted()` changes to other than "", and for as
 * long as any runs. The answer's stamp goes to `choices[name + "Stamp"]`, which the panel follows.
 * Gives the function that sends an action, which is also the command of that name.
 * @param {JobTab} name
 * @param {() => string} wanted
 * @param {(answer: JobStatus) => void} [onAnswer]
 */
export function followJobs(name, wanted, onAnswer = () => {}) {
  const stampName = `${name}Stamp`;
  let followed = "";
  let poll = 0;
  let latest = 0;

  function follow() {
    if (wanted() === followed) return;
    followed = wanted();
    clearTimeout(poll);
    latest += 1;
    if (followed) ask("follow");
  }

  /**
   * A refused action leaves the work as it was, so that is followed on.
   * @param {string} action
   */
  function ask(action) {
    const number = ++latest;
    if (action !== "follow") hideError();
    /** @param {Error} error */
    const refused = (error) => {
      showError(error);
      if (action !== "follow" && !(error instanceof ConnectionError)) ask("follow");
    };
    request(/** @type {JobRoute} */ (`${name}/${action}`), { view }).then(
      (answer) => number === latest && show(answer),
      refused,
    );
  }

  /**
   * The panel is drawn again for each new result. In between, only its bars move.
   * @param {JobStatus} answer
   */
  function show(answer) {
    moveBars(name, answer.jobs);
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

/** @param {JobTab} tab @param {JobStatus["jobs"]} jobs */
function moveBars(tab, jobs) {
  for (const [job, { share, doing }] of Object.entries(jobs)) {
    for (const bar of queryAll(`:is(#${tab}, #verdict) progress[data-job="${job}"]`)) {
      bar.setAttribute("value", String(share));
      // React keeps hold of this text node, so it must not be replaced.
      defined(bar.nextElementSibling?.firstChild).nodeValue = `${doing}…`;
    }
  }
}

/**
 * The form's fields are kept among the view's choices as they are typed, and the server reads them there.
 * Sending it asks for `action`.
 * @param {string} form
 * @param {(action: string) => void} ask
 * @param {string} action
 */
export function askOnSubmit(form, ask, action) {
  addEventListener("input", (event) => {
    const { name, value } = /** @type {HTMLInputElement} */ (event.target);
    if (closest(event, `#${form}`)) update({ choices: { [name]: value } }, "same");
  });
  onSubmit(form, (choices) => {
    update({ choices }, "same");
    ask(action);
  });
}

/**
 * What `followJobs` wants of a tab whose work belongs to the whole compilation.
 * @param {string} tab
 */
export function whileShowing(tab) {
  return () => (view.tab === tab ? `model ${view.model}` : "");
}
