// Two versions of the program, as text or as graphs.

import { button, checkbox, fill, h, load, notice, reveal } from "../dom.js";
import { GraphView } from "../graph/view.js";
import { NotSaved } from "../host.js";
import { diffRow } from "./diff_text.js";

// In pixels. Below this, two columns of IR wrap too often to be read.
const ROOM_FOR_TWO_COLUMNS = 760;

/** @param {import("../app.js").App} app @param {HTMLElement} [tools] More buttons for the toolbar. */
export function diffView(app, tools) {
  const text = h("div", "sv-scroll sv-diff");
  const graphs = ["left", "right"].map(() => new GraphView(app));
  const pictures = h("div", { class: "sv-graph-pair", hidden: true }, graphs.map((graph) => graph.element));
  const summary = h("strong", "sv-grow sv-diff-summary");
  const options = { exact: false, whole: false };
  let versions = { left: "", right: "" };
  // The selection that the rows on screen were asked for with, and whether they only add or only remove.
  let [askedFor, isOneSided] = [/** @type {string | null} */ (null), false];
  const setColumns = () => text.classList.toggle("sv-one-column", isOneSided || text.clientWidth < ROOM_FOR_TWO_COLUMNS);
  new ResizeObserver(setColumns).observe(text);
  const modes = ["Text", "Graph"].map((name) => button(name, () => setMode(name), { "aria-pressed": String(name === "Text") }));
  const switches = app.host.live && [
    checkbox("Names and metadata", false, (checked) => ((options.exact = checked), draw())),
    checkbox("All lines", false, (checked) => ((options.whole = checked), draw())),
  ];

  /** @param {string} name */
  function setMode(name) {
    for (const mode of modes) mode.setAttribute("aria-pressed", String(mode.textContent === name));
    [text.hidden, pictures.hidden] = [name !== "Text", name === "Text"];
    draw();
  }

  function follow() {
    const rows = [...text.querySelectorAll(".sv-diff-row")];
    const exact = rows.filter((row) => app.selection && (row.getAttribute("data-select") === app.selection || (askedFor === app.selection && row.hasAttribute("data-target"))));
    const lit = exact.length ? exact : rows.filter((row) => app.details?.lineages.includes(row.getAttribute("data-lineage") ?? ""));
    for (const row of rows) row.classList.toggle("sv-selected", lit.includes(row));
    reveal(lit[0]);
  }

  /** @param {Api.DiffPage} diff */
  function render(diff) {
    fill(summary, diff.summary);
    [text.scrollTop, isOneSided] = [0, diff.one_sided];
    setColumns();
    if (!diff.rows.length) return notice("No line differs", diff.note ?? "Only names, order or metadata can have changed.");
    /** @param {string} label @param {number} page */
    const turn = (label, page) => button(label, () => draw(page), { disabled: page < 0 || page >= diff.pages });
    const pages = diff.pages > 1 && h("div", "sv-toolbar sv-bare", turn("Earlier", diff.page - 1), `Page ${diff.page + 1} of ${diff.pages}`, turn("Later", diff.page + 1));
    return [diff.note && h("p", "sv-skipped", diff.note), ...diff.rows.flatMap((row) => diffRow(app, row, options.exact)), pages];
  }

  /** @param {number} [page] */
  function draw(page) {
    const focus = app.host.live ? app.details?.lineages.slice(0, 20) : undefined;
    askedFor = app.host.live ? app.selection : null;
    fill(summary);
    const asked = { ...versions };
    /** @param {unknown} error */
    const quick = (error) => (error instanceof NotSaved && !page ? app.request("diff.quick", asked) : Promise.reject(error));
    load(text, app.request("diff.text", { ...asked, ...options, page, focus, selection: askedFor }).catch(quick), render).then(follow);
    if (!pictures.hidden) drawGraphs(versions, askedFor);
  }

  /** Both open at the selection, if that is in them. @param {{left: string, right: string}} asked @param {string | null} selection */
  async function drawGraphs(asked, selection) {
    // A failure is also that of the graphs, which show it.
    const places = selection && (await app.request("graph.locate", { ...asked, selection }).catch(() => null));
    if (asked !== versions) return;
    graphs.forEach((graph, side) => {
      const place = places ? places[side] : null;
      graph.version = { ...asked, side: side ? "right" : "left" };
      graph.counterparts = selection && place ? { [selection]: place.select } : {};
      graph.go(place ? { root: place.root, plumbing: place.plumbing } : {});
    });
  }

  app.on("details", follow);
  return {
    element: h("div", "sv-column", h("div", "sv-toolbar sv-diff-tools", summary, switches, h("span", "sv-segments", modes), tools), text, pictures),
    /** @param {string} left @param {string} right */
    show: (left, right) => ((versions = { left, right }), draw()),
    refresh: () => versions.left && draw(),
  };
}
