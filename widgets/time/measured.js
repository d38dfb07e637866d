// What a profile measured, beside what is predicted.

import { chart } from "../chart.js";
import { clickable, h } from "../dom.js";
import { sentence } from "../text.js";

/** @typedef {import("../app.js").App} App */

/** @param {App} app @param {Api.MeasuredTable} table */
function measuredTable(app, { title, rows }) {
  /** @param {string} style @param {number} share */
  const bar = (style, share) => h("span", "sv-total-bar", h("i", { class: style, style: `width:${100 * share}%` }));
  /** @param {Api.MeasuredRow} row */
  const line = (row) =>
    h(
      "div",
      { class: "sv-total", title: row.note, "data-select": row.select, ...(row.select && { role: "button", ...clickable(() => app.select(row.select)) }) },
      h("span", "sv-total-name", sentence(app.axes, row.name), row.note && h("small", {}, row.note)),
      h("span", "sv-total-text", row.measured, row.predicted && h("span", "sv-predicted", ` / ${row.predicted}`)),
      bar("sv-span-measured", row.measured_share),
      row.predicted_share !== null && bar("sv-span-memory", row.predicted_share),
    );
  return h("section", {}, h("h4", {}, title), rows.map(line));
}

/** @param {App} app @param {Api.MeasuredTime} measured */
export function measuredSection(app, { headline, observations, tables, timeline, selects, caveats }) {
  /** @param {string} text */
  const paragraph = (text) => h("p", {}, sentence(app.axes, text));
  const isCompared = tables.some(({ rows }) => rows[0].predicted);
  const legend = h("p", "sv-timeline-legend", h("span", "sv-key", h("i", "sv-span-measured"), "measured"), h("span", "sv-key", h("i", "sv-span-memory"), "predicted"), h("span", "sv-key", "the largest differences first"));
  return h(
    "section",
    "sv-time sv-measured",
    h("p", "sv-time-summary", `Measured: ${headline}`),
    observations.length > 0 && h("div", {}, observations.map(paragraph)),
    isCompared && legend,
    h("div", "sv-totals", tables.map((table) => measuredTable(app, table))),
    timeline && h("div", {}, h("h4", {}, "One call on each device. A gap is idle time."), chart(app.host, timeline, (point) => selects[point.customdata] && app.select(selects[point.customdata]))),
    caveats.length > 0 && h("div", "sv-time-assumptions", caveats.map(paragraph)),
  );
}
