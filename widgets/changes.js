// The banner of a what-if.

import { copyButton } from "./copy.js";
import { button, fill, h } from "./dom.js";
import { code, sentence } from "./text.js";

/** @typedef {import("./app.js").App} App */

const MOST_NAMED = 4;
const TONES = { good: "sv-better", bad: "sv-worse", warn: "sv-unsure", plain: "sv-muted" };

/** Copies the one spec that was tried, or else the dict that `what_if` takes. @param {Api.Premise[]} premises */
function copySpecs(premises) {
  const resharded = premises.filter((premise) => premise.spec);
  const entries = resharded.flatMap(({ names = [], spec }) => names.map((name) => `${JSON.stringify(name)}: ${spec}`));
  const [label, text] = resharded.length === 1 ? ["Copy spec", resharded[0].spec] : ["Copy specs", `{${entries.join(", ")}}`];
  return resharded.length > 0 && copyButton(label, () => text ?? "");
}

/** @param {App} app @param {Api.WhatIfOutcome} changes */
function changeLists(app, changes) {
  /** @param {string} title @param {import("./dom.js").Child[]} items */
  const list = (title, items) => items.length > 0 && h("div", {}, h("h4", {}, title), items.map((item) => h("p", {}, item)));
  /** @template T @param {[string, T, T][]} rows @param {(text: T) => import("./dom.js").Leaf} shown */
  const arrows = (rows, shown) => rows.map(([name, before, after]) => [`${name}: `, shown(before), " → ", shown(after)]);
  return h(
    "div",
    "sv-change-lists sv-scroll",
    changes.premises.length > MOST_NAMED && list("Changes", changes.premises.map((premise) => sentence(app.axes, premise.text))),
    list("Findings", [...changes.fixed.map((t) => `Gone: ${t}`), ...changes.introduced.map((t) => `New: ${t}`)]),
    list("Collectives", arrows(changes.collectives, String)),
    list(`Shardings (${changes.resharded})`, arrows(changes.shardings, (text) => code(app.axes, text))),
  );
}

/** For a what-if: what it changed, and the way back. @param {App} app */
export function changesBanner(app) {
  const element = h("div", "sv-changes");
  app.on("results", ({ changes }) => {
    if (!changes) return;
    const texts = changes.premises.map((premise) => premise.text);
    const named = texts.length > MOST_NAMED ? [...texts.slice(0, MOST_NAMED - 1), `${texts.length - MOST_NAMED + 1} more changes`] : texts;
    const question = `What if ${new Intl.ListFormat("en").format(named) || "nothing changed"}`;
    const sizes = changes.sizes.map(({ text, tone }) => h("span", TONES[tone], text));
    const findings = [`${changes.fixed.length} gone`, `${changes.introduced.length} new`].join(", ");
    fill(
      element,
      h(
        "div",
        "sv-toolbar",
        button("← Back", () => app.openReport(changes.parent), { disabled: !app.host.live }),
        h("span", "sv-grow", sentence(app.axes, question)),
        changes.has_only_specs ? copySpecs(changes.premises) : app.host.live && copyButton("Copy as code", () => app.request("overview.code")),
        app.host.live && button("Run both", () => app.emit("compare", changes.parent)),
      ),
      h("details", {}, h("summary", {}, changes.chained && "Since the last step: ", sizes, h("span", {}, `Findings: ${findings}`)), changeLists(app, changes)),
    );
  });
  return element;
}
