import { button, fill, h } from "./dom.js";
import { axisColour, code, sentence } from "./text.js";

/** @typedef {import("./app.js").App} App */

/** @param {string} name @param {string | null} value @param {string} tip */
function figure(name, value, tip) {
  return value && h("div", { class: "sv-stat", title: tip }, h("small", {}, name), h("strong", {}, value));
}

/** @param {App} app */
export function headerBar(app) {
  const { title, mesh, devices, backend, ops, inputs, ready } = app.header;
  const axes = mesh.map((/** @type {[string, number]} */ [name, size], /** @type {number} */ index) => [
    index > 0 && " × ",
    h("span", { class: "sv-axis-chip", style: `--axis:${axisColour(app.axes, name)}` }, `${name}=${size}`),
  ]);
  const given = figure("inputs / device", inputs, "Bytes of the arguments on one device");
  const stats = h("div", "sv-stats", given, !ready && h("div", { class: "sv-stat sv-compiling", role: "status" }, h("span", "sv-spinner"), "compiling"));
  app.on("results", ({ peak, traffic }) =>
    fill(
      stats,
      given,
      figure("peak / device", peak, `The compiler's own figure, for the ${backend} backend`),
      figure("traffic / device", traffic, "Bytes of the collectives' results on one device, in one call"),
    ),
  );
  const facts = [axes.length ? null : devices, backend, ops].filter(Boolean).join(" · ");
  return h("header", "sv-header", h("div", "sv-logo", h("i"), h("i"), h("i"), h("i")), h("strong", { class: "sv-title", title }, title), h("span", "sv-mesh", axes), h("span", "sv-muted", facts), stats);
}

/** @param {App} app */
export function warningsBar(app) {
  const element = h("div", "sv-warnings sv-scroll");
  /** @param {{warnings: string[]}} source */
  const show = ({ warnings }) => fill(element, warnings.map((text) => h("p", {}, sentence(app.axes, text))));
  app.on("results", show);
  return show(app.header);
}

/** @param {App} app @param {any} changes */
function changeLists(app, changes) {
  /** @param {string} title @param {import("./dom.js").Child[]} items */
  const list = (title, items) => items.length > 0 && h("div", {}, h("h4", {}, title), items.map((item) => h("p", {}, item)));
  /** @param {string[][]} rows @param {(text: string) => import("./dom.js").Leaf} shown */
  const arrows = (rows, shown) => rows.map(([name, before, after]) => [`${name}: `, shown(before), " → ", shown(after)]);
  return h(
    "div",
    "sv-change-lists sv-scroll",
    list("Findings", [...changes.fixed.map((/** @type {string} */ t) => `Gone: ${t}`), ...changes.introduced.map((/** @type {string} */ t) => `New: ${t}`)]),
    list("Collectives", arrows(changes.collectives, String)),
    list(`Shardings (${changes.resharded})`, arrows(changes.shardings, (text) => code(app.axes, text))),
  );
}

/** For a what-if: what it changed, and the way back. @param {App} app */
export function changesBanner(app) {
  const element = h("div", "sv-changes");
  app.on("results", ({ changes }) => {
    if (!changes) return;
    const [[name, spec], ...others] = changes.specs;
    const copy = button("Copy spec", () => navigator.clipboard.writeText(spec).then(() => fill(copy, "Copied"), () => fill(copy, "Select it to copy")));
    const sizes = changes.sizes.map((/** @type {any[]} */ [what, before, after, growth]) =>
      h("span", growth < 0 ? "sv-better" : growth > 0 ? "sv-worse" : "sv-muted", growth ? `${what} ${before} → ${after}` : `${what} unchanged`),
    );
    const findings = [`${changes.fixed.length} gone`, `${changes.introduced.length} new`].join(", ");
    fill(
      element,
      h(
        "div",
        "sv-toolbar",
        button("← Back", () => app.openReport(changes.parent), { disabled: !app.host.live }),
        h("span", "sv-grow", "What if ", code(app.axes, name), others.length > 0 && ` and ${others.length} more`, " were ", code(app.axes, spec)),
        copy,
        app.host.live && button("Run both", () => app.emit("compare", changes.parent)),
      ),
      h("details", {}, h("summary", {}, sizes, h("span", {}, `Findings: ${findings}`)), changeLists(app, changes)),
    );
  });
  return element;
}
