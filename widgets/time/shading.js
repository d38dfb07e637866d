// Shades the Graph and Source tabs by what each op costs.

import { h } from "../dom.js";
import { byteSize, duration } from "../text.js";

/** @type {Record<string, (total: number) => string>} */
const FORMATS = {
  bytes: byteSize,
  seconds: duration,
  flops: (count) => `${new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format(count).replace("B", "G").replace("K", "k")} FLOP`,
};
/** @type {WeakMap<object, string>} Which choice made an overlay. The Run tab makes overlays too. */
const choices = new WeakMap();

/** @param {import("../app.js").App} app @param {string} [label] */
export function shadingPicker(app, label = "Shade by") {
  const options = { "": "nothing", ...(app.header.has_profile && { measured: "measured time" }), time: app.header.hardware ? "time" : "FLOPs", memory: "memory" };
  const follow = () => (select.value = (app.overlay && choices.get(app.overlay)) ?? "");
  const onchange = async () => {
    const by = /** @type {"" | "time" | "memory" | "measured"} */ (select.value);
    if (!by) return app.setOverlay(null);
    try {
      const { label, unit, by_op: byOp } = await app.request("time.shading", { by });
      const overlay = { label: Object.keys(byOp).length ? label : `${label}: not known`, byOp, format: FORMATS[unit] };
      choices.set(overlay, by);
      if (select.value === by) app.setOverlay(overlay);
    } catch (error) {
      app.setOverlay({ label: error instanceof Error ? error.message : String(error), byOp: {}, format: String });
    }
  };
  /** @type {HTMLSelectElement} */
  const select = h("select", { onchange }, Object.entries(options).map(([value, text]) => h("option", { value }, text)));
  app.on("overlay", follow);
  follow();
  return h("label", "sv-check sv-shading", label, select);
}
