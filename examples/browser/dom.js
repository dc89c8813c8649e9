// The only ways in which the page makes and finds elements.

/**
 * Strings become text nodes, so what players write is never markup.
 * @param {string} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
export function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/**
 * A player's name, in a colour of its own.
 * @param {string} name
 */
export function nameTag(name) {
  const element = make("bdi", "name", name);
  element.style.setProperty("--hue", hue(name));
  return element;
}

/** @param {string} name */
export function hue(name) {
  return `${[...name].reduce((sum, letter) => (sum * 31 + letter.charCodeAt(0) * 137) % 360, 0)}`;
}

/** @param {string} selector */
export function find(selector) {
  const element = document.querySelector(selector);
  if (element instanceof HTMLElement) return element;
  throw new Error(`the page has no ${selector}`);
}
