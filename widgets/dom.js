// Elements are built here and given text as text nodes, so nothing of the user's is ever read as HTML.

/** @typedef {Node | string | number | null | undefined | false} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */

/**
 * @template {Element} E
 * @param {E} element
 * @param {Record<string, any>} attributes `on...` adds a listener; false, null and undefined are left out.
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, ...children);
}

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, any> | string} [attributes] A string is the class.
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const given = typeof attributes === "string" ? { class: attributes } : attributes;
  return build(document.createElement(tag), given, children);
}

/** @param {string} tag @param {Record<string, any>} attributes @param {...Child} children */
export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const kept = children.flat(3).filter((child) => child !== false && child != null && child !== "");
  element.replaceChildren(...kept.map((child) => (child instanceof Node ? child : String(child))));
  return element;
}

/** @param {Child} label @param {() => unknown} action @param {Record<string, any>} [attributes] */
export function button(label, action, attributes = {}) {
  const onclick = (/** @type {Event} */ event) => {
    event.stopPropagation();
    action();
  };
  return h("button", { type: "button", class: "sv-button", onclick, ...attributes }, label);
}

/** @param {string} label @param {string} path Its outline, in a square of 16. @param {() => unknown} action */
export function iconButton(label, path, action) {
  const icon = svg("svg", { viewBox: "0 0 16 16", width: 15, height: 15, "aria-hidden": "true" }, svg("path", { d: path }));
  return button(icon, action, { class: "sv-icon-button", title: label, "aria-label": label });
}

/** @param {string} label @param {boolean} checked @param {(checked: boolean) => unknown} changed */
export function checkbox(label, checked, changed) {
  const input = h("input", { type: "checkbox", checked, onchange: () => changed(input.checked) });
  return h("label", "sv-check", input, label);
}

/**
 * Attributes that make a row or a card act as a button does.
 * @param {() => unknown} action
 */
export function clickable(action) {
  return {
    tabindex: 0,
    onclick: action,
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.target !== event.currentTarget || ![" ", "Enter"].includes(event.key)) return;
      event.preventDefault();
      action();
    },
  };
}

/** A share as a length in CSS. @param {number} share */
export function percent(share) {
  return `${(100 * share).toFixed(3)}%`;
}

/** Sets what a message has between backticks as code. @param {string} text */
function withCode(text) {
  return text.split(/`([^`\n]+)`/).map((piece, index) => (index % 2 ? h("code", {}, piece) : piece));
}

/** @param {string} title @param {...Child} more */
export function notice(title, ...more) {
  return h("div", "sv-notice", h("strong", {}, title), more.map((part) => part && h("p", {}, typeof part === "string" ? withCode(part) : part)));
}

/** @param {string} message @param {...Child} more */
export function waiting(message, ...more) {
  return h("div", { class: "sv-waiting", role: "status" }, h("span", "sv-spinner"), message, ...more);
}

/** @param {unknown} error */
export function failure(error) {
  return h("div", { class: "sv-failure", role: "alert" }, withCode(error instanceof Error ? error.message : String(error)));
}

/** What has the keyboard's focus inside an element. `document.activeElement` does not see into marimo's shadow roots. @param {Element} element */
export function focusIn(element) {
  const focused = /** @type {Document | ShadowRoot} */ (element.getRootNode()).activeElement;
  return element.contains(focused ?? null) ? focused : null;
}

/**
 * Scrolls only the panel that holds an element. `scrollIntoView` would move the notebook too.
 * @param {Element | null | undefined} element
 */
export function reveal(element) {
  const panel = element?.closest(".sv-scroll");
  if (!element || !panel) return;
  const [inner, outer] = [element.getBoundingClientRect(), panel.getBoundingClientRect()];
  if (inner.top < outer.top + 30 || inner.bottom > outer.bottom) {
    panel.scrollTop += inner.top - outer.top - outer.height / 3;
  }
}

/** @type {WeakMap<Element, object>} */
const latestLoads = new WeakMap();

/**
 * Fills an element from something that takes time. A later call for the same element wins.
 * @template T
 * @param {Element} element
 * @param {Promise<T>} promise
 * @param {(result: T) => Child} render
 * @param {Child} [meanwhile] Shown only if the wait is long enough to notice.
 */
export async function load(element, promise, render, meanwhile = waiting("Working…")) {
  const token = {};
  latestLoads.set(element, token);
  const current = () => latestLoads.get(element) === token;
  const timer = setTimeout(() => current() && fill(element, meanwhile), 200);
  try {
    const result = await promise.finally(() => clearTimeout(timer));
    if (current()) fill(element, render(result));
  } catch (error) {
    if (current()) fill(element, failure(error));
  }
}
