// The header: the function, its mesh and hardware, and the figures that matter most.

import { button, clickable, failure, fill, h } from "./dom.js";
import { progressBar } from "./progress.js";
import { axisColour, sentence } from "./text.js";

/** @typedef {import("./app.js").App} App */

/** @param {string} name @param {string | null} value @param {string} tip @param {Record<string, any>} [attributes] */
export function statistic(name, value, tip, attributes = {}) {
  return value && h("div", { class: "sv-stat", title: tip, ...attributes }, h("small", {}, name), h("strong", {}, value));
}

/** Opens the report of the same program for other hardware. @param {App} app */
export function hardwarePicker(app) {
  const { hardware, presets, backend } = app.header;
  const [current, description] = hardware ?? ["", ""];
  const title = [description, backend && `Compiled by XLA's ${backend.toUpperCase()} compiler`].filter(Boolean).join("\n");
  if (!app.host.live || !presets.length) return h("span", { class: "sv-hardware sv-muted", title }, current || backend);
  const onchange = async () => {
    const explorer = select.closest(".sv-explorer");
    explorer?.querySelector(".sv-hardware-failure")?.remove();
    [select.disabled, spinner.hidden] = [true, false];
    try {
      app.openReport(await app.request("time.on", { hardware: select.value }), app.tab);
    } catch (error) {
      explorer?.children[0].after(h("div", "sv-hardware-failure", failure(error)));
    }
    // This report stays what it was, for when the user comes back to it.
    [select.value, select.disabled, spinner.hidden] = [current, false, true];
  };
  const names = presets.includes(current) ? presets : [current, ...presets];
  const options = names.map((name) => h("option", { value: name, selected: name === current }, name || "hardware…"));
  /** @type {HTMLSelectElement} */
  const select = h("select", { "aria-label": "Hardware", title, onchange }, options);
  const spinner = h("span", { class: "sv-spinner", hidden: true });
  return h("span", "sv-hardware", select, spinner);
}

/** @param {App} app */
function meshChips(app) {
  /** @type {[string, number][]} */
  const mesh = app.header.mesh;
  const chips = mesh.map(([name, size], index) => [
    index > 0 && " × ",
    h("span", { class: "sv-axis-chip", style: `--axis:${axisColour(app.axes, name)}` }, `${name}=${size}`),
  ]);
  const title = [mesh.map(([name, size]) => `${name}=${size}`).join(" × "), app.header.devices].filter(Boolean).join(": ");
  return h("span", { class: "sv-mesh", title }, chips.length ? chips : app.header.devices);
}

/** @param {App} app */
export function headerBar(app) {
  const { title, ops, inputs } = app.header;
  const given = statistic("inputs / device", inputs, "Bytes of the arguments on one device");
  const stats = h("div", "sv-stats", given);
  /** @param {Api.HeaderFigure} figure */
  const linked = ({ name, value, tip, tab, alert }) =>
    statistic(name, value, tip, { class: alert ? "sv-stat sv-worse" : "sv-stat", role: "link", ...clickable(() => app.showTab(tab)) });
  // With hardware the step time takes the room of the inputs, which the Memory tab has too.
  const show = (/** @type {Api.HeaderFigure[]} */ figures) => fill(stats, figures[0]?.tab !== "Time" && given, figures.map(linked));
  // The figures are known once the findings are, while the compiler still generates code. The results repeat any failure.
  app.on("findings", ({ provisional }) => provisional || app.results || app.request("overview.figures").then(show, () => {}));
  app.on("results", ({ figures }) => show(figures));
  const logo = h("div", "sv-logo", h("i"), h("i"), h("i"), h("i"));
  return h("header", "sv-header", logo, h("strong", { class: "sv-title", title: `${title}: ${ops}` }, title), meshChips(app), hardwarePicker(app), progressBar(app), stats);
}

/** The warnings get a few lines. If they need more, a button says so and makes room. @param {App} app */
export function warningsBar(app) {
  const list = h("div", "sv-scroll");
  const more = button("", () => (element.classList.toggle("sv-all"), offerMore()), { class: "sv-plain", hidden: true });
  const element = h("div", "sv-warnings", list, more);
  const offerMore = () => {
    const [isOpen, count] = [element.classList.contains("sv-all"), list.children.length];
    more.hidden = !isOpen && list.scrollHeight <= list.clientHeight;
    fill(more, isOpen ? "Show less" : count > 1 ? `Show all ${count} warnings` : "Show the whole warning");
  };
  /** @param {{warnings: string[]}} source */
  const show = ({ warnings }) => {
    fill(list, warnings.map((text) => h("p", {}, sentence(app.axes, text))));
    offerMore();
  };
  new ResizeObserver(offerMore).observe(list);
  app.on("results", show);
  show(app.header);
  return element;
}
