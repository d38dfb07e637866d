import { button, clickable, h, load, notice, reveal, waiting } from "../dom.js";
import { placeLinks } from "../inspector/sections.js";
import { sentence } from "../text.js";

/** @param {import("../app.js").App} app @param {any} finding */
function card(app, finding) {
  const showInGraph = async () => {
    await app.select(finding.select);
    app.showTab("Graph");
    app.emit("reveal");
  };
  const values = finding.values.map((/** @type {any} */ value) => button(value.name, () => app.select(value.select), { class: "sv-chip" }));
  return h(
    "article",
    { class: `sv-finding sv-${finding.severity}`, "data-select": finding.select, ...clickable(() => app.select(finding.select)) },
    h("h3", {}, h("span", "sv-severity", finding.severity), h("span", "sv-grow", finding.title), h("span", "sv-cost", finding.cost)),
    h("p", {}, sentence(app.axes, finding.message)),
    placeLinks(app, finding.places),
    h("p", "sv-advice", h("strong", {}, "Try "), sentence(app.axes, finding.advice)),
    h("footer", {}, values, finding.moreValues > 0 && `and ${finding.moreValues} more`, h("span", "sv-grow"), button("Show in graph", showInGraph)),
  );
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
  /** @param {any} results */
  const render = (results) => {
    if (results.findings.length) return results.findings.map((/** @type {any} */ finding) => card(app, finding));
    return results.traced
      ? notice("Nothing looks wrong", "No rule found waste in this program. Collectives lists the traffic that its layout needs.")
      : notice("No findings in what this input holds", "Most rules need the module before and after partitioning.");
  };
  load(element, app.ready, render, waiting("Compiling…")).then(follow);
  app.on("details", follow);
  return { element, shown: follow };
}
