// A schedule as lanes of bars. Waiting is hatched as well as red, so that colour is not its only sign.

import { h, percent } from "../dom.js";
import { axisColour, axisName } from "../text.js";

/** @typedef {import("../app.js").App} App */

/** @param {App} app @param {Api.TimeBar} bar @param {boolean} isLink */
function barElement(app, bar, isLink) {
  const style = `left:${percent(bar.left)};width:${percent(bar.width)}`;
  const onclick = bar.select && (() => app.select(bar.select));
  return h(
    "div",
    { class: `sv-span sv-span-${bar.style}`, style, title: bar.tip, "data-select": bar.select, ...(onclick && { onclick }) },
    // A loop's many collectives are drawn as one block of their total length, at its end.
    isLink && bar.style === "loop" && h("i", { class: "sv-span-link", style: `width:${percent(bar.busy)}` }),
    bar.exposed > 0 && h("i", { class: "sv-span-wait", style: `width:${percent(bar.exposed)}` }),
    bar.label && h("span", {}, bar.label),
  );
}

/** @param {App} app @param {Api.StepTimeline} drawn */
export function timeline(app, { title, length, lanes }) {
  const rows = lanes.map(({ axes, bars }) => [
    h("span", { class: "sv-lane-name", title: axes?.join(" × ") }, axes ? (axes.length ? axes.map((axis, at) => [at > 0 && "×", axisName(app.axes, axis)]) : "links") : "device"),
    h(
      "div",
      { class: "sv-lane", style: axes && `--link:${axes.length === 1 ? axisColour(app.axes, axes[0]) : "var(--sv-traffic-line)"}` },
      bars.map((bar) => barElement(app, bar, axes !== null)),
    ),
  ]);
  return h("figure", "sv-timeline", h("figcaption", {}, h("span", "sv-grow", title), h("span", "sv-muted", length)), h("div", "sv-lanes", rows));
}

export function timelineLegend() {
  const keys = { compute: "arithmetic", memory: "memory-bound", link: "collective (its axis's colour)", wait: "exposed: the device waits", added: "spread over the step" };
  return h("p", "sv-timeline-legend", Object.entries(keys).map(([style, text]) => h("span", "sv-key", h("i", `sv-span-${style}`), text)));
}
