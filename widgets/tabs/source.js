import { clickable, fill, h, load, notice, reveal } from "../dom.js";
import { typeText } from "../text.js";
import { shadingPicker } from "../time/shading.js";

/** @typedef {import("../app.js").App} App */

/** @param {App} app @param {Api.SourceLine} line @param {boolean} afterGap @param {number} largest */
function lineRow(app, line, afterGap, largest) {
  const total = app.overlayTotal(line.ops);
  const worst = line.findings.includes("problem") ? "problem" : line.findings[0];
  const notes = [
    line.types.map((runs) => typeText(app.axes, runs)),
    line.collectives > 0 && h("span", { class: "sv-traffic", title: "Collectives of this line" }, `⇄ ${line.collectives}`),
    worst && h("span", { class: `sv-flag sv-${worst}`, title: `A ${worst} names this line` }, worst === "problem" ? "!" : "i"),
    total > 0 && h("span", { class: "sv-heat", title: "With the functions that this line calls", style: `--share:${total / largest}` }, app.overlay?.format(total)),
  ];
  return h(
    "div",
    { class: `sv-line${afterGap ? " sv-after-gap" : ""}`, "data-select": line.select, ...(line.select && clickable(() => app.select(line.select))) },
    h("span", "sv-line-number", line.number),
    h("span", "sv-code", line.runs.map(([text, style]) => (style ? h("span", `sv-token-${style}`, text) : text))),
    h("span", "sv-line-notes", notes),
  );
}

/** @param {App} app @param {Api.SourceListing[]} files */
function listing(app, files) {
  if (!files.length) return notice("This program has no source locations", "JAX writes them with lowered.as_text(debug_info=True).");
  const largest = Math.max(...files.flatMap((file) => file.lines.map((line) => app.overlayTotal(line.ops))));
  return files.map((file) =>
    h(
      "section",
      "sv-file",
      h("h4", { title: file.file }, file.label, !file.found && h("span", "sv-muted", " · its text is not on this machine")),
      file.lines.map((line, at) => lineRow(app, line, at > 0 && file.lines[at - 1].number < line.number - 1, largest)),
    ),
  );
}

/** @param {App} app @returns {import("../app.js").Tab} */
export function sourceTab(app) {
  const element = h("div", "sv-scroll");
  const follow = () => {
    for (const line of element.querySelectorAll("[data-select]")) {
      line.classList.toggle("sv-selected", app.isLit(line.getAttribute("data-select") ?? ""));
    }
    const first = app.selection?.startsWith("line:") ? app.selection : app.details?.lines[0];
    reveal([...element.querySelectorAll(".sv-selected")].find((line) => line.getAttribute("data-select") === first));
  };
  const draw = () => load(element, app.request("source.files"), (files) => listing(app, files)).then(follow);
  app.on("details", follow);
  app.on("findings", ({ provisional }) => !provisional && app.results && draw());
  const label = h("span");
  const describe = () => fill(label, app.overlay && `${app.overlay.label}, with what each line calls`);
  describe();
  app.on("overlay", () => (describe(), draw()));
  draw();
  return { element: h("div", "sv-column", h("div", "sv-toolbar", h("span", "sv-grow sv-muted", label), shadingPicker(app)), element), shown: follow };
}
