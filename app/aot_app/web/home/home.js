// The first view: upload a video, or open an earlier one.

import { call, Problem, upload } from "../lib/api.js";
import { acceptDrops, chooseFiles, element, fromTemplate, iconButton, shell } from "../lib/dom.js";
import { trackingOptions } from "../lib/options.js";
import { clearErrors } from "../lib/toasts.js";
import { bytes, count, isOutOfDate, percent, statusOf } from "../lib/words.js";

const PAGE_SIZE = 12;
const MASK_NAME = /\.(png|jpe?g|webp|bmp|tiff?|json)$/i;
const DATE = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export async function showHome({ info, signal, mount }) {
  const ui = fromTemplate("home");
  const limit = info.limits.upload_bytes;
  let cursor = null;

  async function listMore() {
    const query = new URLSearchParams({ limit: PAGE_SIZE, ...(cursor && { after: cursor }) });
    ui.more.hidden = true;
    const { jobs, next } = await call("GET", `v1/jobs?${query}`, { signal });
    cursor = next;
    ui.jobs.append(...jobs.map((job) => card(job, onDeleted)));
    ui.more.hidden = !next;
    ui.earlier.hidden = !ui.jobs.children.length;
  }

  function onDeleted() {
    ui.earlier.hidden = !ui.jobs.children.length && !cursor;
    ui.choose.focus({ preventScroll: true });
  }

  function showUploading(uploading) {
    [ui.idle.hidden, ui.uploading.hidden] = [uploading, !uploading];
    (uploading ? ui.cancel : ui.choose).focus();
  }

  function showProgress(share) {
    ui.progress.value = share;
    ui.uploadState.textContent = share < 1 ? `Uploading, ${percent(share)}` : "Reading the video…";
  }

  async function start(files) {
    if (ui.idle.hidden) return;
    clearErrors();
    const [video, form] = formOf(files, readOptions(), limit);
    const cancelling = new AbortController();
    ui.cancel.onclick = () => cancelling.abort();
    ui.uploadName.textContent = video.name;
    showProgress(0);
    showUploading(true);
    try {
      const job = await upload("v1/jobs", form, AbortSignal.any([signal, cancelling.signal]), showProgress);
      location.hash = `#/jobs/${job.id}`;
    } finally {
      showUploading(false);
    }
  }

  const [readOptions] = await Promise.all([trackingOptions(ui.options, signal), listMore()]);
  ui.limit.textContent = `MP4, MOV, WebM, MKV and more, or a ZIP of frames, up to ${bytes(limit)}`;
  ui.choose.onclick = () => chooseFiles(true, start);
  ui.more.onclick = listMore;
  acceptDrops(ui.drop, signal, start);
  mount(ui.root, "Videos");
}

/** One video, and any masks that came with it. */
function formOf(files, options, limit) {
  const masks = files.filter((file) => MASK_NAME.test(file.name));
  const [video, ...others] = files.filter((file) => !masks.includes(file));
  if (!video) throw new Problem("There is no video among those files. For frames, put them in a ZIP.");
  if (others.length) throw new Problem("Choose one video at a time, with or without its masks.");
  if (video.size > limit) {
    throw new Problem(`${video.name} is ${bytes(video.size)}, past this server’s limit of ${bytes(limit)}.`);
  }
  const form = new FormData();
  for (const part of [...Object.entries(options), ["video", video], ...masks.map((mask) => ["mask", mask])]) {
    form.append(...part);
  }
  return [video, form];
}

function card(job, onDeleted) {
  const facts = [job.frame_count && count(job.frame_count, "frame"), count(job.objects.length, "object")];
  const link = element(
    "a",
    { href: `#/jobs/${job.id}` },
    element("img", { loading: "lazy", alt: "", src: `v1/jobs/${job.id}/frames/0.jpg?max_size=480` }),
    element("strong", { title: job.name }, job.name),
    element("span", { className: `badge ${isOutOfDate(job) ? "" : job.status}` }, statusOf(job)),
    element("span", { className: "muted" }, facts.filter(Boolean).join(" · ")),
    element("time", { className: "muted", dateTime: job.created_at }, DATE.format(new Date(job.created_at))),
  );
  const remove = iconButton("trash", `Delete ${job.name}`, async () => {
    if (!(await confirmed(`Delete ${job.name}?`))) return;
    await call("DELETE", `v1/jobs/${job.id}`);
    item.remove();
    onDeleted();
  });
  const item = element("li", {}, link, remove);
  return item;
}

function confirmed(question) {
  const dialog = Object.assign(shell.confirmDialog, { returnValue: "" });
  shell.question.textContent = question;
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}
