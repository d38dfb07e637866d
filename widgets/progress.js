// While the compiler works: which stage it is at, and the findings as far as they are known.

import { fill, h } from "./dom.js";

/** @typedef {import("./app.js").App} App */
/** @typedef {Api.FindingList & {withdrawn: Api.FindingCard[]}} Findings */

// What is done on the way to each of shardviz/_compile/stage.py's stages.
const STAGES = ["Propagating", "Partitioning", "Optimizing", "Generating code"];

/** @type {WeakMap<App, Findings>} */
const latest = new WeakMap();

/** The report's findings so far, which may be `provisional`. @param {App} app */
export function findingsOf(app) {
  return latest.get(app);
}

/** Puts the findings of a diagnosis in place of the rules' own. @param {App} app @param {Api.FindingCard[]} findings */
export function acceptDiagnosed(app, findings) {
  /** @type {Findings} */
  const found = { findings, provisional: false, traced: findingsOf(app)?.traced ?? false, replaced: {}, withdrawn: [] };
  latest.set(app, found);
  app.emit("findings", found);
}

/** An element that follows the compile, and is empty once the results are there. @param {App} app */
export function progressBar(app) {
  const element = h("span", { class: "sv-progress", role: "status" });
  /** @param {number} done */
  const show = (done) => {
    const marks = STAGES.map((name, index) => h("i", { title: name, class: index < done ? "sv-done" : index === done && "sv-doing" }));
    fill(element, !app.results && [STAGES[done] ?? "Analysing", h("span", {}, marks)]);
  };
  async function follow() {
    for (let done = 1; ; done = await app.request("findings.progress", { known: done })) {
      show(done);
      if (done >= STAGES.length) return;
    }
  }
  app.on("results", () => fill(element));
  // A failure here is also that of the results, which show it.
  if (!app.header.ready) follow().catch(() => fill(element));
  return element;
}

/**
 * Asks for the results, and before them for the provisional and the final findings if the compile is not over.
 * It emits "findings" for each, and then "results".
 * @param {App} app
 */
export async function awaitResults(app) {
  /** @param {Api.FindingList | null} found */
  const accept = (found) => {
    const earlier = findingsOf(app);
    if (!found || (earlier && !earlier.provisional)) return;
    const withdrawn = earlier?.findings.filter((early) => found.replaced[early.select] === null) ?? [];
    latest.set(app, { ...found, withdrawn });
    app.emit("findings", findingsOf(app));
  };
  if (!app.header.ready) {
    // One after the other, since they would only slow each other down. The results repeat any failure.
    for (const request of /** @type {const} */ (["findings.provisional", "findings.final"])) await app.request(request).then(accept, () => {});
  }
  app.results = await app.request("overview.results");
  app.emit("results", app.results);
  accept(app.results);
}
