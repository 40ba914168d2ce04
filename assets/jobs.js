// Follows the long work of a tab (app/page/jobs.py), and moves its progress bars.

import { report, request } from "./api.js";
import { update, view, watch } from "./view.js";

const POLL_MS = 250;

// Asks the routes under `name` how far the work is, whenever `wanted()` changes to other than "", and for
// as long as any runs. `choicesOf` picks from an answer what redraws the tab. Gives the function that acts.
export function followJobs(name, wanted, choicesOf) {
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
      if (action !== "follow") ask("follow");
    };
    request(`${name}/${action}`, { view }).then((answer) => number === latest && show(answer), refused);
  }

  // The panel is drawn again for each new result. In between, only its bars move.
  function show(answer) {
    for (const [job, { share, doing }] of Object.entries(answer.jobs)) {
      for (const bar of document.querySelectorAll(`#${name} progress[data-job="${job}"]`)) {
        bar.value = share;
        bar.nextElementSibling.dataset.doing = doing;
      }
    }
    const choices = choicesOf(answer);
    if (Object.entries(choices).some(([key, value]) => view.choices[key] !== value))
      update({ choices }, "same");
    clearTimeout(poll);
    if (answer.running) poll = setTimeout(ask, POLL_MS, "follow");
  }

  watch(follow);
  follow();
  return ask;
}

// Hands `use` the fields of the form with this id, whenever it is sent.
export function onSubmit(id, use) {
  addEventListener("submit", (event) => {
    if (event.target.id !== id) return;
    event.preventDefault();
    use(Object.fromEntries(new FormData(event.target)));
  });
}
