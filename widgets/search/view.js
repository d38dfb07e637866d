// A `Ranking` on its own. Picking a row puts that candidate's explorer in its place.

import { button, fill, h } from "../dom.js";
import { explorerView } from "../explorer.js";
import { ranking } from "./ranking.js";

/** @param {HTMLElement} root @param {import("../host.js").Host} host @param {Api.RankingOverview} overview */
export function rankingView(root, host, overview) {
  const name = h("span", "sv-grow");
  const back = button("← Ranking", () => {
    root.classList.add("sv-shows-ranking");
    /** @type {HTMLElement | null} */ (frame.querySelector(".sv-selected"))?.focus({ preventScroll: true });
  });
  /** @type {ReturnType<typeof explorerView> | undefined} */
  let openReport;

  /** @param {number} number @param {string} text */
  async function open(number, text) {
    const header = await host.request("overview.header", { report: number });
    openReport ??= explorerView(root, host, header);
    await openReport(number);
    fill(name, text);
    root.classList.remove("sv-shows-ranking");
    back.focus({ preventScroll: true });
  }

  const frame = h("div", "sv-rank-frame sv-scroll", ranking({ host, open, request: host.request }, overview));
  root.classList.add("sv-shows-ranking");
  fill(root, frame, h("div", "sv-toolbar sv-bare sv-rank-back", back, name));
}
