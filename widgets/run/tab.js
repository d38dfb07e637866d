import { fill, h, notice } from "../dom.js";

/**
 * `app.emit("add-variant", number)` follows `app.showTab("Run")` when a what-if asks to be compared with
 * this report; `number` is that report's in the session.
 * @param {import("../app.js").App} _app
 * @returns {import("../app.js").Tab}
 */
export function runTab(_app) {
  return { element: h("div", "sv-scroll", notice("Run")), wide: true };
}

/**
 * What `Host("comparison", data)` shows.
 * @param {HTMLElement} root @param {import("../host.js").Host} _host @param {any} _data
 */
export function comparisonView(root, _host, _data) {
  fill(root, notice("Comparison"));
}
