// The elements of a laid-out graph. Sizes here must match shardviz/views/graph/layout.py.

import { button, clickable, h, svg } from "../dom.js";
import { axisColour, typeText } from "../text.js";

/** @typedef {import("./view.js").GraphView} GraphView */

/** @param {number[]} frame */
function placed([x, y, width, height]) {
  return `left:${x}px;top:${y}px;width:${width}px;height:${height}px`;
}

/** @param {GraphView} graph @param {any} node */
export function nodeCard(graph, node) {
  const { app } = graph;
  const [finding] = node.findings;
  const changes = Object.entries(node.changes);
  /** @param {any} line */
  const traffic = (line) => button(["⇄ ", typeText(app.axes, line.runs)], () => line.select && app.select(line.select), { class: "sv-card-traffic", tabindex: -1 });
  return h(
    "div",
    {
      class: `sv-node sv-node-${node.kind}${node.opens ? " sv-folded" : ""}${changes.map(([kind]) => ` sv-${kind}`).join("")}`,
      style: placed(node.frame),
      role: "button",
      title: node.label,
      "data-id": node.id,
      "data-role": node.role,
      ...clickable(() => (node.select ? app.select(node.select) : graph.toggle(node.id))),
      ondblclick: () => node.opens && graph.go({ root: node.id }),
      onfocus: (/** @type {any} */ event) => event.target.matches(":focus-visible") && graph.viewport.bring(node.frame),
    },
    h(
      "div",
      "sv-card-title",
      h("strong", {}, node.title),
      h("span", node.aside.startsWith("×") ? "sv-times" : "sv-muted", node.aside),
      node.opens && button("+", () => graph.toggle(node.id), { class: "sv-fold", "aria-label": `Open ${node.label}`, title: "Open here. Double-click the node to go into it." }),
    ),
    node.lines.map((/** @type {any} */ runs) => h("div", "sv-card-line", typeText(app.axes, runs))),
    changes.length > 0 && h("div", "sv-card-line sv-card-change", changes.map(([kind, count]) => `${count} ${kind}`).join(", ")),
    node.traffic.map(traffic),
    finding && button(finding.severity === "problem" ? "!" : "i", () => app.select(finding.select), { class: `sv-flag sv-${finding.severity}`, title: finding.title }),
  );
}

/** @param {GraphView} graph @param {any} box */
export function regionBox(graph, box) {
  const label = [box.label, box.count > 1 && h("span", "sv-times", `×${box.count}`)];
  const act = () => (box.select ? graph.app.select(box.select) : graph.go({ root: box.id }));
  return h(
    "div",
    { class: `sv-box sv-box-${box.kind}`, style: placed(box.frame), "data-id": box.id },
    h(
      "div",
      "sv-box-title",
      box.id && button("−", () => graph.toggle(box.id), { class: "sv-fold", "aria-label": `Close ${box.label}` }),
      box.id ? button(label, act, { class: "sv-plain", title: box.select ? "Select" : "Go into it" }) : label,
    ),
  );
}

/** Each click goes to the next of the stub's other ends. @param {GraphView} graph @param {any} stub */
export function stubLabel(graph, stub) {
  let clicks = 0;
  const title = stub.ends.map((/** @type {any} */ end) => end.label).join("\n");
  return button(stub.label, () => graph.jump(stub.ends[clicks++ % stub.ends.length].id), { class: "sv-stub", style: placed(stub.frame), title });
}

/** A value on two axes has a line of two colours. @param {import("../text.js").Axes} axes @param {any} edge */
export function edgeLine(axes, edge) {
  const [first, ...rest] = edge.points;
  if (!first) return svg("g", {});
  const colours = edge.axes.length ? edge.axes.map((/** @type {string} */ axis) => axisColour(axes, axis)) : ["var(--sv-edge)"];
  const d = `M${first}C${rest.join(" ")}`;
  const pattern = { use: "", flow: "5 4", control: "1 4" }[/** @type {"use"} */ (edge.style)];
  const paths = colours.map((/** @type {string} */ colour, /** @type {number} */ index) => {
    const dashes = pattern ? [5, 9 * colours.length - 5] : [8, 8 * (colours.length - 1)];
    const dash = colours.length > 1 && (index || pattern) ? dashes.join(" ") : pattern;
    return svg("path", { d, style: `stroke:${colour}`, "stroke-dasharray": dash || null, "stroke-dashoffset": -index * (pattern ? 9 : 8) });
  });
  const [[x, y], [tipX, tipY]] = [edge.points.at(-1), edge.head ?? edge.points.at(-1)];
  const [wingX, wingY] = [(tipY - y) * 0.5, (x - tipX) * 0.5];
  const head = svg("polygon", { points: `${tipX},${tipY} ${x + wingX},${y + wingY} ${x - wingX},${y - wingY}`, style: `fill:${colours[0]}` });
  return svg("g", { class: `sv-edge sv-edge-${edge.style}` }, svg("title", {}, edge.tip), paths, head);
}
