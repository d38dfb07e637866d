// The state of one report on screen: the selection, and what every tab needs to follow it.

import { Emitter } from "./host.js";
import { detailsOf } from "./inspector/alike.js";

/**
 * Figures laid over the Graph and Source tabs.
 * @typedef {object} Overlay
 * @property {string} label
 * @property {Record<number, number>} byOp By an op's position in the report's program.
 * @property {(total: number) => string} format
 */

/**
 * @typedef {object} Tab
 * @property {HTMLElement} element
 * @property {() => unknown} [shown] Called whenever it comes to the front.
 * @property {boolean} [wide] It takes the inspector's place too.
 */

/**
 * What each of an app's events carries. Those from "tab" on are requests to other parts.
 * @typedef {object} Events
 * @property {void} details The selection changed.
 * @property {import("./progress.js").Findings} findings
 * @property {Api.FinalResults} results The compile is over.
 * @property {void} overlay
 * @property {string} tab
 * @property {[number: number, tab?: string]} report
 * @property {number} compare
 * @property {string | void} reveal
 * @property {string | undefined} around
 * @property {string} introduced
 * @property {number} add-variant
 */

/** @extends {Emitter<Events>} */
export class App extends Emitter {
  /** @type {string | null} */
  selection = null;
  /** @type {Api.SelectionDetails | null} */
  details = null;
  /** @type {unknown} Why there are no details of the selection. */
  detailsError = null;
  /** @type {Api.FinalResults | null} */
  results = null;
  /** @type {Overlay | null} */
  overlay = null;
  /** @type {HTMLElement | null} Made with the report's view, since a diagnosis may start before its tab is opened. */
  diagnosisControls = null;
  /** The name of the tab in front. */
  tab = "";

  /** @param {import("./host.js").Host} host @param {Api.Header} header */
  constructor(host, header) {
    super();
    this.host = host;
    this.header = header;
    /** @type {import("./text.js").Axes} */
    this.axes = header.axes;
    /** @type {Promise<Api.FinalResults>} */
    this.ready = new Promise((resolve) => this.on("results", resolve));
  }

  /** @type {Api.Request} Asks about this report. */
  request = (name, ...[params]) => this.host.request(name, /** @type {any} */ ({ ...params, report: this.header.report }));

  /** @param {string | null} [selection] */
  select(selection = null) {
    this.selection = selection;
    const [report, shared] = this.host.shared();
    if (report !== this.header.report || shared !== selection) this.host.share(this.header.report, selection);
    return this.describe();
  }

  /** Asks for the details of the selection. */
  async describe() {
    const { selection } = this;
    let [details, error] = [/** @type {Api.SelectionDetails | null} */ (null), /** @type {unknown} */ (null)];
    try {
      details = selection ? await detailsOf(this, selection) : null;
    } catch (caught) {
      error = caught;
    }
    if (this.selection !== selection) return;
    [this.details, this.detailsError] = [details, error];
    this.emit("details");
  }

  /** @param {string} selection Whether it is selected, or goes with what is. */
  isLit(selection) {
    const { focus = [], lines = [], collectives = [], findings = [] } = this.details ?? {};
    return selection === this.selection || [lines, collectives, findings, focus].some((all) => all.includes(selection));
  }

  /** Brings a tab to the front, and makes it if it is new. @param {string} name */
  showTab(name) {
    this.tab = name;
    this.emit("tab", name);
  }

  /** Shows another report of the session in this one's place. @param {number} number @param {string} [tab] */
  openReport(number, tab) {
    this.emit("report", [number, tab]);
  }

  /** @param {Overlay | null} overlay */
  setOverlay(overlay) {
    this.overlay = overlay;
    this.emit("overlay");
  }

  /** @param {number[]} ops */
  overlayTotal(ops) {
    return ops.reduce((total, op) => total + (this.overlay?.byOp[op] ?? 0), 0);
  }
}
