// The theme's colours and fonts (app/drawing/theme.py), for what is drawn on a canvas or saved as SVG.

/** @type {Map<string, string>} */
const cache = new Map();

/**
 * Gives "" for a name that the theme lacks.
 * @param {string} name
 */
export function themeValue(name) {
  const root = document.documentElement;
  const key = `${root.dataset.theme} ${name}`;
  const value = cache.get(key) ?? getComputedStyle(root).getPropertyValue(`--${name}`).trim();
  cache.set(key, value);
  return value;
}
