// What a change does to the view, as a pure function.

/**
 * A new step starts at no rewrite, and `choices` are merged.
 * @param {View} view
 * @param {ViewChanges} changes
 * @returns {View}
 */
export function withChanges(view, { open, close, choices, ...changes }) {
  const next = { ...view, ...("step" in changes && { rewrite: 0 }), ...changes };
  /** @param {string[]} groups @param {string} [first] */
  const moved = (groups, first) => [
    ...(first ? [first] : []),
    ...groups.filter((key) => key !== open && key !== close),
  ];
  return {
    ...next,
    choices: { ...view.choices, ...choices },
    opened: moved(next.opened, open),
    closed: moved(next.closed, close),
  };
}
