// Long work in the kernel, such as a run or a search. shardviz/_views/task.py is the other end.

import { button, failure, fill, h } from "./dom.js";

/**
 * A progress bar with a Stop button, which is hidden while nothing runs.
 * @param {import("./app.js").App} app
 * @param {"run" | "search" | "diagnosis"} panel
 * @param {string} stopping What it says once Stop has been pressed.
 * @param {(report: number) => boolean} isMine Whether an event about that report is for this bar.
 * @param {HTMLElement} trouble Shows a failure.
 */
export function taskBar(app, panel, stopping, isMine, trouble) {
  const [bar, doing] = [h("progress", { max: 1, "aria-label": "Progress" }), h("span", "sv-grow")];
  const stop = button("Stop", () => {
    stop.disabled = true;
    fill(doing, stopping);
    app.request(`${panel}.stop`).catch((error) => fill(trouble, failure(error)));
  });
  const element = h("div", { class: "sv-toolbar", hidden: true }, bar, doing, stop);

  /** @param {[string, number] | null} progress */
  function show(progress) {
    element.hidden = !progress;
    if (!progress) return void (stop.disabled = false);
    bar.value = progress[1];
    if (!stop.disabled) fill(doing, progress[0]);
  }

  app.host.on(`${panel}.progress`, ([report, text, done]) => isMine(report) && !element.hidden && show([text, done]));
  return { element, show };
}
