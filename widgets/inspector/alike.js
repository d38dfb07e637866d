// The details of a selection. A saved page of a large program has them for one op of each card, which stands for
// its copies in the other layers. shardviz/_views/panels/alike.py says which those are.

import { NotSaved } from "../host.js";

/** @param {import("../app.js").App} app @param {string} selection @returns {Promise<Api.SelectionDetails>} */
export async function detailsOf(app, selection) {
  try {
    return await app.request("inspector.details", { selection });
  } catch (error) {
    if (!(error instanceof NotSaved)) throw error;
    const { copies, same } = await app.request("inspector.alike");
    if (selection in same) return detailsOf(app, same[selection]);
    const card = copies.find((ops) => ops.some(([op]) => op === selection));
    if (!card) throw error;
    return asCopy(await app.request("inspector.details", { selection: card[0][0] }), card, selection);
  }
}

/** The details of a card's first op, made over for another. @param {Api.SelectionDetails} first @param {[string, string][]} card @param {string} selection */
function asCopy(first, card, selection) {
  const at = card.findIndex(([op]) => op === selection);
  const [before, after] = [-1, 1].map((step) => card[(at + step + card.length) % card.length][0]);
  const note = `It has the line, type and sharding of the first copy (${card[0][1].split(" · ")[0]}). The saved page has only that one's names, links and collectives, which follow.`;
  /** @type {Api.AnySection[]} */
  const own = [
    { kind: "copies", heading: "", text: card[at][1], before, after },
    { kind: "text", heading: "", text: note },
  ];
  const sections = [...own, ...first.sections.filter((section) => section.kind !== "copies")];
  return { ...first, kicker: first.kicker.split(" · ")[0], sections, focus: [selection], collectives: [], findings: [] };
}
