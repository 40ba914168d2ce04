// What the browser keeps for us. In a frame, or with site data blocked, it refuses, and nothing is kept.

/** @param {"localStorage" | "sessionStorage"} kind @param {string} key */
export function readStorage(kind, key) {
  try {
    return window[kind].getItem(key);
  } catch {
    return null;
  }
}

/**
 * A null value forgets the key. Tells whether it worked.
 * @param {"localStorage" | "sessionStorage"} kind
 * @param {string} key
 * @param {string | null} value
 */
export function writeStorage(kind, key, value) {
  try {
    if (value === null) window[kind].removeItem(key);
    else window[kind].setItem(key, value);
    return true;
  } catch {
    return false;
  }
}

/**
 * A name that tells this browser tab from others, and that outlasts a reload, so that its runs do too. It is
 * stored only while the page is away: a duplicated tab gets a copy of the storage, and must not share it.
 */
export function nameThisTab() {
  const key = "passlens-client";
  const name = readStorage("sessionStorage", key) ?? String(crypto.getRandomValues(new Uint32Array(2)));
  writeStorage("sessionStorage", key, null);
  addEventListener("pagehide", () => writeStorage("sessionStorage", key, name));
  addEventListener("pageshow", () => writeStorage("sessionStorage", key, null));
  return name;
}
