import { comparisonView } from "./run/tab.js";
import { fill, h } from "./dom.js";
import { differenceView, explorerView } from "./explorer.js";
import { kernelHost, pageHost } from "./host.js";
import { pictureView } from "./picture.js";
import { followTheme } from "./theme.js";

/** @type {Record<string, (root: HTMLElement, host: import("./host.js").Host, data: any) => void>} */
const views = { explorer: explorerView, picture: pictureView, difference: differenceView, comparison: comparisonView };

/** @param {{model: any, el: HTMLElement}} widget */
export function renderWidget({ model, el }) {
  const root = h("div");
  fill(el, root);
  const stop = followTheme(root);
  views[model.get("_view")](root, kernelHost(model), model.get("_data"));
  return stop;
}

/** @param {Document} page */
export async function renderPage(page) {
  const root = /** @type {HTMLElement} */ (page.getElementById("shardviz"));
  const host = await pageHost(page);
  followTheme(root);
  explorerView(root, host, await host.request("overview.header"));
}
