// Finding the causes by trying changes. It starts by itself where much of the step is lost.

import { button, failure, fill, h } from "./dom.js";
import { acceptDiagnosed } from "./progress.js";
import { taskBar } from "./task.js";

/** The strip above the findings. @param {import("./app.js").App} app */
export function diagnosisBar(app) {
  const [trouble, summary] = [h("div"), h("span", "sv-grow sv-muted")];
  const go = button("Find the causes", start, { title: "Tries other specs on the compiler, and names the one that is to blame" });
  const toolbar = h("div", { class: "sv-toolbar", hidden: true }, summary, go);
  const progress = taskBar(app, "diagnosis", "Stopping", (report) => report === app.header.report, trouble);
  let [drawn, asked] = ["", 0];

  async function refresh() {
    const mine = ++asked;
    const { can_start, is_due, progress: doing, result } = await app.request("diagnosis.state");
    if (is_due) return start();
    // Answers may arrive out of order.
    if (mine !== asked) return;
    toolbar.hidden = !can_start || Boolean(doing);
    progress.show(doing);
    fill(summary, result?.summary ?? "Advice is a guess until it has been tried.");
    fill(go, result ? "Try again" : "Find the causes");
    if (!result || drawn === (drawn = JSON.stringify(result))) return;
    acceptDiagnosed(app, result.findings);
  }

  async function start() {
    fill(trouble);
    toolbar.hidden = true;
    await app.request("diagnosis.start").catch((error) => fill(trouble, failure(error)));
    await shown();
  }

  /** @returns {Promise<unknown>} */
  const shown = () => refresh().catch((error) => fill(trouble, failure(error)));
  if (app.host.live) {
    app.host.on("diagnosis.changed", (report) => report === app.header.report && shown());
    app.ready.then(shown);
  }
  return { toolbar, running: h("div", {}, progress.element, trouble) };
}
