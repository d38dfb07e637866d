// StableHLO versions by SDY versions. Each cell is a real attempt to serialize the program.

import { button, fill, h, load, waiting } from "../dom.js";
import { byteSize, sentence } from "../text.js";

/** What jaxlib's names for its compatibility windows mean. @type {Record<string, string>} */
const WINDOWS = {
  NONE: "the installed version",
  WEEK_4: "for readers up to 4 weeks older",
  WEEK_12: "for readers up to 12 weeks older, the default",
  MAX: "the oldest that jaxlib writes",
};

/** @param {string} dialect @param {string} version @param {string[]} windows */
function heading(dialect, version, windows) {
  return [`${dialect} ${version}`, windows.map((name) => h("small", {}, h("code", {}, name), ` ${WINDOWS[name] ?? ""}`))];
}

/** @param {import("../app.js").App} app @returns {import("../app.js").Tab} */
export function versionsTab(app) {
  const element = h("div", "sv-scroll");
  const detail = h("p", { class: "sv-version-detail", role: "status" }, "Choose a cell for the call that writes it.");

  /** @param {Api.Cell} cell @param {string} stablehlo @param {string} sdy @param {Api.VersionTable} table */
  const cellView = (cell, stablehlo, sdy, { variable, meaning }) => {
    const choose = () => {
      for (const other of element.querySelectorAll(".sv-version")) other.setAttribute("aria-pressed", String(other === control));
      const call = `sv.serialize(${variable}, stablehlo="${stablehlo}", sdy="${sdy}")`;
      fill(detail, h("code", {}, call), meaning && [", where ", ...sentence(app.axes, meaning)], h("br"), cell.blocker ? sentence(app.axes, cell.blocker) : `This writes ${byteSize(cell.size)}.`);
    };
    const label = cell.blocker ? ["✕ ", ...sentence(app.axes, cell.blocker)] : `✓ ${byteSize(cell.size)}`;
    const control = button(h("span", {}, label), choose, { class: `sv-version${cell.blocker ? " sv-blocked" : ""}`, "aria-pressed": "false" });
    return h("td", {}, control);
  };

  /** @param {Api.VersionTable} table */
  const render = (table) => {
    const { stablehlo, sdy, cells } = table.grid;
    const rows = Object.entries(stablehlo).map(([row, windows]) =>
      h("tr", {}, h("th", { scope: "row" }, heading("StableHLO", row, windows)), Object.keys(sdy).map((column) => cellView(cells[row][column], row, column, table))),
    );
    const top = h("tr", {}, h("td"), Object.entries(sdy).map(([column, windows]) => h("th", { scope: "col" }, heading("SDY", column, windows))));
    const about = h("p", "sv-version-detail", "A reader takes a program that was written for its own version or an older one. Each cell is a real attempt to write this one.");
    return h("div", "sv-padded", about, h("table", "sv-versions", h("thead", {}, top), h("tbody", {}, rows)), detail);
  };
  load(element, app.request("ifrt.versions"), render, waiting("Writing the program for each version…"));
  return { element, wide: true };
}
