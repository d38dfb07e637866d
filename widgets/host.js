// The two places that the front end runs in: a widget with a kernel, and a saved page without one.

export class Emitter {
  /** @type {Map<string, ((data: any) => unknown)[]>} */
  #listeners = new Map();

  /** @param {string} event @param {(data: any) => unknown} listener */
  on(event, listener) {
    this.#listeners.set(event, [...(this.#listeners.get(event) ?? []), listener]);
  }

  /** @param {string} event @param {any} [data] */
  emit(event, data) {
    for (const listener of this.#listeners.get(event) ?? []) listener(data);
  }
}

/** Its events are those that Python sends with `notify`, and "selection" when Python sets that. */
export class Host extends Emitter {
  live = false;

  /** @type {(name: string, params?: Record<string, any>) => Promise<any>} */
  request = async () => {};

  /** @type {(report: number, selection: string | null) => void} */
  share = () => {};

  /** @type {() => [number, string | null]} */
  shared = () => [0, null];
}

/** @param {any} model anywidget's. */
export function kernelHost(model) {
  const host = new Host();
  /** @type {Map<string, {resolve: (result: any) => void, reject: (error: Error) => void}>} */
  const pending = new Map();
  // Two views of one widget both get every answer.
  const prefix = Math.random().toString(36).slice(2);
  let count = 0;
  const gone = new Error("The kernel that made this view is gone. Run the cell again.");
  host.live = true;
  host.request = (request, params = {}) =>
    new Promise((resolve, reject) => {
      const id = `${prefix}:${count++}`;
      pending.set(id, { resolve, reject });
      try {
        model.send({ id, request, params });
      } catch {
        // A restart disposes of the comm without closing it, and this is the only sign.
        reject(gone);
      }
    });
  model.on("msg:custom", (/** @type {any} */ message) => {
    if (message.event) return host.emit(message.event, message.data);
    const waiter = pending.get(message.id);
    pending.delete(message.id);
    if ("error" in message) waiter?.reject(new Error(message.error));
    else waiter?.resolve(message.result);
  });
  model.on("comm:close", () => {
    for (const waiter of pending.values()) waiter.reject(gone);
    host.request = () => Promise.reject(gone);
  });
  host.shared = () => model.get("_selection") ?? [0, null];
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
  host.request = async (name, params = {}) => {
    if (name === "plotly") return unpacked(page.getElementById("plotly")).text();
    const given = Object.entries(params).filter(([, value]) => value);
    const answer = answers[name + JSON.stringify(Object.fromEntries(given.sort(([a], [b]) => (a < b ? -1 : 1))))];
    if (!answer) {
      throw new NotSaved("This is not in the saved page: it needs a kernel, or was left out to keep the file small.");
    }
    if ("error" in answer) throw new Error(answer.error);
    return answer.result;
  };
  return host;
}
