import { button, failure, fill, h, load, notice, waiting } from "../dom.js";
import { diffView } from "../passes/diff.js";
import { pipelineEditor } from "../passes/editor.js";
import { stepper } from "../passes/stepper.js";

/** @param {import("../app.js").App} app @returns {import("../app.js").Tab} */
export function passesTab(app) {
  const element = h("div", "sv-column");
  const diff = diffView(app);
  const recorded = app.request("passes.timeline");
  /** @type {HTMLElement | undefined} */
  let editor;
  /** @type {ReturnType<typeof stepper> | undefined} */
  let own;

  const backButton = () => button("The compiler's passes", showRecorded);
  const editButton = () => button("Edit pipeline", edit, { disabled: !app.host.live, title: app.host.live ? null : "This needs a kernel" });

  function edit() {
    editor ??= pipelineEditor(app, (timeline, name, index) => {
      if (!timeline.steps.length) return;
      const steps = stepper(app, timeline, diff, h("span", "sv-actions", h("span", "sv-tag", name), editButton(), backButton()));
      fill(element, steps.element);
      steps.go(index);
    });
    fill(element, editor, h("div", "sv-toolbar sv-bare", backButton()));
  }

  function showRecorded() {
    /** @param {any} timeline */
    const render = (timeline) => {
      if (!timeline.steps.length) return notice("This input has no passes", ...timeline.warnings, app.header.format !== "hlo" && editButton());
      own = stepper(app, timeline, diff, editButton());
      return own.element;
    };
    return load(element, recorded, render, waiting("Compiling again, with a dump of every pass…"));
  }

  app.on("introduced", async (selection) => {
    await (own && element.contains(own.element) ? recorded : showRecorded());
    const searching = waiting("Looking for the pass that introduced it…");
    element.prepend(searching);
    try {
      const index = await app.request("passes.introduced", { selection });
      if (index === null) own?.go(0, "The selection was in the program before any pass ran.");
      else own?.go(index, "This pass introduced the selection.");
      searching.remove();
    } catch (error) {
      searching.replaceWith(failure(error));
    }
  });
  showRecorded();
  return { element, shown: diff.refresh };
}
