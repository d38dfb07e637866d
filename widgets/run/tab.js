// The Run tab, and a `Comparison` on its own. Both draw what shardviz/views/run/view.py gives.

import { button, checkbox, failure, fill, h, load, notice } from "../dom.js";
import { comparison } from "./comparison.js";
import { showTimes } from "./parts.js";

/** @typedef {import("../app.js").App} App */

const BUDGETS = [[0, "results only"], [2, "time for 2 s"], [10, "time for 10 s"], [60, "time for 1 min"]];

/**
 * `app.emit("add-variant", number)` follows `app.showTab("Run")` when a what-if asks to be compared with
 * this report; `number` is that report's in the session.
 * @param {App} app
 * @returns {import("../app.js").Tab}
 */
export function runTab(app) {
  if (!app.host.live) {
    return { element: h("div", "sv-scroll", notice("Running needs a kernel", "Open the report in a notebook to run it and its what-ifs.")), wide: true };
  }
  const [options, status, results] = [h("div", "sv-actions sv-grow"), h("div"), h("div", "sv-scroll")];
  const chosen = new Set(["report:0", `report:${app.header.report}`]);
  /** @param {string} kind */
  const all = (kind) => [...chosen].filter((key) => key.startsWith(`${kind}:`)).map((key) => key.slice(kind.length + 1));
  const budget = h("select", { "aria-label": "How long to time" }, BUDGETS.map(([value, name]) => h("option", { value, selected: value === 2 }, name)));
  const go = button("Run", run, { class: "sv-button sv-primary" });
  const toolbar = h("div", "sv-toolbar", options, budget, go);
  const [bar, doing] = [h("progress", { max: 1, "aria-label": "Progress" }), h("span", "sv-grow")];
  const stop = button("Stop", () => app.request("run.stop"));
  const source = { host: app.host, request: app.request.bind(app), app };
  let drawnRun = -1;

  /** @param {string} key @param {string} name @param {string} [detail] */
  const option = (key, name, detail) => {
    const box = checkbox(name, chosen.has(key), (checked) => (checked ? chosen.add(key) : chosen.delete(key)));
    box.classList.add("sv-run-option");
    if (detail) box.append(h("span", { class: "sv-run-spec", title: detail }, detail));
    return box;
  };

  async function refresh() {
    const choices = await app.request("run.choices");
    toolbar.hidden = Boolean(choices.refusal);
    fill(
      options,
      choices.reference && option("reference:", "one device"),
      choices.reports.map((/** @type {any} */ report) => option(`report:${report.number}`, report.name, report.detail)),
      choices.backends.map((/** @type {string} */ name) => option(`backend:${name}`, `on ${name}`)),
    );
    if (choices.run === drawnRun) return;
    drawnRun = choices.run;
    if (choices.refusal) fill(results, notice("This report cannot be run here", choices.refusal));
    else if (!choices.run) fill(results, notice("Nothing has been run", "Run checks the results and times them, on your arrays if they still exist.", "To add a variant, select an input and change its layout under What if."));
    else await Promise.all([load(results, app.request("run.overview"), (overview) => comparison(source, overview)), showTimes(app)]);
  }

  async function run() {
    if (go.disabled) return;
    go.disabled = true;
    bar.value = 0;
    fill(doing, "Starting");
    fill(status, h("div", { class: "sv-toolbar sv-run-progress", role: "status" }, bar, doing, stop));
    try {
      const reports = all("report").map(Number).sort((a, b) => a - b);
      await app.request("run.start", { reports, reference: chosen.has("reference:"), backends: all("backend"), budget: Number(budget.value) });
      await refresh();
      fill(status);
    } catch (error) {
      fill(status, failure(error));
    }
    go.disabled = false;
  }

  const shown = () => refresh().catch((error) => fill(results, failure(error)));
  app.host.on("run.progress", ([text, done]) => ((bar.value = done), fill(doing, text)));
  app.host.on("run.finished", () => go.disabled || shown());
  app.on("add-variant", (number) => {
    chosen.add(`report:${number}`);
    shown();
    run();
  });
  return { element: h("div", "sv-column", toolbar, status, results), shown, wide: true };
}

/**
 * What `Host("comparison", data)` shows.
 * @param {HTMLElement} root @param {import("../host.js").Host} host @param {any} overview
 */
export function comparisonView(root, host, overview) {
  fill(root, h("div", "sv-run-frame", comparison({ host, request: (name, params) => host.request(name, params) }, overview)));
}
