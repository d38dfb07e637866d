// One graph on screen: which part of the program it shows, and what in it is lit.

import { button, failure, fill, h, notice, svg, waiting } from "../dom.js";
import { Emitter, NotSaved } from "../host.js";
import { edgeLine, nodeCard, regionBox, stubLabel } from "./shapes.js";
import { Viewport } from "./viewport.js";

/** @typedef {{root?: string, open?: string[], plumbing?: string, around?: string}} State */

/** Emits "drawn" with each new view. */
export class GraphView extends Emitter {
  /** @type {State} */
  state = {};
  /** @type {any} */
  view = null;
  /** @type {{node: any, element: HTMLElement}[]} */
  cards = [];
  /** @type {{edge: any, element: Element}[]} */
  lines = [];
  /** @type {Record<string, string>} Which version to draw, if not the report's own program. */
  version = {};
  #requests = 0;

  /** @param {import("../app.js").App} app */
  constructor(app) {
    super();
    this.app = app;
    this.viewport = new Viewport();
    this.crumbs = h("nav", { class: "sv-crumbs", "aria-label": "Place in the graph" });
    this.status = h("div", "sv-graph-status");
    this.element = h("div", "sv-graph", this.viewport.element, this.crumbs, this.status);
    app.on("details", () => this.follow());
    app.on("overlay", () => this.#showOverlay());
  }

  /**
   * @param {State} state
   * @param {boolean | string} [stay] Keep the zoom, and this node in its place.
   * @param {State} [otherwise] For a saved page, which does not have every way to fold.
   * @returns {Promise<void>}
   */
  async go(state, stay = false, otherwise) {
    const number = ++this.#requests;
    const cancel = button("Cancel", () => this.app.request("graph.cancel"));
    const slow = setTimeout(() => number === this.#requests && fill(this.status, waiting("Laying out…", cancel)), 300);
    const plumbing = state.plumbing ?? (this.app.host.live ? this.state.plumbing : undefined);
    const wanted = { ...state, plumbing, root: ["0", "around"].includes(state.root ?? "") ? undefined : state.root };
    try {
      const view = await this.app.request("graph.view", { ...this.version, ...wanted });
      if (number !== this.#requests) return;
      const from = typeof stay === "string" ? this.#frameOf(stay) : undefined;
      const samePlace = stay && view.root === this.view?.root;
      [this.state, this.view] = [{ ...wanted, root: view.root, open: state.open && view.open }, view];
      this.#draw();
      const [to, { x, y, scale }] = [typeof stay === "string" && this.#frameOf(stay), this.viewport];
      if (!samePlace || stay === true) this.viewport.open(this.#topmost());
      else if (from && to) this.viewport.move(x + (from[0] + from[2] / 2 - to[0] - to[2] / 2) * scale, y + (from[1] - to[1]) * scale);
      this.follow(!stay);
    } catch (error) {
      if (error instanceof NotSaved && otherwise) return await this.go(otherwise);
      if (number === this.#requests) fill(this.status, failure(error));
    } finally {
      clearTimeout(slow);
    }
  }

  /** Opens or closes a group where it is. @param {string} id */
  toggle(id) {
    const isOpen = this.view.open.includes(id);
    const others = this.view.open.filter((/** @type {string} */ other) => other !== id);
    const open = isOpen ? others : [...others, id];
    const instead = { root: isOpen ? this.view.crumbs.at(-2)?.id : id };
    return this.go({ ...this.state, open: this.app.host.live ? open : open.sort() }, id, instead);
  }

  /** Goes to a node, here or in another part of the graph. @param {string} id */
  async jump(id) {
    if (!this.#frameOf(id)) await this.go({ root: id.slice(0, id.lastIndexOf(".")) });
    const card = this.cards.find(({ node }) => node.id === id);
    this.viewport.bring(this.#frameOf(id) ?? [0, 0, 0, 0]);
    card?.element.focus({ preventScroll: true });
    if (card?.node.select) this.app.select(card.node.select);
  }

  /** Goes into the group that holds the selection, unless that is in sight already. */
  async reveal() {
    const home = this.app.details?.home;
    if (home && home !== this.view?.root && !this.view?.open.includes(home)) await this.go({ root: home });
    else this.follow();
  }

  /** @param {string[]} selections The cards that stand for any of them. */
  holding(selections) {
    const [ops, values] = ["op:", "value:"].map((kind) => new Set(selections.filter((s) => s.startsWith(kind)).map((s) => parseInt(s.slice(kind.length)))));
    return this.cards.filter(({ node }) => node.ops.some((/** @type {number} */ op) => ops.has(op)) || node.values?.some((/** @type {number} */ v) => values.has(v)));
  }

  follow(pan = true) {
    const { details, selection } = this.app;
    const version = this.version[this.version.side];
    const own = (/** @type {string[]} */ selections) => selections.filter((s) => s.split("@")[1] === version);
    const also = details?.sections.find((section) => section.kind === "lit")?.also ?? [];
    const focus = this.holding(own(version && selection ? [selection] : (details?.focus ?? [])));
    const related = this.holding(own(version ? also : (details?.related ?? [])));
    if (version && !focus.length) focus.push(...this.cards.filter(({ node }) => details?.lineages.includes(node.lineage)));
    const lit = new Set([...focus, ...related].map(({ node }) => node.id));
    for (const card of this.cards) {
      card.element.classList.toggle("sv-selected", focus.includes(card));
      card.element.classList.toggle("sv-related", related.includes(card));
    }
    const touches = (/** @type {string} */ id) => focus.some(({ node }) => node.id === id);
    for (const { edge, element } of this.lines) {
      element.classList.toggle("sv-lit", touches(edge.from) || touches(edge.to) || (lit.has(edge.from) && lit.has(edge.to)));
    }
    this.viewport.layer.classList.toggle("sv-has-selection", focus.length > 0);
    const nearest = this.holding(own(details?.focus.slice(0, 1) ?? []))[0] ?? focus[0];
    if (pan && nearest) this.viewport.bring(nearest.node.frame);
  }

  /** @param {string} id @returns {number[] | undefined} */
  #frameOf(id) {
    return this.cards.find(({ node }) => node.id === id)?.node.frame;
  }

  #topmost() {
    const [x = 0, , width = 0] = this.view.nodes.map((/** @type {any} */ node) => node.frame).sort((/** @type {number[]} */ a, /** @type {number[]} */ b) => a[1] - b[1])[0] ?? [];
    return x + width / 2;
  }

  #draw() {
    const { view } = this;
    const hadFocus = this.viewport.element.matches(":focus-within");
    const boxes = view.boxes.map((/** @type {any} */ box) => ({ node: { ops: [], ...box }, element: regionBox(this, box) }));
    const nodes = view.nodes.map((/** @type {any} */ node) => ({ node, element: nodeCard(this, node) }));
    this.cards = [...nodes, ...boxes];
    this.lines = view.edges.map((/** @type {any} */ edge) => ({ edge, element: edgeLine(this.app.axes, edge) }));
    const elements = (/** @type {{element: Element}[]} */ drawn) => drawn.map(({ element }) => element);
    const lines = svg("svg", { class: "sv-edges", width: view.width, height: view.height }, elements(this.lines));
    fill(this.viewport.layer, elements(boxes), lines, elements(nodes), view.stubs.map((/** @type {any} */ stub) => stubLabel(this, stub)));
    this.viewport.size = { width: view.width || 1, height: view.height || 1 };
    const crumbs = view.crumbs.map((/** @type {any} */ crumb) => button(crumb.label, () => crumb.id === "around" || this.go({ root: crumb.id }), { class: "sv-plain" }));
    fill(this.crumbs, crumbs.length > 1 && crumbs);
    fill(this.status, !nodes.length && notice("This program has no ops"));
    if (hadFocus) this.viewport.element.focus({ preventScroll: true });
    this.#showOverlay();
    this.emit("drawn", view);
  }

  #showOverlay() {
    const totals = this.cards.map(({ node }) => (this.version.side || !node.lines ? 0 : this.app.overlayTotal(node.ops)));
    const largest = Math.max(...totals);
    this.cards.forEach(({ element }, index) => {
      element.querySelector(".sv-heat")?.remove();
      if (totals[index]) element.append(h("span", { class: "sv-heat", style: `--share:${totals[index] / largest}` }, this.app.overlay?.format(totals[index])));
    });
  }
}
