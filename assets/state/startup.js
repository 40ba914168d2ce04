// Reads the view from the address, when the page loads and on Back or Forward.

import { readAddress } from "./address.js";
import { recover } from "./recovery.js";
import { refreshStatus, setStatus, status } from "./status.js";
import { update, view } from "./view.js";

export function startView() {
  followAddress();
  addEventListener("popstate", followAddress);
  addEventListener("reconnected", refreshStatus);
  document.addEventListener("visibilitychange", () => document.hidden || refreshStatus());
}

function followAddress() {
  update(readAddress(location.search), "same");
  if (!view.model && (view.source || view.options)) recover();
  else if (view.model === status.model) setStatus(status);
  else refreshStatus();
}
