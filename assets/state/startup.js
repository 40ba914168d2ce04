// Reads the view from the address, when the page loads and on Back or Forward.

import { readAddress } from "./address.js";
import { recover } from "./recovery.js";
import { refreshStatus, setStatus, status } from "./status.js";
import { start, update, view } from "./view.js";

export function startView() {
  followAddress();
  addEventListener("popstate", followAddress);
  addEventListener("reconnected", refreshStatus);
  document.addEventListener("visibilitychange", () => document.hidden || refreshStatus());
}

/** Whether the address is the permalink of the model that came with the page. */
function isFirstModel() {
  const { source, options, version } = start.status.permalink;
  return view.source === source && view.options === options && [version, ""].includes(view.version);
}

function followAddress() {
  update(readAddress(location.search), "same");
  if (!view.model && (view.source || view.options) && !isFirstModel()) recover();
  else if (view.model === status.model) setStatus(status);
  else refreshStatus();
}
