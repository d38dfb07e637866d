// Downloads what is on screen as a page that needs no kernel.

import { failure, fill, waiting } from "./dom.js";

/**
 * @param {() => Promise<string>} page Asks the kernel for the page's text.
 * @param {string} name The file's, without its ending.
 * @param {HTMLElement} status Shows the wait, and a failure.
 */
export async function savePage(page, name, status) {
  if (status.querySelector(".sv-waiting")) return;
  fill(status, waiting("Saving the page…"));
  try {
    const url = URL.createObjectURL(new Blob([await page()], { type: "text/html" }));
    Object.assign(document.createElement("a"), { href: url, download: `${name}.html` }).click();
    // The browser has no way to say when it has read the file.
    setTimeout(() => URL.revokeObjectURL(url), 60_000);
    fill(status);
  } catch (error) {
    fill(status, failure(error));
  }
}
