// A finding's fix: looked for on request, and then shown with what it saves.
import { button, h, load, waiting } from "./dom.js";
import { changeParts } from "./patch.js";

/** @param {import("./app.js").App} app @param {string} selection @param {Api.ConfirmedFix | null} fix */
function found(app, selection, fix) {
  if (!fix) return h("p", "sv-muted", "The compiler confirmed no change of a spec, a constraint or a donation as a cure.");
  const apply = button("Apply", () => app.openReport(fix.report), { class: "sv-button sv-primary", title: "Open the report with this change. Your code stays as it is." });
  const { buttons, body } = changeParts(fix.change, () => app.request("findings.write", { selection }));
  return [h("div", "sv-fix-head", h("span", "sv-grow", h("strong", {}, `This ${fix.effect}.`), " ", h("span", "sv-muted", fix.basis)), buttons, apply), body];
}

/** The button that asks for the fix, and the place where it appears. @param {import("./app.js").App} app @param {Api.FindingCard} finding */
export function fixControls(app, finding) {
  const place = h("div", "sv-fix");
  const ask = async () => {
    start.disabled = true;
    const request = app.request("findings.fix", { selection: finding.select });
    await load(place, request, (fix) => found(app, finding.select, fix), waiting("Trying changes on the compiler…"));
    start.disabled = false;
    // After a failure it stays, for another try.
    start.hidden = place.querySelector("[role=alert]") === null;
  };
  const start = button("Find a fix", ask);
  if (finding.has_fix) ask();
  return { start, place };
}
