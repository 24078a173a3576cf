// Masks as lists of edges: the rising places, counted down the columns, where background and object swap.
// That is COCO's run-length form added up, so no mask is ever as large as its picture.

/** From COCO's compressed counts. */
export function decode(counts) {
  const runs = [];
  for (let at = 0; at < counts.length;) {
    let [run, scale, digit] = [0, 1, 0];
    do {
      digit = counts.charCodeAt(at++) - 48;
      run += (digit & 0x1f) * scale;
      scale *= 32;
    } while (digit & 0x20);
    if (digit & 0x10) run -= scale;
    runs.push(runs.length > 2 ? run + runs.at(-2) : run);
  }
  let place = 0;
  return runs.slice(0, runs.length & ~1).map((run) => (place += run));
}

/** As a COCO RLE with compressed counts. */
export function encode(mask, { width, height }) {
  const runs = [...mask, width * height].map((edge, at) => edge - (mask[at - 1] ?? 0));
  let counts = "";
  runs.forEach((run, at) => {
    for (let [rest, more] = [at > 2 ? run - runs[at - 2] : run, true]; more;) {
      const digit = rest & 0x1f;
      rest >>= 5;
      more = rest !== (digit & 0x10 ? -1 : 0);
      counts += String.fromCharCode(48 + digit + (more ? 0x20 : 0));
    }
  });
  return { size: [height, width], counts };
}

function combine(first, second, keep) {
  const edges = [];
  for (let [i, j] = [0, 0]; i < first.length || j < second.length;) {
    const place = Math.min(first[i] ?? Infinity, second[j] ?? Infinity);
    while (first[i] === place) i++;
    while (second[j] === place) j++;
    if (keep(i & 1, j & 1) !== (edges.length & 1)) edges.push(place);
  }
  return edges;
}

export const union = (first, second) => combine(first, second, (a, b) => a | b);

export const without = (first, second) => combine(first, second, (a, b) => a & ~b);

/** Calls `visit(x, top, bottom)` for each stretch of a column that the mask covers, from the left. */
function eachSpan(mask, height, visit) {
  for (let at = 0; at < mask.length; at += 2) {
    for (let x = Math.floor(mask[at] / height); x * height < mask[at + 1]; x++) {
      visit(x, Math.max(0, mask[at] - x * height), Math.min(height, mask[at + 1] - x * height));
    }
  }
}

/** `[x, y, width, height]` of a mask that is not empty. */
export function boxOf(mask, { height }) {
  let [top, bottom] = [height, 0];
  eachSpan(mask, height, (_, from, to) => ([top, bottom] = [Math.min(top, from), Math.max(bottom, to)]));
  const left = Math.floor(mask[0] / height);
  return [left, top, Math.ceil(mask.at(-1) / height) - left, bottom - top];
}

/** What a round brush covers on its way from one pixel to another. */
export function stroke([fromX, fromY], [toX, toY], radius, { width, height }) {
  const steps = Math.max(1, Math.abs(toX - fromX), Math.abs(toY - fromY));
  const [tops, bottoms] = [[], []];
  for (let step = 0; step <= steps; step++) {
    const [x, y] = [fromX + ((toX - fromX) * step) / steps, fromY + ((toY - fromY) * step) / steps].map(
      Math.round,
    );
    for (
      let column = Math.max(0, Math.ceil(x - radius));
      column <= Math.min(width - 1, x + radius);
      column++
    ) {
      const reach = Math.floor(Math.sqrt(Math.max(0, radius ** 2 - (column - x) ** 2)));
      tops[column] = Math.min(tops[column] ?? height, Math.max(0, y - reach));
      bottoms[column] = Math.max(bottoms[column] ?? 0, Math.min(height, y + reach + 1));
    }
  }
  return union(
    [],
    tops.flatMap((top, x) => [x * height + top, x * height + bottoms[x]]),
  );
}

/** The mask's area and its outline, as paths in source pixels. */
export function pathsOf(mask, { height }) {
  const [area, outline] = [new Path2D(), new Path2D()];
  const line = (...ends) => {
    outline.moveTo(ends[0], ends[1]);
    outline.lineTo(ends[2], ends[3]);
  };
  eachSpan(mask, height, (x, top, bottom) => {
    area.rect(x, top, 1, bottom - top);
    line(x, top, x + 1, top);
    line(x, bottom, x + 1, bottom);
  });
  // A side runs wherever a column differs from the one to its left.
  const sides = combine(
    mask,
    mask.map((edge) => edge + height),
    (a, b) => a ^ b,
  );
  eachSpan(sides, height, (x, top, bottom) => line(x, top, x, bottom));
  return { area, outline };
}
