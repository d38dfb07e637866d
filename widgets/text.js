// Types and sentences, with each mesh axis in its colour.

import { h } from "./dom.js";

/** @typedef {[string, string | null][]} Runs Pieces of text, each with the axis that it names. */
/** @typedef {Record<string, number>} Axes The number of each axis's colour. */

/** @param {Axes} axes @param {string} name */
export function axisColour(axes, name) {
  return `var(--sv-axis-${Object.hasOwn(axes, name) ? axes[name] : 7})`;
}

/** @param {Axes} axes @param {string} name @param {string} [text] */
export function axisName(axes, name, text = name) {
  return h("span", { class: "sv-axis", "data-axis": name, style: `color:${axisColour(axes, name)}` }, text);
}

/** @param {Axes} axes @param {Runs} runs */
export function typeText(axes, runs) {
  return h("span", "sv-type", runs.map(([text, axis]) => (axis === null ? text : axisName(axes, axis, text))));
}

/** @param {Axes} axes @param {string} text Axes are named as in `P("data")` and `f32[8@(data,model)]`. */
export function code(axes, text) {
  const pieces = Object.hasOwn(axes, text) ? [text] : text.split(/((?<=["@,]|@\()[^"@(),\] ]+)/);
  return h("code", {}, pieces.map((piece) => (Object.hasOwn(axes, piece) ? axisName(axes, piece) : piece)));
}

const SPECIAL = /(`[^`]+`|\bP\((?:[^()]|\([^()]*\))*\)|\b[a-z]+\d*(?:<\w+>)?\[[^\]'"]*\])/;

/** @param {Axes} axes @param {string} text */
export function sentence(axes, text) {
  return text.split(SPECIAL).map((piece, index) => (index % 2 ? code(axes, piece.replace(/^`|`$/g, "")) : piece));
}

const [THREE_DIGITS, GROUPED, WHOLE] = [{ maximumSignificantDigits: 3 }, {}, { useGrouping: false }].map(
  (options) => new Intl.NumberFormat("en", { maximumFractionDigits: 0, roundingMode: "halfEven", ...options }),
);

/**
 * Three digits, or a whole number from 100 up, as shardviz/_words.py has it. So a tie goes to the even digit.
 * @param {number} figure @param {boolean} isGrouped
 */
function rounded(figure, isGrouped) {
  const format = figure < 100 ? THREE_DIGITS : isGrouped ? GROUPED : WHOLE;
  // Given a number, `format` would round its shortest spelling, and take 2.675 for a tie.
  return format.format(/** @type {any} */ (figure.toPrecision(60)));
}

/** @param {number | null} count */
export function byteSize(count) {
  if (count === null) return "unknown";
  const power = Math.min(5, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${rounded(count / 1024 ** power, false)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power]}`;
}

/** @param {number | null} seconds */
export function duration(seconds) {
  if (seconds === null) return "unknown";
  const [scale, unit] = seconds >= 1 || !seconds ? [1, "s"] : seconds >= 1e-3 ? [1e-3, "ms"] : [1e-6, "µs"];
  return `${rounded(seconds / Number(scale), true)} ${unit}`;
}
