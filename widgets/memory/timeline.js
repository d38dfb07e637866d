// The chart of memory over the step, and the list of what is live at the picked moment.

import { button, fill, h, notice } from "../dom.js";
import { table } from "../table.js";
import { byteSize, typeText } from "../text.js";
import { areaChart } from "./area_chart.js";

/** @typedef {import("../app.js").App} App */
/** @typedef {Api.BufferRow & {bytes: number, count: number, members: (string | null)[]}} LiveRow */

/** The rows that are live in a column, each with its total. @param {App} app @param {Api.MemoryChart} timeline @param {number} column @returns {LiveRow[]} */
function liveRows(app, timeline, column) {
  const live = new Map();
  for (const [number, first, end, bytes, value] of timeline.spans) {
    if (column < first || column >= end) continue;
    const described = timeline.rows[number];
    // A saved page holds the details of one array for each row, and a kernel can give any.
    if (!live.has(number)) live.set(number, { ...described, bytes: 0, count: 0, members: app.host.live && value !== null ? [] : [described.select] });
    const row = live.get(number);
    row.bytes += bytes;
    row.count += 1;
    if (value !== null) row.members.push(`value:${value}`);
  }
  return [...live.values()];
}

/** @param {App} app @param {Record<string, string>} words What each kind is called. */
function bufferTable(app, words) {
  /** @param {LiveRow} row */
  const isGroup = (row) => row.group && row.count > 1;
  /** @param {LiveRow} row */
  const name = (row) => (isGroup(row) ? row.group : row.name);
  /** @param {LiveRow} row */
  const details = (row) =>
    !isGroup(row) &&
    h(
      "span",
      "sv-buffer-details",
      row.runs && h("span", {}, row.stacked && "each iteration's ", typeText(app.axes, row.runs)),
      !row.group && h("span", {}, "held as ", h("span", "sv-type", row.local)),
      row.place && h("span", {}, row.place),
      row.scope && h("span", {}, row.scope),
    );
  return table(
    app,
    /** @type {import("../table.js").Column<LiveRow>[]} */ ([
      { name: "Buffer", key: name, cell: (row) => [h("code", "sv-name", name(row)), row.count > 1 && h("span", "sv-tag", isGroup(row) ? `${row.count} arrays` : `×${row.count}`)] },
      { name: "Kind", key: (row) => row.kind, cell: (row) => h("span", { class: "sv-key", title: words[row.kind] }, h("i", `sv-kind-${row.kind}`), row.kind) },
      { name: "Size", numeric: true, key: (row) => row.bytes, cell: (row) => h("strong", {}, byteSize(row.bytes)) },
    ]),
    2,
    details,
  );
}

/** @param {App} app @param {Api.MemoryTimeline} memory */
export function timelineView(app, memory) {
  const timeline = memory.chart;
  if (!timeline) {
    return { element: notice("What is in memory over the step is not known", memory.peak === null ? memory.caveat : "It needs the compiled program's text."), follow: () => {} };
  }
  const list = bufferTable(app, Object.fromEntries(timeline.kinds));
  const [legend, moment] = [h("div", "sv-memory-legend"), h("span", "sv-grow sv-moment")];
  let column = timeline.fullest;
  /** @type {string | null} The one kind that the list shows. */
  let only = null;

  const keys = timeline.kinds.map(([kind]) => button("", () => ((only = only === kind ? null : kind), show()), { class: "sv-plain sv-key", title: "List only these" }));
  const toPeak = button("Go to peak", () => chart.pick(timeline.fullest));
  const links = ["Graph", "Source"].map((tab) => button(`Show in ${tab}`, () => app.showTab(tab)));
  const enableLinks = () => links.forEach((link) => (link.disabled = !app.selection));

  const show = () => {
    timeline.kinds.forEach(([kind, words, sizes], index) => {
      fill(keys[index], h("i", `sv-kind-${kind}`), `${words} `, h("strong", {}, byteSize(sizes[column])));
      keys[index].setAttribute("aria-pressed", String(only === kind));
      keys[index].hidden = !sizes.some(Boolean);
    });
    const where = timeline.columns[column];
    fill(moment, h("strong", {}, `${byteSize(chart.totals[column])} live`), column === timeline.fullest && " at the peak", where && h("span", "sv-muted", ` · writing ${where}`));
    moment.title = moment.textContent ?? "";
    toPeak.hidden = column === timeline.fullest;
    list.show(liveRows(app, timeline, column).filter((row) => !only || row.kind === only));
  };

  const chart = areaChart(memory, timeline, (picked) => ((column = picked), show()));
  chart.pick(column);
  app.on("details", enableLinks);
  enableLinks();
  const above = h("div", "sv-memory-chart", chart.element, fill(legend, keys), h("div", "sv-toolbar sv-bare", moment, toPeak, links));
  const caveat = memory.caveat && h("p", "sv-memory-caveat", memory.caveat);
  return { element: h("div", "sv-scroll sv-memory-step", above, h("div", "sv-scroll sv-memory-list", list.element, caveat)), follow: list.follow };
}
