import { button, fill } from "./dom.js";

/** A button that puts the text on the clipboard. @param {string} label @param {() => string | Promise<string>} text */
export function copyButton(label, text) {
  // A page that is not served securely has no clipboard.
  const write = async () => navigator.clipboard.writeText(await text());
  const copy = button(label, () => write().then(() => fill(copy, "Copied"), () => fill(copy, "Select it to copy")));
  return copy;
}
