// Memory over the course of one call, stacked by kind, with a cursor that picks a moment.

import { h, percent, svg } from "../dom.js";
import { byteSize } from "../text.js";

// A capacity that is further above the peak than this would flatten the chart, so it is only named.
const MOST_HEADROOM = 3;
// The share of the chart's height and width that a band needs for its name to fit.
const [LABEL_HEIGHT, LABEL_WIDTH] = [0.09, 0.2];

/** The outline of the area under a staircase. @param {number[]} heights Shares of the chart's height. */
function staircase(heights) {
  return `M0 1${heights.map((height, column) => `V${(1 - height).toFixed(4)}H${column + 1}`).join("")}V1Z`;
}

/**
 * A band's name, in the place where it has the most room. There may be none.
 * @param {string} name @param {number[]} lower @param {number[]} upper
 */
function bandLabel(name, lower, upper) {
  const width = Math.ceil(LABEL_WIDTH * upper.length);
  let best = { room: LABEL_HEIGHT, start: -1, middle: 0 };
  for (let start = 0; start + width <= upper.length; start++) {
    const [floor, ceiling] = [Math.max(...lower.slice(start, start + width)), Math.min(...upper.slice(start, start + width))];
    if (ceiling - floor > best.room) best = { room: ceiling - floor, start, middle: (floor + ceiling) / 2 };
  }
  const style = `left:${percent((best.start + width / 2) / upper.length)};bottom:${percent(best.middle)}`;
  return best.start >= 0 && h("span", { class: "sv-band-label", style }, name);
}

/**
 * @param {Api.MemoryTimeline} memory
 * @param {Api.MemoryChart} chart
 * @param {(column: number) => unknown} picked Called when the user picks a moment.
 */
export function areaChart({ peak, capacity }, { kinds, columns, phases, loops }, picked) {
  const count = columns.length;
  /** @type {number[][]} The top of each band, from the floor up. */
  const tops = [columns.map(() => 0)];
  for (const [, , sizes] of kinds) tops.push(tops[tops.length - 1].map((below, column) => below + sizes[column]));
  const totals = tops[kinds.length];
  const highest = Math.max(peak ?? 0, ...totals, 1);
  const showsCapacity = capacity !== null && capacity <= MOST_HEADROOM * highest;
  const ceiling = 1.12 * Math.max(highest, showsCapacity ? capacity : 0);
  const shares = tops.map((top) => top.map((size) => size / ceiling));

  /** @param {string} name @param {number} size */
  const level = (name, size) => h("div", { class: `sv-level sv-level-${name}`, style: `bottom:${percent(size / ceiling)}` }, h("span", {}, `${name} ${byteSize(size)}`));
  /** @param {string} text @param {number} start @param {number} end @param {string} [title] */
  const stretch = (text, start, end, title = text) => h("span", { title, style: `left:${percent(start / count)};width:${percent((end - start) / count)}` }, text);

  const cursor = h("div", "sv-cursor");
  let current = 0;
  /** @param {PointerEvent} event */
  const point = (event) => {
    const box = plot.getBoundingClientRect();
    if (event.buttons === 1) pick(Math.floor((count * (event.clientX - box.left)) / box.width));
  };
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    const stride = Math.ceil(count / 10);
    const step = { ArrowLeft: -1, ArrowRight: 1, PageDown: -stride, PageUp: stride, Home: -count, End: count }[event.key];
    if (!step) return;
    event.preventDefault();
    pick(current + step);
  };
  const plot = h(
    "div",
    { class: "sv-memory-plot", role: "slider", tabindex: 0, "aria-label": "Moment of the step", "aria-valuemin": 0, "aria-valuemax": count - 1, onpointerdown: point, onpointermove: point, onkeydown },
    svg(
      "svg",
      { viewBox: `0 0 ${count} 1`, preserveAspectRatio: "none", "aria-hidden": "true" },
      // The highest first, so that each band covers the lower part of the one above it.
      kinds.map(([kind], band) => svg("path", { class: `sv-kind-${kind}`, d: staircase(shares[band + 1]) })).reverse(),
    ),
    kinds.map(([kind], band) => bandLabel(kind, shares[band], shares[band + 1])),
    peak !== null && level("peak", peak),
    showsCapacity ? level("capacity", capacity) : capacity !== null && h("span", "sv-off-scale", `↑ capacity ${byteSize(capacity)}`),
    cursor,
  );

  /** @param {number} column */
  function pick(column) {
    current = Math.max(0, Math.min(count - 1, column));
    cursor.style.left = percent((current + 0.5) / count);
    plot.setAttribute("aria-valuenow", String(current));
    plot.setAttribute("aria-valuetext", `${byteSize(totals[current])} live. ${columns[current]}`);
    picked(current);
  }

  const strips = [
    loops.map(([runs, start, end]) => stretch(runs ? `loop × ${runs}` : "loop", start, end, "One iteration is drawn")),
    phases.map(([name, start, end]) => stretch(name, start, end)),
  ];
  const element = h("div", {}, plot, strips.map((strip) => strip.length > 0 && h("div", "sv-stretches", strip)));
  return { element, pick, totals };
}
