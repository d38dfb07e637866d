// The buttons that make room: one folds the inspector away, and one gives the explorer the whole window.

import { h, iconButton } from "./dom.js";

/** @param {HTMLElement} root @param {boolean} full */
function setFull(root, full) {
  // The notebook keeps the explorer's place, so that it does not scroll underneath.
  if (root.parentElement) root.parentElement.style.minHeight = full ? `${root.offsetHeight}px` : "";
  // A popover is drawn above the page, and so escapes the cell, which clips even what is `position: fixed`.
  root.popover = full ? "manual" : null;
  if (full) root.showPopover();
}

/** Holds the two settings, which all the reports of one explorer share. */
export class Room {
  /** @type {{folded: HTMLElement[], full: HTMLElement[]}} */
  #buttons = { folded: [], full: [] };

  /** @param {HTMLElement} root @param {boolean} canGrow A saved page has the whole window already. */
  constructor(root, canGrow) {
    this.root = root;
    this.canGrow = canGrow && "popover" in root;
  }

  /** @param {"folded" | "full"} setting */
  is(setting) {
    return this.root.classList.contains(`sv-${setting}`);
  }

  /** @param {"folded" | "full"} setting */
  toggle(setting) {
    const on = !this.is(setting);
    if (setting === "full") setFull(this.root, on);
    this.root.classList.toggle(`sv-${setting}`, on);
    for (const each of this.#buttons[setting]) each.setAttribute("aria-pressed", String(on));
  }

  buttons() {
    /** @param {"folded" | "full"} setting @param {string} label @param {string} path */
    const make = (setting, label, path) => {
      const made = iconButton(label, path, () => this.toggle(setting));
      made.setAttribute("aria-pressed", String(this.is(setting)));
      this.#buttons[setting].push(made);
      return made;
    };
    return h(
      "span",
      "sv-room",
      make("folded", "Hide the inspector", "M1.5 2.5h13v11h-13zM10 2.5v11"),
      this.canGrow && make("full", "Full window", "M2 6V2h4M10 2h4v4M14 10v4h-4M6 14H2v-4"),
    );
  }
}
