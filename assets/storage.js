// What the browser keeps for us. In a frame, or with site data blocked, it refuses, and nothing is kept.

// `kind` is "localStorage" or "sessionStorage".
export function recall(kind, key) {
  try {
    return window[kind].getItem(key);
  } catch {
    return null;
  }
}

// A null value forgets the key.
export function remember(kind, key, value) {
  try {
    if (value === null) window[kind].removeItem(key);
    else window[kind].setItem(key, value);
  } catch {
    // The page works without.
  }
}
