// The dialog of a job's files, each with the options that its format takes.

import { request } from "../lib/api.js";
import { element, setText } from "../lib/dom.js";
import { fieldFor, valuesIn } from "../lib/fields.js";
import { icon } from "../lib/icons.js";
import { frames, sentence } from "../lib/words.js";

export function setUpDownloads(ui, job, exports) {
  const files = [
    { path: "masks.zip", file_name: "masks.zip", description: "The masks, as DAVIS palette PNGs" },
    { path: "overlay.mp4", file_name: "overlay.mp4", description: "The video with its masks drawn on" },
    { path: "result.json", file_name: "result.json", description: "Boxes, areas, scores and cuts; no masks" },
    ...exports
      .filter(({ name }) => name !== "davis") // the same file as masks.zip
      .map((format) => ({ ...format, path: `exports/${format.name}`, named: true })),
  ];

  function say(notices) {
    const text = job.data.stale.length
      ? `${sentence(frames(job.data.stale))}: not tracked since your last change.`
      : "";
    setText(ui.staleNote, notices.join(" ") || text);
    ui.staleNote.hidden = !ui.staleNote.textContent;
  }

  async function save(item, { path, file_name: fileName, named }) {
    const [button, query] = [item.firstChild, String(new URLSearchParams(valuesIn(item)))];
    const href = `${job.path}/${path}${query && `?${query}`}`;
    ui.downloadError.textContent = "";
    button.ariaBusy = button.ariaDisabled = "true";
    try {
      // One byte first: the server makes the file now, and a failure comes here rather than to the download bar.
      const answer = await request("GET", href, { headers: { Range: "bytes=0-0" } }).catch(unlessEmpty);
      say(JSON.parse(answer?.headers.get("AOT-Notices") ?? "[]"));
      element("a", { href, download: named ? "" : fileName }).click();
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
    const item = element(
      "li",
      {},
      element("button", { onclick: () => save(item, file) }, ...words, icon("download")),
    );
    if (file.options?.length) {
      const summary = element("summary", { ariaLabel: `Options of ${file.name}` }, "Options");
      item.append(
        element(
          "details",
          {},
          summary,
          element("div", { className: "fields" }, ...file.options.map(fieldFor)),
        ),
      );
    }
    ui.files.append(item);
  }
  ui.closeDownloads.onclick = () => ui.downloads.close();
  ui.download.onclick = () => {
    say([]);
    ui.downloadError.textContent = "";
    ui.downloads.showModal();
  };
}

/** An empty file has no first byte. */
function unlessEmpty(error) {
  if (error.status !== 416) throw error;
}
