// StableHLO versions by SDY versions. Each cell is a real attempt to serialize the program.

import { button, fill, h, load, waiting } from "../dom.js";
import { sentence } from "../text.js";

/** @param {string} dialect @param {{version: string, windows: string[]}} target */
function heading(dialect, { version, windows }) {
  return [`${dialect} ${version}`, h("small", {}, windows.join(", "))];
}

/** @param {import("../app.js").App} app @returns {import("../app.js").Tab} */
export function versionsTab(app) {
  const element = h("div", "sv-scroll");
  const detail = h("p", { class: "sv-version-detail", role: "status" }, "Choose a cell for the call that writes it.");

  /** @param {any} cell @param {string} stablehlo @param {string} sdy */
  const cellView = (cell, stablehlo, sdy) => {
    const choose = () => {
      for (const other of element.querySelectorAll(".sv-version")) other.setAttribute("aria-pressed", String(other === control));
      const call = `sv.serialize(report, stablehlo="${stablehlo}", sdy="${sdy}")`;
      fill(detail, h("code", {}, call), h("br"), cell.blocker ? sentence(app.axes, cell.blocker) : `This writes ${cell.size}.`);
    };
    const label = cell.blocker ? ["✕ ", ...sentence(app.axes, cell.blocker)] : `✓ ${cell.size}`;
    const control = button(h("span", {}, label), choose, { class: `sv-version${cell.blocker ? " sv-blocked" : ""}`, "aria-pressed": "false" });
    return h("td", {}, control);
  };

  /** @param {{stablehlo: any[], sdy: any[]}} grid */
  const render = ({ stablehlo, sdy }) => {
    const rows = stablehlo.map((row) =>
      h("tr", {}, h("th", { scope: "row" }, heading("StableHLO", row)), sdy.map((column, index) => cellView(row.cells[index], row.version, column.version))),
    );
    const top = h("tr", {}, h("td"), sdy.map((column) => h("th", { scope: "col" }, heading("SDY", column))));
    return h("div", "sv-padded", h("table", "sv-versions", h("thead", {}, top), h("tbody", {}, rows)), detail);
  };
  load(element, app.request("ifrt.versions"), render, waiting("Writing the program for each version…"));
  return { element, wide: true };
}
