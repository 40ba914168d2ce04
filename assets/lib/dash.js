// Sets the properties of Dash's components from a script.

/** @param {string} id @param {object} props */
export function setProps(id, props) {
  window.dash_clientside.set_props(id, props);
}
