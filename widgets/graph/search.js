import { button, fill, h, load } from "../dom.js";
import { typeText } from "../text.js";

/** @typedef {import("../app.js").App} App */

/** A saved page has no Python to ask, and looks through an index by the same rule. @param {App} app @param {string} query */
async function search(app, query) {
  if (app.host.live) return app.request("graph.search", { query });
  const words = query.toLowerCase().match(/(?:line )?\S+/g) ?? [];
  const patterns = words.map((word) => new RegExp(word.replace(/[^\w ]/g, "\\$&") + (/\d$/.test(word) ? "(?!\\d)" : "")));
  const hits = (await app.request("graph.index")).filter((/** @type {any} */ entry) => patterns.every((pattern) => pattern.test(entry.text)));
  return { count: hits.length, hits: hits.slice(0, 40) };
}

/** @param {App} app @param {() => unknown} chosen */
export function searchBox(app, chosen) {
  const results = h("div", { class: "sv-hits sv-scroll", hidden: true });
  const input = h("input", { type: "search", placeholder: "Find a name, op, axis or line", "aria-label": "Search the graph" });
  /** @param {any} hit */
  const row = (hit) => {
    const choose = async () => {
      results.hidden = true;
      await app.select(hit.select);
      chosen();
    };
    return button([h("strong", {}, hit.name), typeText(app.axes, hit.runs), h("span", "sv-muted", hit.place)], choose, { class: "sv-link-row" });
  };
  /** @param {any} found */
  const render = (found) => [h("p", "sv-muted", `${found.count.toLocaleString("en")} found`), found.hits.map(row)];
  let timer = 0;
  input.addEventListener("input", () => {
    clearTimeout(timer);
    results.hidden = !input.value.trim();
    if (results.hidden) fill(results);
    else timer = setTimeout(() => load(results, search(app, input.value), render), 120);
  });
  input.addEventListener("focus", () => (results.hidden = !input.value.trim()));
  const element = h("div", "sv-search", input, results);
  element.addEventListener("focusout", (event) => {
    if (!element.contains(/** @type {Node} */ (event.relatedTarget))) results.hidden = true;
  });
  // Safari does not focus a button that is clicked, and the list would close under the pointer.
  results.addEventListener("mousedown", (event) => event.preventDefault());
  element.addEventListener("keydown", (event) => {
    const stops = [input, ...results.querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Enter" && event.target === input) results.querySelector("button")?.click();
    if (!step) return;
    event.preventDefault();
    stops[stops.indexOf(/** @type {any} */ (event.target)) + step]?.focus();
  });
  return element;
}
