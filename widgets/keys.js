// Keeps what is typed in a view from being taken as the notebook's shortcuts, where `d d` deletes the cell.

import { focusIn } from "./dom.js";

/** @param {HTMLElement} root */
export function keepKeys(root) {
  root.addEventListener("keydown", (event) => {
    // Saving and running still work from here.
    const isForNotebook = event.ctrlKey || event.metaKey || (event.shiftKey && event.key === "Enter");
    if (!isForNotebook) event.stopPropagation();
  });
  // That helps only while the focus is in the view. A click on plain text would give it to the cell.
  root.tabIndex = -1;
  /** @type {Element | null} */
  let focused = null;
  root.addEventListener("focusin", (event) => (focused = /** @type {Element} */ (event.target)));
  // So would the removal, hiding or disabling of the control that has it.
  const recover = () => {
    const usable = focused?.isConnected && focused.getClientRects().length && !focused.matches(":disabled");
    if (focused && !usable && root.getClientRects().length) root.focus({ preventScroll: true });
  };
  // Once the user has gone elsewhere, the focus is not taken back.
  root.addEventListener("focusout", () => setTimeout(() => focusIn(root) || (focused = null)));
  new MutationObserver(recover).observe(root, { subtree: true, childList: true, attributeFilter: ["hidden", "disabled"] });
}
