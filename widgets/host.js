// The two places that the front end runs in: a widget with a kernel, and a saved page without one.

import { Channel } from "./channel.js";

/** @template Events What each event carries, by its name. */
export class Emitter {
  /** @type {Map<keyof Events, ((data: any) => unknown)[]>} */
  #listeners = new Map();

  /** @template {keyof Events} Name @param {Name} event @param {(data: Events[Name]) => unknown} listener */
  on(event, listener) {
    this.#listeners.set(event, [...(this.#listeners.get(event) ?? []), listener]);
  }

  /** @template {keyof Events} Name @param {Name} event @param {Events[Name]} [data] */
  emit(event, data) {
    for (const listener of this.#listeners.get(event) ?? []) listener(data);
  }
}

/**
 * Its events are those that Python sends with `notify`, "selection" when Python sets that, and "busy".
 * @extends {Emitter<Record<string, any>>}
 */
export class Host extends Emitter {
  live = false;

  /** @type {Api.Request<{report?: number}>} */
  request = () => Promise.reject(new NotSaved());

  /** @type {[number, string | null]} */
  #shared = [0, null];

  /** @type {(report: number, selection: string | null) => void} */
  share = (report, selection) => void (this.#shared = [report, selection]);

  /** @type {() => [number, string | null]} The report that was last in use, and what is selected in it. */
  shared = () => this.#shared;

  /** Called when the view is removed. */
  close = () => {};
}

/** @param {any} model anywidget's. */
export function kernelHost(model) {
  const host = new Host();
  const channel = new Channel(model, (event, data) => host.emit(event, data));
  host.live = true;
  host.request = (request, ...[params]) => channel.request(request, params ?? {});
  host.close = () => channel.close();
  host.shared = () => model.get("_selection");
  host.share = (report, selection) => {
    model.set("_selection", [report, selection]);
    model.save_changes();
  };
  model.on("change:_selection", () => host.emit("selection", host.shared()));
  return host;
}

/** @param {Element | null} element */
function unpacked(element) {
  const bytes = Uint8Array.from(atob(element?.textContent ?? ""), (character) => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")));
}

export class NotSaved extends Error {}

/** @param {Document} page */
export async function pageHost(page) {
  const host = new Host();
  const answers = await unpacked(page.getElementById("answers")).json();
  host.request = async (name, ...[params]) => {
    if (name === "plotly") return unpacked(page.getElementById("plotly")).text();
    const given = Object.entries(params ?? {}).filter(([, value]) => value);
    const answer = answers[name + JSON.stringify(Object.fromEntries(given.sort(([a], [b]) => (a < b ? -1 : 1))))];
    if (!answer) {
      throw new NotSaved("This is not in the saved page: it needs a kernel, or was left out to keep the file small.");
    }
    if ("error" in answer) throw new Error(answer.error);
    return answer.result;
  };
  return host;
}
