// What a gesture on the picture means. A gesture is `{tool, from, to, mask}`: two pixels, and what a brush covered.

import { Problem } from "../lib/api.js";
import { boxOf, union, without } from "../lib/masks.js";

export const isStroke = ({ tool }) => tool === "brush" || tool === "eraser";

export function afterStroke(shape, { tool, mask }) {
  return (tool === "brush" ? union : without)(shape, mask);
}

export function boxBetween(from, to) {
  const corner = [0, 1].map((axis) => Math.min(from[axis], to[axis]));
  return [...corner, ...[0, 1].map((axis) => Math.abs(from[axis] - to[axis]) + 1)];
}

/**
 * The API's clicks with one more gesture in them. `clicks` are the object's earlier ones on this picture, if any.
 * A box starts afresh. A first exclusion means "this shape, but not there", so it takes the box of `shape`.
 */
export function afterClick(clicks, { tool, from, to }, shape, size) {
  const fresh = { points: [], negative_points: [], box: null };
  if (tool === "box") return { ...fresh, box: boxBetween(from, to) };
  const known = clicks ?? fresh;
  if (tool === "click") return { ...known, points: [...known.points, to] };
  if (!clicks && !shape.length)
    throw new Problem("There is nothing to exclude from yet. Click the object first.");
  return {
    ...known,
    box: clicks ? clicks.box : boxOf(shape, size),
    negative_points: [...known.negative_points, to],
  };
}
