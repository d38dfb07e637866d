// Follows the page's theme. The colours themselves are in theme.css.

import { keepKeys } from "./keys.js";

const system = matchMedia("(prefers-color-scheme: dark)");

function isDark() {
  const { jpThemeLight, theme, vscodeThemeKind } = document.body.dataset;
  if (jpThemeLight) return jpThemeLight === "false";
  // marimo's.
  if (theme) return theme === "dark";
  return vscodeThemeKind ? !vscodeThemeKind.includes("light") : system.matches;
}

/**
 * Makes `root` the top of a view. Charts in it get a "sv-theme" event when the theme changes.
 * @param {HTMLElement} root
 * @returns {() => void} Stops following.
 */
export function followTheme(root) {
  const apply = () => {
    const theme = isDark() ? "dark" : "light";
    if (root.dataset.theme === theme) return;
    root.dataset.theme = theme;
    for (const chart of root.querySelectorAll(".sv-chart")) chart.dispatchEvent(new Event("sv-theme"));
  };
  const observer = new MutationObserver(apply);
  observer.observe(document.body, { attributes: true });
  system.addEventListener("change", apply);
  root.classList.add("sv-root");
  keepKeys(root);
  apply();
  return () => {
    observer.disconnect();
    system.removeEventListener("change", apply);
  };
}
