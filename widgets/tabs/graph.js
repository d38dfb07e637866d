import { button, checkbox, fill, h } from "../dom.js";
import { GraphView } from "../graph/view.js";
import { playback } from "../graph/playback.js";
import { searchBox } from "../graph/search.js";

/** @param {import("../app.js").App} app @returns {import("../app.js").Tab} */
export function graphTab(app) {
  const graph = new GraphView(app);
  const player = playback(app, graph);
  const plumbing = h("span");
  graph.on("drawn", (view) => {
    const toggled = (/** @type {boolean} */ shown) => graph.go({ root: view.root, plumbing: shown ? "shown" : "hidden", around: graph.state.around });
    fill(plumbing, checkbox("Constants", view.plumbing === "shown", toggled));
    plumbing.title = "Show constants and broadcasts";
  });
  const overlay = h("span");
  const showOverlay = () => fill(overlay, app.overlay && button(`${app.overlay.label} ✕`, () => app.setOverlay(null), { class: "sv-chip" }));
  const propagate = button("▶ Propagation", player.toggle, { title: "Play Shardy's propagation steps" });
  const toolbar = h("div", "sv-toolbar", searchBox(app, () => graph.reveal()), h("span", "sv-grow"), overlay, plumbing, propagate);
  app.on("overlay", showOverlay);
  app.on("reveal", () => graph.reveal());
  app.on("around", (selection) => graph.go({ around: selection }));
  // Collectives and findings are drawn on the nodes, once the compiler has got to them.
  app.on("results", () => app.header.ready || graph.go(graph.state, true));
  showOverlay();
  graph.go({});
  return { element: h("div", "sv-column", toolbar, graph.element, player.element), shown: () => graph.follow() };
}
