// The strip above the explorer of a dry run: a picker of its programs, the job's memory over them, and its findings.

import { button, failure, fill, h, percent } from "./dom.js";
import { sentence } from "./text.js";

/** @param {Api.JobPeriod} period @param {Api.JobOverview} job @param {(report: number) => void} pick */
function periodRow({ label, report, calls, seconds, peak, other, shares, is_too_large, problems }, job, pick) {
  const bars = shares.map((share, own) => h("i", { class: own ? "sv-job-own" : "sv-job-other", style: `width:${percent(share)}` }));
  const limit = job.capacity && h("b", { style: `left:${percent(job.capacity[0])}` });
  const name = report === null ? h("span", "sv-muted", label) : button(label, () => pick(report), { class: "sv-job-program", "data-report": report });
  return h(
    "tr",
    {},
    h("td", { title: label }, name, problems > 0 && h("span", { class: "sv-count sv-alert", title: "Problems in this program" }, String(problems))),
    h("td", "sv-muted", report === null ? "" : `${calls} × ${seconds}`),
    h("td", { class: "sv-job-bar", title: `Other arrays: ${other}` }, h("div", {}, bars, limit)),
    h("td", is_too_large ? "sv-worse" : "", peak, is_too_large && ", too much"),
  );
}

/** @param {Api.JobFinding} finding */
function findingRow({ severity, title, message, advice, places }) {
  const heading = h("strong", severity === "problem" ? "sv-worse" : "", `${severity === "problem" ? "Problem" : "Note"}: ${title}`);
  return h("div", "sv-job-finding", heading, h("span", "sv-muted", ` ${places.join(", ")}`), h("p", {}, sentence({}, `${message} ${advice}`)));
}

/**
 * @param {import("./host.js").Host} host
 * @param {(report: number) => Promise<unknown>} open Shows a program's report below the strip.
 * @returns {{element: HTMLElement, showing: (report: number) => void}}
 */
export function jobStrip(host, open) {
  const trouble = h("div");
  /** @type {HTMLSelectElement} */
  const picker = h("select", { "aria-label": "Program", hidden: true, onchange: () => pick(Number(picker.value)) });
  const headline = h("span", "sv-job-headline", h("span", "sv-spinner"), " The job's programs are compiling.");
  /** @type {HTMLDetailsElement} */
  const details = h("details", {}, h("summary", {}, headline));
  const element = h("div", "sv-job", h("div", "sv-job-top", details, picker), trouble);
  let current = 0;

  /** @param {number} report */
  function showing(report) {
    picker.value = String((current = report));
    for (const each of element.querySelectorAll("[data-report]")) each.setAttribute("aria-current", String(each.getAttribute("data-report") === picker.value));
  }

  /** @param {number} report */
  function pick(report) {
    fill(trouble);
    open(report).catch((error) => (fill(trouble, failure(error)), showing(current)));
  }

  /** @param {Api.JobOverview | null} job */
  function show(job) {
    if (!job) return;
    const problems = job.findings.filter((finding) => finding.severity === "problem").length;
    const count = job.findings.length > 0 && h("span", { class: problems ? "sv-count sv-alert" : "sv-count", title: "Findings about the whole job" }, String(job.findings.length));
    fill(headline, sentence({}, job.summary), job.has_failed && h("strong", "sv-worse", " The script ended early."), count);
    fill(picker, job.periods.map(({ report, label }) => report !== null && h("option", { value: report }, label)));
    const legend = [h("i", "sv-job-other"), "other arrays", h("i", "sv-job-own"), "the program", job.capacity && ` │ ${job.capacity[1]} usable`];
    const table = h("table", {}, job.periods.map((period) => periodRow(period, job, pick)), h("tr", {}, h("td"), h("td"), h("td", { class: "sv-job-legend sv-muted", colspan: 2 }, legend)));
    const notes = [job.main, ...job.warnings].map((text) => h("p", "sv-muted", sentence({}, text)));
    details.append(h("div", "sv-job-body sv-scroll", table, job.findings.map(findingRow), notes));
    [picker.hidden, details.open] = [false, problems > 0 || job.has_failed];
    showing(current);
  }

  host.request("job.overview", {}).then(show, (error) => fill(headline, failure(error)));
  return { element, showing };
}
