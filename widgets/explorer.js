// The frame of the explorer: header, tabs and inspector.

import { App } from "./app.js";
import { changesBanner } from "./changes.js";
import { diagnosisBar } from "./diagnosis.js";
import { button, failure, fill, h, iconButton } from "./dom.js";
import { headerBar, warningsBar } from "./header.js";
import { inspector } from "./inspector/inspector.js";
import { jobStrip } from "./job.js";
import { diffView } from "./passes/diff.js";
import { awaitResults } from "./progress.js";
import { Room } from "./room.js";
import { savePage } from "./save.js";
import { tabsFor } from "./tabs/index.js";

/** @typedef {import("./app.js").Tab} Tab */

/** @param {Api.FindingCard[]} findings */
function firstProblem(findings) {
  return findings.find((finding) => finding.severity === "problem");
}

/** @param {App} app @param {Record<string, (app: App) => Tab>} makers @param {Room} room */
function tabbed(app, makers, room) {
  const names = Object.keys(makers);
  const panel = h("div", { class: "sv-panel", role: "tabpanel" });
  const body = h("div", "sv-body", panel, inspector(app));
  const buttons = names.map((name) => button(name, () => app.showTab(name), { class: "sv-tab", role: "tab" }));
  /** @type {Map<string, Tab>} */
  const made = new Map();
  app.on("tab", (name) => {
    const tab = made.get(name) ?? makers[name](app);
    if (!made.has(name)) panel.append(tab.element);
    made.set(name, tab);
    for (const other of made.values()) other.element.hidden = other !== tab;
    buttons.forEach((each, index) => {
      each.setAttribute("aria-selected", String(names[index] === name));
      each.tabIndex = names[index] === name ? 0 : -1;
    });
    panel.setAttribute("aria-label", name);
    body.classList.toggle("sv-wide", Boolean(tab.wide));
    tab.shown?.();
  });
  /** @param {string} name @param {number} count @param {string} [style] */
  const setCount = (name, count, style = "") => {
    const tab = buttons[names.indexOf(name)];
    if (tab) fill(tab, name, count > 0 && h("span", `sv-count ${style}`, count.toLocaleString("en")));
  };
  app.on("findings", ({ findings, provisional }) => setCount("Findings", findings.length, provisional ? "sv-provisional" : firstProblem(findings) && "sv-alert"));
  app.on("results", (results) => setCount("Collectives", results.collectives));
  /** @param {KeyboardEvent} event */
  const onkeydown = (event) => {
    const step = { ArrowRight: 1, ArrowLeft: names.length - 1 }[event.key];
    if (!step) return;
    const next = (names.indexOf(app.tab) + step) % names.length;
    app.showTab(names[next]);
    buttons[next].focus();
  };
  const tabs = h("nav", { class: "sv-tabs", role: "tablist", onkeydown }, buttons);
  const saving = h("div", "sv-saving");
  const save = () => savePage(() => app.request("page.html"), app.header.title, saving);
  const saveButton = app.host.live && iconButton("Save as a page", "M8 2v8M4.5 7L8 10.5L11.5 7M2.5 13.5h11", save);
  return [h("div", "sv-tab-row", tabs, h("span", "sv-tab-buttons", saveButton, room.buttons())), saving, body];
}

/** @param {App} app @param {Room} room @param {string} [tab] The one to open on, if the user has chosen it. */
function reportView(app, room, tab) {
  const diagnosis = diagnosisBar(app);
  app.diagnosisControls = diagnosis.toolbar;
  const element = h("div", "sv-explorer", headerBar(app), changesBanner(app), warningsBar(app), diagnosis.running, tabbed(app, tabsFor(app.header), room));
  let touched = Boolean(tab);
  for (const event of ["pointerdown", "keydown"]) element.addEventListener(event, () => (touched = true));
  app.on("add-variant", () => (touched = true));
  // While the compiler works there is the graph to look at. The view does not jump once it is in use.
  const firstPicture = setTimeout(() => touched || app.showTab("Graph"), app.header.ready ? 400 : 0);
  // What was selected for the user, and not by them.
  let offered = /** @type {string | null} */ (null);
  app.on("findings", ({ findings, replaced }) => {
    clearTimeout(firstPicture);
    const problem = firstProblem(findings);
    // Findings that have come to the front stay there, to say what was withdrawn.
    if (!touched || !app.tab) app.showTab(problem || offered ? "Findings" : app.header.has_profile ? "Time" : "Graph");
    const { selection } = app;
    if (!touched && (!selection || selection === offered)) app.select((offered = problem?.select ?? null));
    else if (selection && selection in replaced) app.select(replaced[selection]);
  });
  // The details gain the collectives and findings that go with the selection.
  app.on("results", () => app.selection && app.describe());
  awaitResults(app).catch((error) => element.children[0].after(failure(error)));
  return element;
}

/**
 * Each view of a widget shows a report of its own, and starts with the `first`. They share only what is selected.
 * @param {HTMLElement} root @param {import("./host.js").Host} host @param {Api.Header} first
 * @returns {(number: number) => Promise<App>} Shows another report.
 */
export function explorerView(root, host, first) {
  /** @type {Map<number, {app: App, element: HTMLElement}>} */
  const opened = new Map();
  const room = new Room(root, host.live);
  root.addEventListener("keydown", (event) => {
    if (event.key !== "Escape" || event.defaultPrevented) return;
    if (room.is("full")) room.toggle("full");
    else opened.get(current)?.app.select(null);
  });
  let current = 0;
  const job = first.has_job ? jobStrip(host, open) : null;
  if (job) root.append(job.element);

  /** @param {number} number @param {string} [tab] */
  async function open(number, tab) {
    const header = number !== first.report && !opened.has(number) ? await host.request("overview.header", { report: number }) : first;
    let view = opened.get(number);
    if (!view) {
      const app = new App(host, header);
      view = { app, element: reportView(app, room, tab) };
      app.on("report", (wanted) => open(...wanted));
      app.on("compare", async (parent) => {
        const before = await open(parent);
        before.showTab("Run");
        before.emit("add-variant", number);
      });
      opened.set(number, view);
      root.append(view.element);
    }
    current = number;
    job?.showing(number);
    for (const other of opened.values()) other.element.hidden = other !== view;
    if (tab) view.app.showTab(tab);
    if (host.shared()[0] === number) follow(host.shared());
    else host.share(number, view.app.selection);
    return view.app;
  }

  /** @param {[number, string | null]} shared */
  function follow([number, selection]) {
    const app = number === current && opened.get(number)?.app;
    if (app && selection !== app.selection) app.select(selection);
  }

  host.on("selection", follow);
  open(first.report);
  return open;
}

/** What `sv.diff` shows. @param {HTMLElement} root @param {import("./host.js").Host} host @param {Api.Header & {other: string}} header */
export function differenceView(root, host, header) {
  const app = new App(host, header);
  const room = new Room(root, true);
  const diff = diffView(app, room.buttons());
  root.addEventListener("keydown", (event) => event.key === "Escape" && room.is("full") && room.toggle("full"));
  const body = h("div", "sv-body", h("div", "sv-panel", diff.element), inspector(app));
  fill(root, h("div", "sv-explorer", body));
  diff.show(header.other, "program");
}
