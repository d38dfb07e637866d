// One graph on screen: which part of the program it shows, and what in it is lit.

import { button, failure, fill, focusIn, h, notice, waiting } from "../dom.js";
import { Emitter, NotSaved } from "../host.js";
import { Column } from "./column.js";
import { findingFlag, nodeCard, regionBox, trafficLines } from "./shapes.js";
import { Viewport } from "./viewport.js";

/** @typedef {Api.Params<"graph.view">} State */
/** @typedef {{node: Api.GraphCard, element: HTMLElement}} Card A card, or a box, whose node has no `lines`. */

// The longest pause within a double click that systems allow by default, in milliseconds.
const DOUBLE_CLICK = 500;

/** Emits "drawn" with each new view. @extends {Emitter<{drawn: Api.GraphState}>} */
export class GraphView extends Emitter {
  /** @type {State} */
  state = {};
  /** @type {Api.GraphState | null} */
  view = null;
  /** @type {Card[]} */
  cards = [];
  /** @type {{edge: Api.GraphEdge, element: Element}[]} */
  lines = [];
  /** @type {Record<string, string>} Which version to draw, if not the report's own program. */
  version = {};
  /** @type {Record<string, string>} From a selection to the op that stands for it in that version. */
  counterparts = {};
  #requests = 0;
  /** @type {Map<string, string>} The boxes that each root opens with. */
  #openings = new Map();
  #column = new Column();
  #canvas = new Viewport();
  /** @type {Column | Viewport} */
  viewport = this.#column;
  /** @type {string | null} What was last selected by a click in this graph, and so is in sight already. */
  #clicked = null;
  /** @type {{id: string, event: MouseEvent} | null} */
  #firstClick = null;

  /** @param {import("../app.js").App} app */
  constructor(app) {
    super();
    this.app = app;
    this.crumbs = h("nav", { class: "sv-crumbs", "aria-label": "Place in the graph" });
    this.heading = h("div", "sv-graph-heading");
    this.status = h("div", "sv-graph-status");
    this.element = h("div", "sv-graph", this.heading, this.viewport.element, this.status);
    this.element.addEventListener("click", (event) => this.#noteClick(event), { capture: true });
    app.on("details", () => this.follow(app.selection !== this.#clicked));
    app.on("overlay", () => this.#showOverlay());
  }

  /**
   * @param {State} state
   * @param {boolean | string} [stay] Keep the zoom, and this card or else the first in sight, in its place.
   * @param {State} [otherwise] For a saved page, which does not have every way to fold.
   * @returns {Promise<void>}
   */
  async go(state, stay = false, otherwise) {
    const number = ++this.#requests;
    const cancel = button("Cancel", () => this.app.request("graph.cancel"));
    const slow = setTimeout(() => number === this.#requests && fill(this.status, waiting("Laying out…", cancel)), 300);
    const plumbing = "plumbing" in state || !this.app.host.live ? state.plumbing : this.state.plumbing;
    const wanted = { ...state, plumbing, root: ["0", "around"].includes(state.root ?? "") ? undefined : state.root };
    try {
      const view = await this.app.request("graph.view", { ...this.version, ...wanted });
      if (number !== this.#requests) return;
      const anchor = view.root === this.view?.root && (stay === true ? this.#firstInSight() : stay);
      const was = this.#elementOf(anchor)?.getBoundingClientRect();
      [this.state, this.view] = [{ ...wanted, root: view.root, open: state.open && view.open }, view];
      if (!wanted.open && !plumbing) this.#openings.set(view.root, String(view.open));
      this.#draw(view);
      const now = this.#elementOf(anchor);
      if (was?.width && now) this.viewport.keep(now, was);
      else this.viewport.open();
      this.follow(!was?.width);
    } catch (error) {
      if (error instanceof NotSaved && otherwise) return await this.go(otherwise, stay);
      if (number === this.#requests) fill(this.status, failure(error));
    } finally {
      clearTimeout(slow);
    }
  }

  /** Selects what was clicked, without moving the graph under the pointer. @param {string} selection */
  select(selection) {
    this.#clicked = selection;
    return this.app.select(selection);
  }

  /** Opens or closes a group where it is. @param {string} id */
  toggle(id) {
    if (!this.view) return;
    const { root } = this.view;
    const isOpen = this.view.open.includes(id);
    const others = this.view.open.filter((other) => !`${other}.`.startsWith(`${id}.`));
    const open = isOpen ? others : [...others, id];
    if (this.app.host.live) return this.go({ ...this.state, open }, id);
    // A saved page has the folds of the view that it opens with, and that view under no name.
    const isOpening = String(open.sort()) === this.#openings.get(root);
    return this.go({ root, open: isOpening ? undefined : open }, id, isOpen ? { root, open: [] } : { root: id });
  }

  /** Shows or hides constants. @param {boolean} shown */
  showPlumbing(shown) {
    const { root, around, open } = this.state;
    const plumbing = shown ? "shown" : "hidden";
    if (this.app.host.live) return this.go({ root, around, open, plumbing }, true);
    // A saved page has the setting that it opens with under no name.
    const other = this.state.plumbing ? undefined : plumbing;
    return this.go({ root, open, plumbing: other }, true, { root, plumbing: other });
  }

  /** Goes to a node, here or in another part of the graph. @param {string} id */
  async jump(id) {
    if (!this.#elementOf(id)) await this.go({ root: id.slice(0, id.lastIndexOf(".")) });
    const card = this.cards.find(({ node }) => node.id === id);
    if (!card) return;
    this.viewport.bring(card.element);
    card.element.focus({ preventScroll: true });
    if (card.node.select) this.select(card.node.select);
  }

  /** Goes into the group that holds the selection, unless that is open already. */
  async reveal() {
    const { home, focus = [] } = this.app.details ?? {};
    if (home && home !== this.view?.root && !this.view?.open.includes(home)) await this.go({ root: home });
    if (home && this.view?.plumbing === "hidden" && !this.holding(focus.slice(0, 1)).length) await this.showPlumbing(true);
    this.follow(true, true);
  }

  /** @param {string[]} selections The cards that stand for any of them. */
  holding(selections) {
    const [ops, values] = ["op:", "value:"].map((kind) => new Set(selections.filter((s) => s.startsWith(kind)).map((s) => parseInt(s.slice(kind.length)))));
    return this.cards.filter(({ node }) => node.ops.some((op) => ops.has(op)) || node.values.some((v) => values.has(v)));
  }

  /**
   * Marks the selection, and brings it into sight.
   * @param {boolean} pan
   * @param {boolean} isAsked The explorer selects a finding by itself, and a column must still open at its top.
   */
  follow(pan = true, isAsked = false) {
    const { details, selection } = this.app;
    const version = this.version[this.version.side];
    const own = (/** @type {string[]} */ selections) => selections.filter((s) => s.split("@")[1] === version);
    const focus = this.holding(own(version && selection ? [this.counterparts[selection] ?? selection] : (details?.focus ?? [])));
    const roles = (details?.roles ?? []).filter(([part]) => own([part]).length);
    // An edge's own parts say more than the path that its sharding took.
    const parts = this.#showRoles(roles);
    const related = roles.length ? parts : this.holding(own(details?.related ?? []));
    if (version && !focus.length) focus.push(...this.cards.filter(({ node }) => details?.lineages.includes(node.lineage ?? "")));
    const lit = new Set([...focus, ...related].map(({ node }) => node.id));
    for (const card of this.cards) {
      card.element.classList.toggle("sv-selected", focus.includes(card));
      card.element.classList.toggle("sv-related", related.includes(card));
    }
    const touches = (/** @type {string} */ id) => focus.some(({ node }) => node.id === id);
    for (const { edge, element } of this.lines) {
      element.classList.toggle("sv-lit", touches(edge.source) || touches(edge.target) || (lit.has(edge.source) && lit.has(edge.target)));
    }
    this.viewport.layer.classList.toggle("sv-has-selection", focus.length > 0);
    const nearest = this.holding(own(details?.focus.slice(0, 1) ?? []))[0] ?? focus[0];
    const waits = !isAsked && this.view?.column && /^(finding|provisional):/.test(selection ?? "");
    if (pan && nearest && !waits) this.viewport.bring(nearest.element);
  }

  /** Tags the sources, targets and owner of a data-flow edge, and returns their cards. @param {string[][]} roles */
  #showRoles(roles) {
    /** @type {Map<Card, Map<string, string>>} */
    const tags = new Map();
    for (const [selection, role, place] of roles) {
      // An open loop that makes or reads the value has a card for it.
      for (const card of this.holding([selection]).filter(({ node }) => node.lines || role === "owner")) {
        tags.set(card, (tags.get(card) ?? new Map()).set(place ? `${role} ${place}` : role, role));
      }
    }
    for (const card of this.cards) {
      const own = [...(tags.get(card) ?? [])];
      card.element.querySelector(":scope > .sv-roles")?.remove();
      card.element.dataset.part = own.map(([, role]) => role).join(" ");
      if (own.length) card.element.append(h("span", "sv-roles", own.map(([text, role]) => h("span", `sv-role sv-role-${role}`, text))));
    }
    return [...tags.keys()];
  }

  /**
   * The first click of a double click may open the card, so that the second lands on something else.
   * The pair is therefore told by time and place, and goes into the card that the first one was on.
   * @param {MouseEvent} event
   */
  #noteClick(event) {
    const first = this.#firstClick;
    const target = /** @type {Element} */ (event.target);
    const id = !target.closest("button") && target.closest(".sv-folded")?.getAttribute("data-id");
    this.#firstClick = id && event.detail ? { id, event } : null;
    if (!first || Math.hypot(event.screenX - first.event.screenX, event.screenY - first.event.screenY) > 6) return;
    if (event.detail < 2 && event.timeStamp - first.event.timeStamp > DOUBLE_CLICK) return;
    event.stopPropagation();
    this.#firstClick = null;
    this.go({ root: first.id });
  }

  /** @param {string | false | undefined} id */
  #elementOf(id) {
    return this.cards.find(({ node }) => node.id === id)?.element;
  }

  /** @returns {string | undefined} */
  #firstInSight() {
    const { top } = this.viewport.element.getBoundingClientRect();
    return this.cards.find(({ element }) => element.getBoundingClientRect().top >= top)?.node.id;
  }

  /** @param {Api.GraphState} view */
  #draw(view) {
    const focused = this.viewport.element.matches(":focus-within") && (focusIn(this.element)?.closest("[data-id]")?.getAttribute("data-id") ?? "");
    const viewport = view.column ? this.#column : this.#canvas;
    if (viewport !== this.viewport) this.viewport.element.replaceWith(viewport.element);
    this.viewport = viewport;
    this.cards = [
      ...view.nodes.map((node) => ({ node, element: nodeCard(this, node) })),
      ...view.boxes.map((node) => ({ node, element: regionBox(this, node) })),
    ];
    this.lines = viewport.draw(this, view, this.cards);
    const crumbs = view.crumbs.map(([id, label]) => button(label, () => id === "around" || this.go({ root: id }), { class: "sv-plain" }));
    const side = { left: "Before", right: "After" }[this.version.side];
    const traffic = trafficLines(this, view.around);
    const whose = view.crumbs.length > 1 ? `Of ${view.around.label} itself:` : "Not traced to an op:";
    fill(
      this.heading,
      side && h("strong", "sv-graph-side", side),
      crumbs.length > 1 && fill(this.crumbs, crumbs),
      traffic.length > 0 && h("div", "sv-card-body", h("span", "sv-muted", whose), traffic),
      findingFlag(this, view.around),
    );
    fill(this.status, !view.nodes.length && notice("This program has no ops"));
    // The keyboard stays on the button of a group that it has opened or closed.
    if (focused !== false) /** @type {HTMLElement} */ (this.#elementOf(focused)?.querySelector(".sv-fold") ?? viewport.element).focus({ preventScroll: true });
    this.#showOverlay();
    this.emit("drawn", view);
  }

  #showOverlay() {
    const totals = this.cards.map(({ node }) => (this.version.side || !node.lines ? 0 : this.app.overlayTotal(node.ops)));
    const largest = Math.max(...totals);
    this.cards.forEach(({ element }, index) => {
      // A column has its stubs just above the cards, and room in their titles. Graphviz's cards are the other way round.
      const holder = (this.view?.column && element.querySelector(":scope > .sv-card-title")) || element;
      holder.querySelector(":scope > .sv-heat")?.remove();
      if (totals[index]) holder.append(h("span", { class: "sv-heat", style: `--share:${totals[index] / largest}` }, this.app.overlay?.format(totals[index])));
    });
  }
}
