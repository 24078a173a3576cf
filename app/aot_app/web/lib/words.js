// Numbers and states as people read them.

export const nameOf = ({ id, name }) => name || `Object ${id}`;

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (share) => `${Math.round(share * 100)}%`;

export function bytes(number) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, number)) / 10));
  return `${Number((number / 1024 ** power).toFixed(1))} ${["bytes", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export function clock(seconds) {
  const hundredths = Math.round(seconds * 100);
  return `${Math.floor(hundredths / 6000)}:${((hundredths % 6000) / 100).toFixed(2).padStart(5, "0")}`;
}

export const duration = (seconds) =>
  seconds < 90 ? `${Math.ceil(seconds)} s` : `${Math.round(seconds / 60)} min`;

const STATUSES = {
  draft: "Not tracked yet",
  queued: "Queued",
  running: "Tracking",
  done: "Tracked",
  failed: "Tracking failed",
  cancelled: "Stopped",
};

export const isOutOfDate = (job) => job.status === "done" && job.stale_from !== null;

export const statusOf = (job) => (isOutOfDate(job) ? "Needs tracking" : STATUSES[job.status]);
