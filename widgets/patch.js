// A patch that has been run: its diff, with Copy and Write to file.

import { copyButton } from "./copy.js";
import { button, failure, fill, h } from "./dom.js";

/** @type {Record<string, string>} */
const STYLES = { "+": "sv-added", "-": "sv-removed", "@": "sv-muted" };

/** A diff with its lines coloured. Of each file's two names it keeps one. @param {string} diff */
export function diffText(diff) {
  const lines = diff.replace(/^--- (.*)\n\+\+\+ .*\n/gm, "\0$1\n").trimEnd().split("\n");
  return h("pre", { class: "sv-patch", tabindex: "0" }, lines.map((line) => (line[0] === "\0" ? h("strong", {}, line.slice(1)) : h("span", STYLES[line[0]] ?? "", line))));
}

/**
 * The buttons of a change, and what shows it.
 * @param {Api.ShownChange} change @param {() => Promise<string>} write Writes the files, and says which.
 */
export function changeParts(change, write) {
  const outcome = h("div", { role: "status" });
  const writeButton = button("Write to file", () =>
    write().then(
      (said) => ((writeButton.disabled = true), fill(outcome, h("p", "sv-better", said))),
      (error) => fill(outcome, failure(error)),
    ),
  );
  return {
    buttons: [copyButton("Copy", () => change.copied), change.can_write && writeButton],
    body: [change.diff ? diffText(change.diff) : h("pre", { tabindex: "0" }, change.copied), change.note && h("p", "sv-muted", change.note), outcome],
  };
}
