// Draws masks, names and marks over a picture. `view` is `{size, scale}`: source pixels, and CSS pixels for each.

import { boxOf, pathsOf } from "../lib/masks.js";

const INK = "#0b0d10";
// The hues that the overlay video gives these ids.
const COLOURS = ["#ff6b6b", "#4ade80", "#fde047", "#7c9cff", "#f08cff", "#3ee0f0", "#f1f5f9"];
const GOLDEN_ANGLE = 137.5;

export const colourOf = (id) => COLOURS[id - 1] ?? `hsl(${(id * GOLDEN_ANGLE) % 360} 90% 68%)`;

export function paintMask(context, { size, scale }, id, mask) {
  const { area, outline } = pathsOf(mask, size);
  context.save();
  context.scale(scale, scale);
  context.fillStyle = context.strokeStyle = colourOf(id);
  context.globalAlpha = 0.38;
  context.fill(area);
  Object.assign(context, { globalAlpha: 1, lineWidth: 2 / scale, lineCap: "square" });
  context.stroke(outline);
  context.restore();
}

export function paintName(context, { size, scale }, id, mask, name) {
  const [left, top, width] = boxOf(mask, size).map((value) => value * scale);
  const text = name.length > 24 ? `${name.slice(0, 23)}…` : name;
  context.font = `600 12px ${getComputedStyle(context.canvas).fontFamily}`;
  const length = context.measureText(text).width + 14;
  const x = Math.max(2, Math.min(left + (width - length) / 2, size.width * scale - length - 2));
  const y = Math.max(2, top - 26);
  context.fillStyle = colourOf(id);
  context.beginPath();
  context.roundRect(x, y, length, 20, 6);
  context.fill();
  context.fillStyle = INK;
  context.fillText(text, x + 7, y + 14);
}

/** Strokes white on black, which shows on any footage. */
function strokeClearly(context, trace) {
  context.beginPath();
  trace();
  Object.assign(context, { strokeStyle: "#0009", lineWidth: 3.5 }).stroke();
  Object.assign(context, { strokeStyle: "#fff", lineWidth: 1.5 }).stroke();
}

const centreOf = (pixel, scale) => pixel.map((value) => (value + 0.5) * scale);

export function paintBox(context, { scale }, box) {
  strokeClearly(context, () => context.rect(...box.map((value) => value * scale)));
}

export function paintPoint(context, { scale }, pixel, positive) {
  const [x, y] = centreOf(pixel, scale);
  strokeClearly(context, () => context.arc(x, y, 8, 0, 2 * Math.PI));
  context.fillStyle = positive ? "#fff" : INK;
  context.fill();
  context.fillStyle = positive ? INK : "#fff";
  context.fillRect(x - 4, y - 1, 8, 2);
  if (positive) context.fillRect(x - 1, y - 4, 2, 8);
}

export function paintRing(context, { scale }, pixel, radius) {
  strokeClearly(context, () => context.arc(...centreOf(pixel, scale), radius * scale, 0, 2 * Math.PI));
}

export function paintCrosshair(context, { scale }, pixel) {
  const [x, y] = centreOf(pixel, scale);
  strokeClearly(context, () => {
    for (const [dx, dy] of [
      [1, 0],
      [-1, 0],
      [0, 1],
      [0, -1],
    ]) {
      context.moveTo(x + 4 * dx, y + 4 * dy);
      context.lineTo(x + 16 * dx, y + 16 * dy);
    }
  });
}
