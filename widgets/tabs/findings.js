import { button, clickable, fill, h, notice, reveal, waiting } from "../dom.js";
import { fixControls } from "../fix.js";
import { placeLinks } from "../inspector/sections.js";
import { findingsOf } from "../progress.js";
import { sentence } from "../text.js";

/** @param {import("../app.js").App} app @param {Api.FindingCard} finding @param {boolean} provisional */
function card(app, finding, provisional) {
  const showInGraph = async () => {
    await app.select(finding.select);
    app.showTab("Graph");
    app.emit("reveal");
  };
  const values = finding.values.map(([name, select]) => button(name, () => app.select(select), { class: "sv-chip" }));
  const fix = finding.fixable && app.host.live && !provisional ? fixControls(app, finding) : null;
  return h(
    "article",
    { class: `sv-finding sv-${finding.severity}`, "data-select": finding.select, ...clickable(() => app.select(finding.select)) },
    h("h3", {}, h("span", "sv-severity", finding.severity), h("span", "sv-grow", finding.title), provisional && h("span", "sv-tag sv-provisional", "provisional"), h("span", "sv-cost", finding.cost)),
    h("p", {}, sentence(app.axes, finding.message)),
    finding.has_fix && fix?.place,
    placeLinks(app, finding.places),
    h("p", "sv-advice", h("strong", {}, "Try "), sentence(app.axes, finding.advice)),
    h("footer", {}, values, finding.more_values > 0 && `and ${finding.more_values} more`, h("span", "sv-grow"), fix?.start, button("Show in graph", showInGraph)),
    !finding.has_fix && fix?.place,
  );
}

/** @param {import("../app.js").App} app @param {import("../progress.js").Findings} found */
function listing(app, { findings, provisional, withdrawn, traced }) {
  const cards = findings.map((finding) => card(app, finding, provisional));
  if (provisional) {
    const caution = "The compiler is still optimizing. It may yet merge, move or remove collectives, so findings may come, go or change in cost.";
    return [h("p", "sv-findings-note sv-provisional", h("strong", {}, cards.length ? "Provisional. " : "Nothing so far. "), caution), ...cards];
  }
  const titles = [...new Set(withdrawn.map((finding) => finding.title))];
  const note = titles.length > 0 && h("p", "sv-findings-note", h("strong", {}, "Withdrawn after the compiler's later passes: "), titles.join("; "));
  if (cards.length) return [note, ...cards];
  const empty = traced
    ? notice("Nothing looks wrong", "No rule found waste in this program. Collectives lists the traffic that its layout needs.")
    : notice("No findings in what this input holds", "Most rules need the module before and after partitioning.");
  return [note, empty];
}

/** @param {import("../app.js").App} app @returns {import("../app.js").Tab} */
export function findingsTab(app) {
  const element = h("div", "sv-scroll sv-findings");
  const follow = () => {
    for (const each of element.querySelectorAll("article")) {
      each.classList.toggle("sv-selected", app.isLit(each.dataset.select ?? ""));
    }
    reveal(element.querySelector(".sv-selected h3"));
  };
  const draw = () => {
    const found = findingsOf(app);
    fill(element, found ? listing(app, found) : waiting("Compiling…"));
    follow();
  };
  draw();
  app.on("findings", draw);
  app.on("details", follow);
  return { element: h("div", "sv-column", app.diagnosisControls, element), shown: follow };
}
