// The dialog of a job's files.

import { request } from "../lib/api.js";
import { element } from "../lib/dom.js";
import { icon } from "../lib/icons.js";

export function setUpDownloads(ui, job, exports) {
  const files = [
    { path: "masks.zip", file_name: "masks.zip", description: "The masks, as DAVIS palette PNGs" },
    { path: "overlay.mp4", file_name: "overlay.mp4", description: "The video with its masks drawn on" },
    { path: "result.json", file_name: "result.json", description: "Boxes, scores and masks as JSON" },
    ...exports
      .filter(({ name }) => name !== "davis") // the same file as masks.zip
      .map((format) => ({ ...format, path: `exports/${format.name}` })),
  ];

  async function save(button, { path, file_name: fileName }) {
    const href = `${job.path}/${path}`;
    ui.downloadError.textContent = "";
    button.ariaBusy = button.ariaDisabled = "true";
    try {
      // One byte first: the server makes the file now, and a failure comes here rather than to the download bar.
      await request("GET", href, { headers: { Range: "bytes=0-0" }, cache: "no-store" }).catch(unlessEmpty);
      element("a", { href, download: fileName }).click();
    } catch (error) {
      if (!ui.downloads.open) throw error;
      ui.downloadError.textContent = error.message;
    } finally {
      button.ariaBusy = button.ariaDisabled = null;
    }
  }

  for (const file of files) {
    const words = [
      element("strong", {}, file.file_name),
      element("span", { className: "muted" }, file.description),
    ];
    const button = element(
      "button",
      { type: "button", onclick: () => save(button, file) },
      ...words,
      icon("download"),
    );
    ui.files.append(element("li", {}, button));
  }
  ui.download.onclick = () => {
    ui.staleNote.hidden = job.data.stale_from === null;
    ui.downloadError.textContent = "";
    ui.downloads.showModal();
  };
}

/** An empty file has no first byte. */
function unlessEmpty(error) {
  if (error.status !== 416) throw error;
}
