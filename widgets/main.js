import { comparisonView } from "./run/tab.js";
import { fill, h } from "./dom.js";
import { differenceView, explorerView } from "./explorer.js";
import { kernelHost, pageHost } from "./host.js";
import { rankingView } from "./search/view.js";
import { followTheme } from "./theme.js";

/** @type {Record<string, (root: HTMLElement, host: import("./host.js").Host, data: any) => unknown>} */
const views = { explorer: explorerView, difference: differenceView, comparison: comparisonView, ranking: rankingView };

// A view that is moved with its cell is removed, and made again within this many milliseconds.
const TIME_TO_COME_BACK = 3000;
/** @type {Map<string, number>} How many views each widget has on this page. */
const viewCounts = new Map();

/**
 * Tells Python that the widget is on screen. Python frees a widget that is not, unless the user holds it.
 * @param {any} model
 * @returns {() => void} To be called when the view is removed.
 */
function announce(model) {
  const address = model.get("_address");
  const count = (/** @type {number} */ by) => viewCounts.set(address, (viewCounts.get(address) ?? 0) + by);
  const tell = () => {
    try {
      model.send({ shown: Boolean(viewCounts.get(address)) });
    } catch {
      // The kernel is gone, or the notebook's tab was closed. In the second case the widget should live on.
    }
  };
  count(1);
  tell();
  return () => (count(-1), void setTimeout(tell, TIME_TO_COME_BACK));
}

/** @param {{model: any, el: HTMLElement}} widget */
export function renderWidget({ model, el }) {
  const root = h("div");
  const busy = h("div", { class: "sv-busy", role: "status", hidden: true }, "The kernel is busy. This view will answer when it is free.");
  // The static summary under the widget is for when this view is not there. See shardviz/_views/display.py.
  const summary = `.sv-for-${CSS.escape(model.get("_address"))}`;
  fill(el, root, h("style", {}, `${summary}, .jp-OutputArea-child:has(> * > ${summary}) { display: none; }`));
  const [stopFollowing, leave, host] = [followTheme(root), announce(model), kernelHost(model)];
  views[model.get("_view")](root, host, model.get("_data"));
  root.append(busy);
  host.on("busy", (isBusy) => (busy.hidden = !isBusy));
  return () => {
    stopFollowing();
    host.close();
    leave();
  };
}

/** @param {Document} page */
export async function renderPage(page) {
  const root = /** @type {HTMLElement} */ (page.getElementById("shardviz"));
  const host = await pageHost(page);
  followTheme(root);
  if (root.dataset.view === "ranking") rankingView(root, host, await host.request("ranking.overview"));
  else explorerView(root, host, await host.request("overview.header"));
}
