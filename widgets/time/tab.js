// The Time tab: what bounds the step, its timeline, and where its time goes.

import { clickable, h, load, notice, waiting } from "../dom.js";
import { hardwarePicker, statistic } from "../header.js";
import { picture } from "../picture.js";
import { axisColour, sentence } from "../text.js";
import { measuredSection } from "./measured.js";
import { shadingPicker } from "./shading.js";
import { timeline, timelineLegend } from "./timeline.js";

/** @typedef {import("../app.js").App} App */

/** @param {App} app @param {Api.TotalsTable} table */
function totalsTable(app, { title, is_communication, rows }) {
  /** @param {Api.TotalRow} row */
  const line = (row) =>
    h(
      "div",
      { class: "sv-total", title: row.tip, "data-select": row.select, ...(row.select && { role: "button", ...clickable(() => app.select(row.select)) }) },
      h("span", "sv-total-name", sentence(app.axes, row.name), row.note && h("small", {}, row.note)),
      h("span", "sv-total-text", row.text),
      h(
        "span",
        { class: "sv-total-bar", style: row.axis && `--link:${axisColour(app.axes, row.axis)}` },
        h("i", { class: is_communication ? "sv-span-link" : "sv-span-compute", style: `width:${100 * (row.share - row.exposed)}%` }),
        h("i", { class: "sv-span-wait", style: `width:${100 * row.exposed}%` }),
      ),
    );
  return h("section", {}, h("h4", {}, title), rows.map(line));
}

/** @param {App} app @param {Api.TimeOverview} found */
function overview(app, { summary, step, measured }) {
  const profiled = measured && measuredSection(app, measured);
  if (!step) return profiled ? h("div", "sv-padded", profiled) : notice("The time is not known", summary);
  /** @param {string} text */
  const paragraph = (text) => h("p", {}, sentence(app.axes, text));
  const choose = ["For seconds, name the hardware", app.host.live ? [": ", hardwarePicker(app)] : " before saving the page."];
  return h(
    "div",
    "sv-padded sv-time",
    profiled,
    h("p", "sv-time-summary", step.has_hardware ? [profiled && "Predicted: ", sentence(app.axes, summary)] : choose),
    step.gaps.length > 0 && h("div", "sv-time-gaps", step.gaps.map(paragraph)),
    h("div", "sv-time-figures", step.figures.map(([name, value, tip]) => statistic(name, value, tip))),
    step.timelines.map((drawn) => timeline(app, drawn)),
    step.timelines.length > 0 && timelineLegend(),
    h(
      "div",
      "sv-totals",
      step.totals.map((table) => totalsTable(app, table)),
      step.mesh && h("section", {}, h("h4", {}, "The mesh on its hosts"), picture(step.mesh)),
    ),
    shadingPicker(app, "Shade Graph and Source by"),
    step.assumptions.length > 0 && h("div", "sv-time-assumptions", h("h4", {}, profiled ? "The prediction assumes" : step.has_hardware ? "An estimate: nothing has run" : "Counted so"), step.assumptions.map(paragraph)),
  );
}

/** @param {App} app @returns {import("../app.js").Tab} */
export function timeTab(app) {
  const element = h("div", "sv-scroll");
  const follow = () => {
    for (const part of element.querySelectorAll("[data-select]")) part.classList.toggle("sv-selected", app.isLit(part.getAttribute("data-select") ?? ""));
  };
  app.on("details", follow);
  load(element, app.request("time.overview"), (found) => overview(app, found), waiting("Compiling…")).then(follow);
  return { element };
}
