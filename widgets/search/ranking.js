// A ranking: its verdict, a chart, one candidate's code, and a table. It draws what shardviz/_views/search/view.py gives.

import { copyButton } from "../copy.js";
import { button, clickable, failure, fill, h, load, reveal, waiting } from "../dom.js";
import { changeParts } from "../patch.js";
import { comparison } from "../run/comparison.js";
import { savePage } from "../save.js";
import { axisName, byteSize, duration, sentence } from "../text.js";

/**
 * @typedef {object} Source
 * @property {import("../host.js").Host} host
 * @property {Api.Request} request
 * @property {(report: number, name: string) => unknown} open Shows the explorer of a report.
 */

/** A candidate's name, with each `axis=size` in the axis's colour. @param {import("../text.js").Axes} axes @param {string} name */
function nameText(axes, name) {
  return name.split(/(\w+=\d+)/).map((piece, index) => {
    const axis = piece.split("=")[0];
    return index % 2 && Object.hasOwn(axes, axis) ? axisName(axes, axis, piece) : piece;
  });
}

/** Compute, then exposed communication, which is hatched. @param {Api.CandidateFigures} row @param {number} longest */
function timeBar(row, longest) {
  const { seconds: total, compute, exposed } = row;
  if (total === null) return null;
  const title = `Compute ${duration(compute)}, exposed communication ${duration(exposed)}`;
  const part = (/** @type {string} */ name, /** @type {number} */ seconds) => h("i", { class: name, style: `width:${(100 * seconds) / Math.max(longest, total)}%` });
  return h("div", { class: "sv-rank-bar", role: "img", title, "aria-label": title }, part("sv-rank-compute", compute ?? 0), part("sv-rank-exposed", exposed ?? 0));
}

/** @param {Api.CandidateFigures | null} row @param {number} longest @param {string} earlyNote */
function figureCells(row, longest, earlyNote) {
  if (!row) return [h("td", { colspan: 4, class: "sv-worse" }, "failed")];
  const time = row.seconds === null ? "–" : `${row.is_lower_bound ? "≥ " : ""}${duration(row.seconds)}`;
  const parts = row.seconds !== null && h("small", "sv-muted", `${duration(row.compute)} + ${duration(row.exposed)}`);
  const verdict = h("small", row.fits === false ? "sv-worse" : "sv-muted", row.verdict);
  const title = `The peak, ${row.basis}. ${row.early ? earlyNote : ""}`;
  return [
    h("td", "sv-number", h("strong", {}, time)),
    h("td", "sv-rank-split", timeBar(row, longest), parts),
    h("td", "sv-number", byteSize(row.wire)),
    h("td", { class: "sv-number", title }, row.basis === "estimated" && "≈ ", byteSize(row.peak), verdict),
  ];
}

/** @param {Source} source @param {Api.RankingOverview} overview */
export function ranking({ host, request, open }, overview) {
  const { rows, axes } = overview;
  const [trouble, compared, title, code] = [h("div"), h("div", "sv-rank-compared"), h("strong", "sv-grow"), h("pre", { class: "sv-scroll", tabindex: 0 })];
  const copy = copyButton("Copy", () => code.textContent ?? "");
  const patch = h("div", "sv-fix");
  let picked = 0;
  const findPatch = button("Find its patch", async () => {
    const number = picked;
    /** @param {Api.ShownChange} change */
    const shown = (change) => {
      const { buttons, body } = changeParts(change, () => request("ranking.write", { number }));
      return change.diff ? [h("div", "sv-fix-head", h("strong", "sv-grow", "The patched code was traced and compiled."), buttons), body] : h("p", "sv-muted", change.note);
    };
    await load(patch, request("ranking.patch", { number }), (change) => number === picked && shown(change), waiting("Running your code again with the edit…"));
    reveal(patch);
  });
  const chart = h("div", "sv-rank-chart");
  if (overview.chart) chart.append(new DOMParser().parseFromString(overview.chart, "image/svg+xml").documentElement);
  // The bars' scale leaves out plans that are far slower than the rest, which fill their bar.
  const times = rows.map((row) => row.figures?.seconds ?? 0).filter(Boolean);
  const longest = Math.min(Math.max(...times), 2 * Math.min(...times));

  /** @param {Api.RankingRow} row */
  async function openRow(row) {
    pick(row.number);
    fill(trouble);
    if (!row.figures) return;
    try {
      await open(await request("ranking.open", { number: row.number }), row.name);
    } catch (error) {
      fill(trouble, failure(error));
    }
  }

  const problems = rows.map((row) => h("small", row.figures ? "sv-muted" : "sv-worse", row.figures ? "Looking for problems…" : row.error));
  /** @type {HTMLElement[]} */
  const bodies = rows.map((row) => {
    const marks = row.marks.map((mark) => h("span", `sv-tag sv-rank-${mark}`, mark));
    const early = row.figures?.early && h("span", { class: "sv-tag", title: overview.early_note }, "only partitioned");
    const cells = [h("td", "sv-number sv-muted", row.number), h("td", "sv-rank-name", nameText(axes, row.name), marks, early, problems[row.number]), ...figureCells(row.figures, longest, overview.early_note)];
    const showCode = button("Code", () => (pick(row.number), reveal(title)));
    return h("tbody", { title: row.figures && "Open its explorer", ...clickable(() => openRow(row)) }, h("tr", {}, cells, h("td", {}, showCode)));
  });

  /** Shows a candidate's code, and marks its row and its point. @param {number} number */
  function pick(number) {
    bodies.forEach((body, index) => body.classList.toggle("sv-selected", index === number));
    for (const point of chart.querySelectorAll("[data-number]")) point.classList.toggle("sv-picked", point.getAttribute("data-number") === String(number));
    fill(title, nameText(axes, rows[number].name));
    fill(copy, "Copy");
    fill(patch);
    [picked, findPatch.hidden] = [number, !(host.live && rows[number].can_be_patched)];
    load(code, request("ranking.code", { number }), (text) => text);
  }

  async function findProblems() {
    for (const row of rows.filter((row) => row.figures)) {
      await load(problems[row.number], request("ranking.problems", { number: row.number }), (titles) => (titles.length ? h("span", "sv-worse", sentence(axes, titles.join(" · "))) : "No problem found"), "Looking for problems…");
      // A later ranking has taken this one's place.
      if (!element.isConnected) return;
    }
  }

  const run = button("Run the best few", async () => {
    run.disabled = true;
    await load(compared, request("ranking.compare"), (results) => comparison({ host, request, prefix: "ranking" }, results), waiting("Running…"));
    run.disabled = false;
    reveal(compared);
  });
  const save = button("Save as a page", () => savePage(() => request("ranking_page.html"), "ranking", trouble));
  chart.addEventListener("click", (event) => {
    const point = /** @type {Element} */ (event.target).closest("[data-number]");
    if (point) pick(Number(point.getAttribute("data-number")));
  });
  const key = (/** @type {string} */ name, /** @type {string} */ text) => h("span", "sv-key", h("i", name), text);
  const headings = [h("th"), h("th", {}, "Candidate, and its problems"), h("th", "sv-number", "Step"), h("th", {}, key("sv-rank-compute", "compute"), " ", key("sv-rank-exposed", "exposed")), h("th", "sv-number", "On the wire"), h("th", "sv-number", "Peak"), h("th")];
  const element = h(
    "div",
    "sv-ranking",
    h("div", "sv-toolbar sv-bare", h("p", { class: `sv-grow sv-rank-verdict${overview.has_best ? "" : " sv-rank-none"}` }, sentence(axes, overview.verdict)), host.live && h("div", "sv-rank-actions", overview.can_compare && run, save)),
    trouble,
    rows.length > 0 && [
      h("div", "sv-rank-top", overview.chart && chart, h("div", "sv-rank-code", h("div", "sv-toolbar", title, findPatch, copy), code)),
      patch,
      compared,
      h("table", "sv-table", h("thead", {}, h("tr", {}, headings)), bodies),
    ],
    h("ul", "sv-rank-notes", overview.notes.map((note) => h("li", {}, sentence(axes, note)))),
  );
  if (rows.length) pick(0);
  findProblems();
  return element;
}
