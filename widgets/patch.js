// A patch that has been run: its diff, with Copy and Write to file.

import { copyButton } from "./copy.js";
import { button, failure, fill, h } from "./dom.js";

/** @type {Record<string, string>} */
const STYLES = { "+": "sv-added", "-": "sv-removed" };

/** A diff with its lines coloured, and each part under its file and line. @param {string} diff */
function diffText(diff) {
  const parts = diff.split(/^--- (.*)\n\+\+\+ .*\n/m).slice(1);
  /** @param {string} file @param {string} line */
  const row = (file, line) => (line[0] === "@" ? h("strong", {}, `${file.trim()}:${/\d+/.exec(line)}`) : line[0] in STYLES && h("span", STYLES[line[0]], line));
  return h("pre", { class: "sv-patch", tabindex: "0" }, parts.map((body, at) => at % 2 === 1 && body.split("\n").map((line) => row(parts[at - 1], line))));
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
