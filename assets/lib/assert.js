// For what the type checker cannot see to be present.

/**
 * @template T
 * @param {T | null | undefined} value
 * @param {string} [what]
 */
export function defined(value, what = "a value") {
  if (value === null || value === undefined) throw new TypeError(`Expected ${what}, but there is none.`);
  return value;
}
