// Line icons on a 24×24 grid.

const RING = "M3.5 12a8.5 8.5 0 1 0 17 0a8.5 8.5 0 1 0-17 0";

const PATHS = {
  box: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  brush: "M20 4c-4 1-8 5-10 8l2 2c3-2 7-6 8-10M8 14c-3 0-2 4-4 6c4 0 7-1 6-4z",
  camera: "M3 7h12v11H3zM15 11l6-3v9l-6-3",
  click: `${RING}M8 12h8M12 8v8`,
  close: "M6 6l12 12M18 6L6 18",
  download: "M12 4v11M7 10l5 5l5-5M5 20h14",
  eraser: "M8 19l-4.5-4.5L14 4l6.5 6.5L12 19zM8.5 9.5L15 16M12 19h8",
  exclude: `${RING}M8 12h8`,
  file: "M4 5h16v14H4zM4 16l5-5l4 4l2-2l5 5M15.5 9h.1",
  film: "M4 5h16v14H4zM8 5v14M16 5v14M4 12h4M16 12h4",
  hide: "M3 12c4.5-8 13.5-8 18 0c-4.5 8-13.5 8-18 0M5 19L19 5",
  keyboard: "M3 6h18v12H3zM7 10h.1M12 10h.1M17 10h.1M8 14.5h8",
  next: "M7 6l7 6l-7 6M17 6v12",
  pause: "M7.5 6H9v12H7.5zM15 6h1.5v12H15z",
  pencil: "M5 19l1-4L16 5l3 3L9 18zM14 7l3 3",
  play: "M8.5 6l10 6l-10 6z",
  plus: "M5 12h14M12 5v14",
  previous: "M17 6l-7 6l7 6M7 6v12",
  redo: "M16 5l4 4l-4 4M20 9H9a5 5 0 0 0 0 10h5",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  undo: "M8 5L4 9l4 4M4 9h11a5 5 0 0 1 0 10h-5",
  upload: "M12 15V4M7 9l5-5l5 5M5 20h14",
};

const svgElement = (tag) => document.createElementNS("http://www.w3.org/2000/svg", tag);

export function icon(name) {
  const svg = svgElement("svg");
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  svg.append(svgElement("path"));
  setIcon(svg, name);
  return svg;
}

/** Changes the icon that `holder` is or holds. */
export function setIcon(holder, name) {
  holder.querySelector("path").setAttribute("d", PATHS[name]);
}
