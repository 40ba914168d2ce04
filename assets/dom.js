// For the parts of the page that scripts draw themselves.

// `make("button.link", {onclick}, "text")`. Children that are false or null are left out.
export function make(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export function button(selector, text, onclick, title = "") {
  return make(`button.${selector}`, { type: "button", onclick, title }, text);
}

export function iconButton(icon, title, onclick) {
  return make(`button.icon-button.icon-${icon}`, { type: "button", onclick, title, ariaLabel: title });
}

// Hands `use` the fields of the form with this id, whenever it is sent.
export function onSubmit(id, use) {
  addEventListener("submit", (event) => {
    if (event.target.id !== id) return;
    event.preventDefault();
    use(Object.fromEntries(new FormData(event.target)));
  });
}
